/* Passes checked messages of several sizes round the ranks. Its argument says what else happens:
 *   once     nothing
 *   forever  each rank says "ready" after the first round, and the rounds never end
 *   stop     the last rank prints its process id and stops itself, before the first round and the second */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void go_round(void) {
  enum { MOST = 1 << 21 }; /* more than the sockets' buffers hold */
  static int out[MOST], in[MOST];
  int left = (rank + size - 1) % size;
  for (int count = 2; count <= MOST; count *= 32) {
    for (int i = 0; i < count; i++) out[i] = rank + i;
    MPI_Sendrecv(out, count, MPI_INT, (rank + 1) % size, 0, in, count, MPI_INT, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++)
      if (in[i] != left + i) MPI_Abort(MPI_COMM_WORLD, 99);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int round = 0; round < 2; round++) {
    if (strcmp(argv[1], "stop") == 0 && rank == size - 1) {
      dprintf(STDOUT_FILENO, "%d\n", getpid());
      raise(SIGSTOP);
    }
    go_round();
  }
  if (strcmp(argv[1], "forever") == 0)
    for (dprintf(STDOUT_FILENO, "ready\n");; usleep(20000)) go_round();
  return MPI_Finalize();
}
