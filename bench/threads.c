/* The message rate of threads that each send to their own rank on a communicator of their own. Any MPI builds
 * it. halyard-threads THREADS MESSAGES      THREADS is 0 for one thread without MPI_THREAD_MULTIPLE Under
 * callgrind, the difference between two numbers of messages gives the instructions of one. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_THREADS = 256 };
static long messages;

static void *converse(void *argument) {
  MPI_Comm comm = *(MPI_Comm *)argument;
  for (long sent = 0, received = 0; sent < messages; sent++) {
    MPI_Send(&sent, 1, MPI_LONG, 0, 0, comm);
    MPI_Recv(&received, 1, MPI_LONG, 0, 0, comm, MPI_STATUS_IGNORE);
    if (received != sent) MPI_Abort(comm, 1);
  }
  return NULL;
}

int main(int argc, char **argv) {
  static MPI_Comm comms[MOST_THREADS];
  static pthread_t threads[MOST_THREADS];
  int asked = argc == 3 ? atoi(argv[1]) : -1, count = asked > 0 ? asked : 1, provided = 0;
  if (asked < 0 || asked > MOST_THREADS || (messages = atol(argv[2])) <= 0) {
    fprintf(stderr, "usage: halyard-threads THREADS MESSAGES, with up to %d threads\n", MOST_THREADS);
    return 2;
  }
  MPI_Init_thread(NULL, NULL, asked > 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_SELF, &comms[i]);
  double start = MPI_Wtime();
  for (int i = 1; i < count; i++)
    if (pthread_create(&threads[i], NULL, converse, &comms[i]) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
  converse(&comms[0]);
  for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
  printf("%.2f million messages a second\n", (double)messages * count / (MPI_Wtime() - start) / 1e6);
  for (int i = 0; i < count; i++) MPI_Comm_free(&comms[i]);
  return MPI_Finalize();
}
