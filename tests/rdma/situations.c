/* What a network can get wrong, between ranks 0 and 1. The arguments choose one:
 *   read-only          messages, a broadcast, puts and gets from memory that cannot be written
 *   long BYTES         a long message that is received, one that is truncated and one that is cancelled
 *   compute BYTES      a long message must arrive while neither rank is in MPI
 *   send COUNT BYTES   rank 0 stops itself once its sends have completed; rank 1 says when it has them
 *   isend COUNT BYTES  the same, but it stops before it waits for them */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank;

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "rank %d: wrong %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 99);
}

static int *map(int bytes) {
  int *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(data != MAP_FAILED, "mapping");
  return data;
}

static int *read_only(int *data, int bytes) {
  require(mprotect(data, bytes, PROT_READ) == 0, "protection");
  return data;
}

static int *numbered(int bytes) {
  int *data = map(bytes);
  for (int i = 0; i < bytes / (int)sizeof(int); i++) data[i] = i + 1;
  return data;
}

/* Rank 1 checks its buffer, and blanks it. */
static void expect(int *data, int bytes, const char *what) {
  for (int i = 0; rank == 1 && i < bytes / (int)sizeof(int); i++) {
    require(data[i] == i + 1, what);
    data[i] = 0;
  }
}

static void pass(int *data, int bytes) {
  if (rank == 0) MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  expect(data, bytes, "message");
}

/* Rank 0 puts from its memory, and rank 1 gets from it. A first access may take another path than later ones.
 */
static void access_one_sidedly(int *data, int bytes) {
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(data, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (int epoch = 0; epoch < 4; epoch++) {
    MPI_Win_fence(0, window);
    if (rank == 0 && epoch % 2 == 0) MPI_Put(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    if (rank == 1 && epoch % 2 == 1) MPI_Get(data, bytes, MPI_BYTE, 0, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    expect(data, bytes, epoch % 2 == 0 ? "put" : "get");
  }
  MPI_Win_free(&window);
}

static void use_read_only_memory(void) {
  static const int sizes[] = {64, 5000, 300000, 5 << 20};
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
    int bytes = sizes[i], *data = rank == 0 ? read_only(numbered(bytes), bytes) : map(bytes);
    pass(data, bytes);
    MPI_Bcast(data, bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    expect(data, bytes, "broadcast");
    if (bytes < 1 << 20) access_one_sidedly(data, bytes);
  }
}

static void send_long_messages(int bytes) {
  int *data = rank == 0 ? numbered(bytes) : map(bytes), class = 0, cancelled = 0;
  pass(data, bytes);
  for (int room = 8; room < 1 << 18; room += 1 << 17) {
    if (rank == 0) MPI_Send(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 0) continue;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Recv(data, room, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), &class);
    require(class == MPI_ERR_TRUNCATE && data[room / sizeof(int)] == 0, "truncation");
    expect(data, room, "start of a truncated message");
  }
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Isend(data, bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    require(cancelled, "cancellation");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 1 looks at its buffer, which a program must not do, to learn that the data has come. */
static void overlap(int bytes) {
  int *data = rank == 0 ? numbered(bytes) : map(bytes), count = bytes / (int)sizeof(int), pid = getpid();
  sigset_t resume;
  sigemptyset(&resume);
  sigaddset(&resume, SIGUSR1);
  sigprocmask(SIG_BLOCK, &resume, NULL);
  MPI_Bcast(&pid, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) {
    MPI_Isend(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    sigwait(&resume, &(int){0});
  } else {
    MPI_Irecv(data, bytes, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    while (((volatile int *)data)[count - 1] != count) usleep(100);
    kill(pid, SIGUSR1);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  expect(data, bytes, "message");
}

static void send_and_stop(int waits_first, int count, int bytes) {
  int *data = rank == 0 ? numbered(bytes) : map(bytes);
  if (!waits_first || count > 1) pass(data, bytes < 1 << 16 ? bytes : 1 << 16); /* which connects them */
  if (rank == 1) {
    usleep(200000); /* lets the transport's queue fill */
    for (int i = 0; i < count; i++) pass(data, bytes);
    dprintf(STDOUT_FILENO, "received\n");
    return;
  }
  MPI_Request *requests = calloc(count, sizeof(MPI_Request));
  dprintf(STDOUT_FILENO, "%d\n", getpid());
  for (int i = 0; i < count; i++) {
    MPI_Isend(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[i]);
    if (waits_first) MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
  }
  raise(SIGSTOP);
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  free(requests);
}

static int number(const char *text) { return (int)strtol(text, NULL, 10); }

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (strcmp(argv[1], "read-only") == 0)
    use_read_only_memory();
  else if (strcmp(argv[1], "long") == 0)
    send_long_messages(number(argv[2]));
  else if (strcmp(argv[1], "compute") == 0)
    overlap(number(argv[2]));
  else
    send_and_stop(strcmp(argv[1], "send") == 0, number(argv[2]), number(argv[3]));
  return MPI_Finalize();
}
