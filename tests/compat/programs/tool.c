/* A profiling tool. It prints how many barriers on MPI_COMM_WORLD it saw. */
#include "check.h"

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
  barriers += comm == MPI_COMM_WORLD;
  return PMPI_Barrier(comm);
}

int MPI_Finalize(void) {
  printf("barriers %d\n", barriers);
  return PMPI_Finalize();
}
