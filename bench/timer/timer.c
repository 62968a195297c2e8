/* The library that bench/time-in-mpi preloads. It logs when the main thread enters and leaves each call
 * below, and writes the log at MPI_Finalize to the folder that TIME_IN_MPI_FOLDER names.
 *
 * It includes no mpi.h, so one build serves every MPI. Each argument of these calls is an integer or a
 * pointer, which the 64-bit Linux ABIs pass in one word. So a wrapper hands on as many words as the longest
 * call has, without reading them. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Queries such as MPI_Comm_rank are left out, since the clock takes longer than they do. */
// clang-format off
#ifdef NO_LARGE_COUNTS
#define LARGE_TOO(X, name) X(name)
#else
#define LARGE_TOO(X, name) X(name) X(name##_c)
#endif
#define EACH_CALL(X) \
  LARGE_TOO(X, Send) LARGE_TOO(X, Isend) LARGE_TOO(X, Issend) LARGE_TOO(X, Recv) LARGE_TOO(X, Irecv) \
  LARGE_TOO(X, Mrecv) LARGE_TOO(X, Sendrecv) LARGE_TOO(X, Send_init) LARGE_TOO(X, Recv_init) \
  X(Ssend) X(Rsend) X(Bsend) X(Irsend) X(Ibsend) X(Imrecv) X(Sendrecv_replace) \
  X(Probe) X(Iprobe) X(Mprobe) X(Improbe) X(Start) X(Startall) X(Request_free) \
  X(Wait) X(Waitall) X(Waitany) X(Waitsome) X(Test) X(Testall) X(Testany) X(Testsome) \
  LARGE_TOO(X, Bcast) LARGE_TOO(X, Reduce) LARGE_TOO(X, Allreduce) LARGE_TOO(X, Iallreduce) \
  LARGE_TOO(X, Gather) LARGE_TOO(X, Gatherv) LARGE_TOO(X, Scatter) LARGE_TOO(X, Scatterv) \
  LARGE_TOO(X, Allgather) LARGE_TOO(X, Allgatherv) LARGE_TOO(X, Alltoall) LARGE_TOO(X, Alltoallv) \
  X(Barrier) X(Scan) X(Exscan) X(Reduce_scatter) X(Reduce_scatter_block) X(Reduce_local) X(Alltoallw) \
  X(Ibarrier) X(Ibcast) X(Ireduce) X(Igather) X(Igatherv) X(Iscatter) X(Iscatterv) X(Iallgather) \
  X(Iallgatherv) X(Ialltoall) X(Ialltoallv) X(Ialltoallw) \
  X(Neighbor_allgather) X(Neighbor_alltoall) X(Neighbor_alltoallv) X(Ineighbor_alltoallv) X(Neighbor_alltoallw) \
  X(Type_contiguous) X(Type_vector) X(Type_create_hvector) X(Type_indexed) X(Type_create_hindexed) \
  X(Type_create_indexed_block) X(Type_create_struct) X(Type_create_subarray) X(Type_create_resized) X(Type_dup) \
  X(Type_commit) X(Type_free) X(Pack) X(Unpack) X(Op_create) X(Op_free) \
  X(Comm_dup) X(Comm_split) X(Comm_split_type) X(Comm_create) X(Comm_create_group) X(Cart_create) X(Cart_sub) \
  X(Dist_graph_create_adjacent) X(Comm_free) \
  X(Win_create) X(Win_allocate) X(Win_allocate_shared) X(Win_free) X(Win_fence) X(Win_lock) X(Win_unlock) \
  X(Win_lock_all) X(Win_unlock_all) X(Win_flush) X(Win_flush_all) X(Win_flush_local) X(Win_post) X(Win_start) \
  X(Win_complete) X(Win_wait) X(Put) X(Get) X(Accumulate) X(Get_accumulate) X(Fetch_and_op) X(Compare_and_swap) \
  X(File_open) X(File_close) X(File_set_view) X(File_read_at) X(File_write_at) X(File_read_all) \
  X(File_write_all) X(File_read_at_all) X(File_write_at_all)
// clang-format on

#define NUMBER(name) CALL_##name,
#define NAME(name) "PMPI_" #name,
enum { EACH_CALL(NUMBER) CALL_Finalize, CALLS };
static const char *const NAMES[CALLS] = {EACH_CALL(NAME) "PMPI_Finalize"};

typedef intptr_t word;
#define PARAMETERS \
  word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l
#define ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l
#define EXPORT __attribute__((visibility("default")))
typedef int function(PARAMETERS);

typedef struct record {
  int64_t call, entered, left; /* in nanoseconds on the host's clock */
} record;

static record *records;
static size_t count, capacity;
static __thread __attribute__((tls_model("initial-exec"))) enum { UNKNOWN, LOGGING, PASSING } mode;

static void check(bool succeeded, const char *what) {
  if (succeeded) return;
  fprintf(stderr, "time-in-mpi: %s: %m\n", what);
  abort();
}

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* Python opens its modules with RTLD_LOCAL, so the search starts from the first caller's own file. */
static function *find(int call, const void *caller) {
  static void *_Atomic scope;
  static function *_Atomic found[CALLS];
  Dl_info file;
  if (found[call] != NULL) return found[call];
  if (scope == NULL && dladdr(caller, &file) != 0) scope = dlopen(file.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  found[call] = (function *)dlsym(scope != NULL ? scope : RTLD_DEFAULT, NAMES[call]);
  if (found[call] != NULL) return found[call];
  fprintf(stderr, "time-in-mpi: this MPI has no %s; if it predates MPI 4, pass --no-large-counts\n",
          NAMES[call]);
  abort();
}

static bool begin(void) {
  if (mode == UNKNOWN) mode = gettid() == getpid() ? LOGGING : PASSING;
  if (mode != LOGGING) return false;
  mode = PASSING; /* a call that MPI or a callback makes belongs to the outer one */
  return true;
}

static void end(int call, int64_t entered) {
  int64_t left = now();
  if (count == capacity) {
    capacity = 2 * capacity + (1 << 16);
    record *grown = realloc(records, capacity * sizeof *records);
    check(grown != NULL, "growing the log");
    records = grown;
  }
  records[count++] = (record){call, entered, left};
  mode = LOGGING;
}

#define WRAPPER(name)                                                \
  EXPORT int MPI_##name(PARAMETERS) {                                \
    function *real = find(CALL_##name, __builtin_return_address(0)); \
    if (!begin()) return real(ARGUMENTS);                            \
    int64_t entered = now();                                         \
    int result = real(ARGUMENTS);                                    \
    end(CALL_##name, entered);                                       \
    return result;                                                   \
  }
EACH_CALL(WRAPPER)

/* How much of a logged time is the clock's own. */
static int64_t clock_cost(void) {
  enum { READINGS = 1000 };
  int64_t start = now(), last = start;
  for (int i = 0; i < READINGS; i++) last = now();
  return (last - start) / READINGS;
}

/* The file has a line with the clock's cost and the calls' names, and then the records. */
static void write_log(const char *folder) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d", folder, getpid());
  FILE *file = fopen(path, "we");
  check(file != NULL, path);
  int64_t cost = clock_cost();
  for (int i = 0; i < 4; i++) {
    int64_t again = clock_cost();
    if (again < cost) cost = again;
  }
  fprintf(file, "%ld", (long)cost);
  for (int call = 0; call < CALLS; call++) fprintf(file, " %s", NAMES[call] + 1);
  fputc('\n', file);
  check((count == 0 || fwrite(records, sizeof *records, count, file) == count) && fclose(file) == 0, path);
}

EXPORT int MPI_Finalize(PARAMETERS) {
  const char *folder = getenv("TIME_IN_MPI_FOLDER");
  mode = PASSING;
  if (folder != NULL) write_log(folder);
  return find(CALL_Finalize, __builtin_return_address(0))(ARGUMENTS);
}
