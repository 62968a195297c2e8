/* Preloaded into halyard-bench, it makes rank 2 lose the second half of each long message to rank 0. */
#include <mpi.h>

__attribute__((visibility("default"))) int MPI_Send(const void *buffer, int count, MPI_Datatype datatype,
                                                    int dest, int tag, MPI_Comm comm) {
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  return PMPI_Send(buffer, rank == 2 && dest == 0 && count > 8 ? count / 2 : count, datatype, dest, tag,
                   comm);
}
