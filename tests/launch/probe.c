/* An MPI program for the launcher's tests. Its first argument says what to do; a second may name the rank
 * that does it, and a third is a number or a command. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 99);
}

static int attribute(int key) {
  int *value = NULL, found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
  return found ? *value : -1;
}

/* Passes a large message round the ring with wildcards, and says where this rank is. */
static void exchange(void) {
  enum { COUNT = 1 << 19 };
  static int out[COUNT], in[COUNT];
  for (int i = 0; i < COUNT; i++) out[i] = rank + i;
  MPI_Status status;
  MPI_Sendrecv(out, COUNT, MPI_INT, (rank + 1) % size, 0, in, COUNT, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
               MPI_COMM_WORLD, &status);
  require(status.MPI_SOURCE == (rank + size - 1) % size, "source");
  for (int i = 0; i < COUNT; i++) require(in[i] == status.MPI_SOURCE + i, "data");

  MPI_Comm node = MPI_COMM_NULL;
  int neighbours = 0, length = 0;
  char host[MPI_MAX_PROCESSOR_NAME];
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);
  MPI_Get_processor_name(host, &length);
  printf("%d %s %d\n", rank, host, neighbours);
}

static void sum(void) {
  int total = 0;
  MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  require(total == size * (size - 1) / 2, "sum");
  if (rank == 0) printf("%d ranks\n", size);
}

/* Rank 1 says whether rank 0's message reaches the library in time. Nothing is received, so any context
 * counts. */
static void listen_for(int seconds) {
  int level = 0, index = 0, count = 0;
  unsigned long long waiting = 0;
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  require(MPI_T_pvar_get_index("halyard_unexpected_messages", MPI_T_PVAR_CLASS_LEVEL, &index) == MPI_SUCCESS,
          "name");
  MPI_T_pvar_session_create(&session);
  MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
  if (rank == 0) MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  for (double end = MPI_Wtime() + seconds; rank == 1 && waiting == 0 && MPI_Wtime() < end; usleep(1000)) {
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &level, MPI_STATUS_IGNORE);
    MPI_T_pvar_read(session, handle, &waiting);
  }
  if (rank == 1) printf("%llu arrived\n", waiting);
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
}

static void describe(const char *key) {
  char value[256] = "-";
  int length = sizeof value, found = 0;
  MPI_Info_get_string(MPI_INFO_ENV, key, &length, value, &found);
  printf("%d %d %d %s\n", rank, attribute(MPI_APPNUM), attribute(MPI_UNIVERSE_SIZE), value);
}

/* Every rank first prints a line that stays in no buffer of ours. The others then wait for ever. */
static void fail(const char *how, int who, int number) {
  printf("ready %d\n", rank);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == who && strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, number);
  if (rank == who && strcmp(how, "raise") == 0) raise(number);
  if (rank == who && strcmp(how, "leave") == 0) _exit(number);
  if (rank == who) pause();
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *mode = argc > 1 ? argv[1] : "hello", *second = argc > 2 ? argv[2] : "0";
  const char *third = argc > 3 ? argv[3] : "0";
  int who = (int)strtol(second, NULL, 10), number = (int)strtol(third, NULL, 10);
  if (strcmp(mode, "hello") == 0)
    printf("hello %d of %d\n", rank, size);
  else if (strcmp(mode, "exchange") == 0)
    exchange();
  else if (strcmp(mode, "sum") == 0)
    sum();
  else if (strcmp(mode, "listen") == 0)
    listen_for(who);
  else if (strcmp(mode, "describe") == 0)
    describe(second);
  else if (strcmp(mode, "system") == 0)
    require(rank != who || system(third) == 0, "status of the command");
  else if (strcmp(mode, "exit") == 0)
    _exit(who);
  else if (strcmp(mode, "late") != 0)
    fail(mode, who, number);
  MPI_Finalize();
  if (strcmp(mode, "late") != 0) return 0;
  if (rank == who) return number;
  usleep(200000);
  return puts("results") < 0;
}
