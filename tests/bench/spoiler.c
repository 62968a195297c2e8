/* Preloaded into halyard-bench, it makes three collectives go wrong, each in its own way. */
#include <mpi.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Loses the last element. */
EXPORT int MPI_Bcast(void *buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  return PMPI_Bcast(buffer, count - 1, datatype, root, comm);
}

EXPORT int MPI_Scan(const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  return PMPI_Scan(in, out, -count, datatype, op, comm);
}

EXPORT int MPI_Exscan(const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  pause();
  return PMPI_Exscan(in, out, count, datatype, op, comm);
}
