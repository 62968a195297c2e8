/* Starts as an MPICH up to 4.3.0 does that was built for PMIx alone: without a server it runs by itself.
 * It prints the size of the job. With an argument, its last rank aborts with that status. */
#include <pmix.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  pmix_proc_t self;
  pmix_status_t status = PMIx_Init(&self, NULL, 0);
  if (status == PMIX_ERR_UNREACH) return puts("1") < 0;
  if (status != PMIX_SUCCESS) return 1;

  pmix_proc_t job = self;
  job.rank = PMIX_RANK_WILDCARD;
  pmix_value_t *size = NULL;
  if (PMIx_Get(&job, PMIX_JOB_SIZE, NULL, 0, &size) != PMIX_SUCCESS) return 1;
  if (argc > 1 && self.rank == size->data.uint32 - 1) PMIx_Abort((int)strtol(argv[1], NULL, 10), "", NULL, 0);
  if (PMIx_Fence(NULL, 0, NULL, 0) != PMIX_SUCCESS) return 1;
  printf("%u\n", size->data.uint32);
  free(size);
  return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
