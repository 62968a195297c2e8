/* A tool that wraps only C's names. */
#include <mpi.h>

static int calls;

__attribute__((visibility("default"))) int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root,
                                                     MPI_Comm comm) {
  calls++;
  return PMPI_Bcast(buffer, count, datatype, root, comm);
}

int c_new_broadcasts(void) {
  int count = calls;
  calls = 0;
  return count;
}
