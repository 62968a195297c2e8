/* Fails or hangs in the way that its argument names. A comment marks each line that a report must name. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, *volatile nowhere;
static const char *way;

static int is(const char *name) { return strcmp(way, name) == 0; }

static __attribute__((noinline)) void store(void) { *nowhere = 1; /* crash */ }

static __attribute__((noinline)) int descend(int depth) {
  volatile char frame[1024] = {0};
  return depth < 0 ? 0 : descend(depth + 1) + frame[0]; /* overflow */
}

static void say_goodbye(int number) { _exit(number); }

static __attribute__((noinline)) void spin(void) {
  puts("spinning");
  fflush(stdout);
  while (nowhere == NULL) usleep(1000); /* outside */
}

static __attribute__((noinline)) void exchange(void) {
  MPI_Comm rows = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &rows);                                     /* made */
  if (is("error") && rank > 0) MPI_Send(NULL, 0, MPI_INT, 99, 0, rows);    /* error */
  if (is("check")) MPI_Bcast(&rank, 1, MPI_INT, rank, rows);               /* check */
  if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, 0, 0, rows, MPI_STATUS_IGNORE); /* hang */
  MPI_Barrier(rows);                                                       /* barrier */
}

/* Each rank sends to the next. Without a mistake, the columns interleave and the types differ harmlessly. */
static __attribute__((noinline)) void pass_columns(void) {
  int size = 0, out[4] = {0}, in[8];
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int next = (rank + 1) % size;
  MPI_Datatype column = MPI_DATATYPE_NULL;
  MPI_Type_vector(4, 1, 2, is("type") ? MPI_FLOAT : MPI_INT32_T, &column);
  MPI_Type_commit(&column);
  MPI_Request requests[4];
  MPI_Recv_init(in, 1, column, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]); /* overlap */
  for (int round = 0; round < 2; round++) {
    MPI_Start(&requests[0]);
    MPI_Irecv(in + (is("overlap") ? 6 : 1), is("overlap") ? 2 : 1, is("overlap") ? MPI_INT : column,
              MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(out, 4, MPI_INT, next, 0, MPI_COMM_WORLD, &requests[2]); /* change */
    MPI_Isend(out, sizeof out, MPI_BYTE, next, 1, MPI_COMM_WORLD, &requests[3]);
    out[3] += is("change");
    for (int i = 0; i < 4; i++) MPI_Wait(&requests[i], MPI_STATUS_IGNORE); /* type */
    out[3]++;
  }
  MPI_Request_free(&requests[0]);
  MPI_Type_free(&column);
}

int main(int argc, char **argv) {
  way = argv[1];
  if (is("own")) signal(SIGSEGV, say_goodbye);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("ready %d %d\n", rank, (int)getpid());
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (is("child") && fork() == 0) store();
  if (is("child")) return wait(NULL) > 0 ? MPI_Finalize() : 1;
  if (is("fine") || is("type") || is("overlap") || is("change")) pass_columns();
  if (is("fine")) return MPI_Finalize();
  if (is("crash") || is("own")) store();
  if (is("outside") && rank == 0) spin();
  if (is("overflow")) return descend(0);
  exchange(); /* main */
  return MPI_Finalize();
}
