/* Programs for the profile and the timeline. The first argument names one. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { LONG_COUNT = 1 << 18, DELAY_US = 400 * 1000 };

static int rank, size, small[8], large[2 * LONG_COUNT];
static char *program;

/* The last rank stays outside MPI until all others are about to wait, and for a while after. */
static void delay_last_rank(void) {
  char name[32];
  for (int other = 0; other < size - 1; other++) {
    snprintf(name, sizeof name, "arrived.%d", other);
    if (other == rank) close(open(name, O_CREAT | O_WRONLY, 0600));
    while (rank == size - 1 && unlink(name) != 0) usleep(1000);
  }
  if (rank == size - 1) usleep(DELAY_US);
}

/* The ranks between only pass the delay on. */
static void chain(void) {
  delay_last_rank();
  if (rank < size - 1)
    MPI_Recv(small, 1, MPI_INT, rank == 0 ? 1 : MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
  if (rank > 0) MPI_Send(small, 1, MPI_INT, rank - 1, 0, WORLD);
}

static void reduce(void) {
  MPI_Comm_set_name(WORLD, "<script>\"&\\\xff\xc3\xa9</td>");
  delay_last_rank();
  MPI_Reduce(small, small + 1, 1, MPI_INT, MPI_SUM, 0, WORLD); /* the costliest site */
}

/* The window's calls make barriers of their own among the same ranks. */
static void barriers(void) {
  MPI_Win window;
  delay_last_rank();
  MPI_Barrier(WORLD);
  MPI_Win_create(small, sizeof small, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

/* Rank 1 is last to arrive, but only because it has waited for the last rank. */
static void nonblocking(void) {
  MPI_Request request;
  delay_last_rank();
  if (rank == 1) MPI_Recv(small, 1, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Ibarrier(WORLD, &request);
  if (rank == size - 1) MPI_Send(small, 1, MPI_INT, 1, 0, WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
}

static void *exchange_in_thread(void *unused) {
  MPI_Sendrecv_replace(small, 1, MPI_INT, 1 - rank, 6, 1 - rank, 6, WORLD, MPI_STATUS_IGNORE);
  return unused;
}

/* Rank 0 sends in each way, with a tag for each. */
static void messages(void) {
  MPI_Request request;
  MPI_Datatype strided;
  MPI_Type_vector(LONG_COUNT, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  if (rank == 0) {
    for (int count = 1; count <= 3; count++) MPI_Send(small, count, MPI_INT, 1, 1, WORLD);
    MPI_Isend(large, 1, strided, 1, 2, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Send_init(small, 1, MPI_INT, 1, 3, WORLD, &request);
    for (int i = 0; i < 2; i++) {
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Send(small, 1, MPI_INT, MPI_PROC_NULL, 4, WORLD);
  } else {
    for (int i = 0; i < 6; i++)
      MPI_Recv(large, LONG_COUNT, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Type_free(&strided);
  pthread_t thread;
  pthread_create(&thread, NULL, exchange_in_thread, NULL);
  pthread_join(thread, NULL);
  for (int i = 0, found = 0; i < 1000; i++) MPI_Iprobe(0, 9, WORLD, &found, MPI_STATUS_IGNORE);
  MPI_Pcontrol(0);
  MPI_Barrier(WORLD);
}

static void many(void) {
  for (int tag = 0; tag < 1000; tag++)
    MPI_Sendrecv_replace(small, 1, MPI_INT, 1 - rank, tag, 1 - rank, tag, WORLD, MPI_STATUS_IGNORE);
}

static void spawn(void) {
  MPI_Comm other;
  MPI_Comm_get_parent(&other);
  if (other == MPI_COMM_NULL)
    MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  MPI_Sendrecv_replace(large, LONG_COUNT, MPI_INT, 0, 0, 0, 0, other, MPI_STATUS_IGNORE);
  MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } programs[] = {
      {"chain", chain},       {"end", delay_last_rank}, {"reduce", reduce}, {"nonblocking", nonblocking},
      {"messages", messages}, {"many", many},           {"spawn", spawn},   {"barriers", barriers}};
  int provided = 0;
  program = argv[0];
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  for (size_t i = 0; i < sizeof programs / sizeof *programs; i++)
    if (strcmp(argv[1], programs[i].name) == 0) programs[i].run();
  return MPI_Finalize();
}
