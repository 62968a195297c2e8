/* Counts the allocations inside MPI_Waitall. */
#include "check.h"

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
static __thread int allocations;

void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }

int main(void) {
  enum { COUNT = 1000 };
  static MPI_Request requests[COUNT];
  static MPI_Status statuses[COUNT];
  MPI_Init(NULL, NULL);
  for (int i = 0; i < COUNT; i++) MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[i]);
  allocations = 0;
  MPI_Waitall(COUNT, requests, statuses);
  printf("allocations %d\n", allocations);
  return MPI_Finalize();
}
