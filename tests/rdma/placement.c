/* Each rank prints its NUMA node, and then for each kind of memory that MPI allocates, the nodes of its
 * pages.
 */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BYTES = 4 << 20 };

/* Touches the memory, and returns a bit for each node that has some of it. */
static unsigned nodes_of(char *memory) {
  unsigned nodes = 0;
  memset(memory, 1, BYTES);
  for (int offset = getpagesize(); offset < BYTES - getpagesize(); offset += getpagesize()) {
    int node = -1;
    syscall(SYS_move_pages, 0, 1, (void *[]){memory + offset}, NULL, &node, 0);
    nodes |= 1U << (node >= 0 ? node : 31);
  }
  return nodes;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  unsigned cpu = 0, node = 0;
  char *plain = NULL, *own = NULL, *shared = NULL;
  MPI_Win windows[2];
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  getcpu(&cpu, &node);
  MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &plain);
  MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &windows[0]);
  MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &windows[1]);
  printf("rank %d on %#x: Alloc_mem %#x, Win_allocate %#x, Win_allocate_shared %#x\n", rank, 1U << node,
         nodes_of(plain), nodes_of(own), nodes_of(shared));
  for (int i = 0; i < 2; i++) MPI_Win_free(&windows[i]);
  MPI_Free_mem(plain);
  return MPI_Finalize();
}
