/* Starts two copies of itself. Only the root says how many, and every rank gets their error codes. */
#include "check.h"

int main(int argc, char **argv) {
  MPI_Comm other;
  int rank = 0, codes[3] = {-1, -1, -1};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&other);
  if (other == MPI_COMM_NULL) {
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, rank == 0 ? 2 : 0, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   codes);
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    puts("done");
  }
  MPI_Comm_disconnect(&other);
  return MPI_Finalize();
}
