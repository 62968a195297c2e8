/* Counts what a rank's start, first collective, window and end cost in a job of 16,384 ranks.
 * Only the first node's 8 ranks exist. This file is their launcher, and stands for all other ranks in
 * collectives: it drops what is sent to them, and they send zeros. Memory is counted as the difference from a
 * job of 65,536 more ranks. */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/startup.h"
#include "coll/calls/internal.h"
#include "rma/window/window.h"
#include "runtime/engine/lock.h"
#include "runtime/job/launcher.h"
#include "runtime/p2p/transfer.h"

enum { RANKS = 16384, MORE_RANKS = 65536, NODE_SIZE = 8, KEYS = 8 };
/* Longer messages are dropped inside the node too, since timing decides whether their receiver buffers them.
 */
enum { REAL_BYTES = 1024 };
enum { INIT, BARRIER, WINDOW, FINALIZE, PHASES };
static const char *const NAMES[PHASES] = {"MPI_Init", "a first barrier", "MPI_Win_create", "MPI_Finalize"};

typedef struct cost {
  int64_t kept_bytes, peak_bytes; /* of the heap */
  int64_t messages;               /* to other nodes */
  int64_t lookups;                /* of other nodes' values at the launcher */
  int64_t collecting_fences;
} cost;

typedef struct value {
  char key[32], data[2048];
  size_t bytes;
} value;

/* In memory that the ranks share. */
typedef struct job {
  int size;
  pthread_barrier_t fence;
  value values[NODE_SIZE][KEYS];
  cost costs[NODE_SIZE][PHASES];
} job;

static job *own_job;
static int local_rank, key_count;
static cost *counted;
static int64_t heap_at_start;

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static int64_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return (int64_t)(heap.uordblks + heap.hblkhd);
}

/* The peak is sampled at each message and fence, and between look-ups. */
static void sample_heap(void) {
  counted->kept_bytes = heap_bytes() - heap_at_start;
  counted->peak_bytes = hy_max(counted->peak_bytes, counted->kept_bytes);
}

static int start(hy_bytes *name) {
  hy_job.rank = local_rank;
  hy_job.size = own_job->size;
  hy_bytes_format(name, "large-%d", getppid());
  return MPI_SUCCESS;
}

static bool locate(int *hosts) {
  for (int rank = 0; rank < hy_job.size; rank++) hosts[rank] = rank / NODE_SIZE;
  return true;
}

/* Rank 0 tells each host which of its addresses to use. None is needed on loopback. */
static int put(const char *key, const void *data, size_t bytes) {
  if (strncmp(key, "ip-of-", strlen("ip-of-")) == 0) return MPI_SUCCESS;
  value *entry = &own_job->values[local_rank][key_count++];
  require(key_count <= KEYS && bytes <= sizeof entry->data, "room for a value");
  snprintf(entry->key, sizeof entry->key, "%s", key);
  memcpy(entry->data, data, entry->bytes = bytes);
  return MPI_SUCCESS;
}

static int fence(bool collect, void (*idle)(void)) {
  (void)idle;
  counted->collecting_fences += collect;
  sample_heap();
  pthread_barrier_wait(&own_job->fence);
  return MPI_SUCCESS;
}

/* Another node's rank has the values of the rank in its position here, and any others are empty. */
static int get(int rank, const char *key, hy_bytes *out) {
  const value *values = own_job->values[rank % NODE_SIZE];
  counted->lookups += rank >= NODE_SIZE;
  if (counted->lookups % 64 == 0) sample_heap();
  for (const value *entry = values; entry < values + KEYS; entry++)
    if (strcmp(entry->key, key) == 0) hy_bytes_append(out, entry->data, entry->bytes);
  return MPI_SUCCESS;
}

static void finish(void) {}

/* The linker then leaves the real one in the archive. */
const hy_launcher hy_launcher_pmix = {start, locate, put, fence, get, finish, exit};

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are those of the linker's --wrap. */
__typeof__(hy_transfer_try_send) __real_hy_transfer_try_send, __wrap_hy_transfer_try_send;
__typeof__(hy_transfer_receive) __real_hy_transfer_receive, __wrap_hy_transfer_receive;

bool __wrap_hy_transfer_try_send(const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  sample_heap();
  if (hy_peer_is_local(to) && data->bytes <= REAL_BYTES)
    return __real_hy_transfer_try_send(data, to, envelope);
  counted->messages += !hy_peer_is_local(to);
  return true;
}

/* This node has the first ranks of the job, so its ranks are the same in a communicator of its own. */
int __wrap_hy_transfer_receive(hy_transfer *transfer, const hy_buffer *data, hy_envelope envelope) {
  sample_heap();
  if (envelope.source < NODE_SIZE && data->bytes <= REAL_BYTES)
    return __real_hy_transfer_receive(transfer, data, envelope);
  hy_span span = hy_buffer_span(data, 0);
  hy_cursor cursor = hy_cursor_over(span.layout, span.offset, data->bytes);
  for (hy_run run; hy_cursor_next(&cursor, &run);) memset(span.base + run.displacement, 0, run.bytes);
  transfer->status.bytes = data->bytes;
  return MPI_SUCCESS;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int run_phase(int phase) {
  static int64_t memory;
  static hy_win *win;
  if (phase == INIT) return hy_init(MPI_THREAD_SINGLE, NULL);
  if (phase == BARRIER) return hy_coll_barrier(hy_comm_world);
  if (phase == FINALIZE) return hy_finalize();
  int err = hy_win_create(&memory, sizeof memory, 1, NULL, hy_comm_world, &win);
  require(err == MPI_SUCCESS && win->network != NULL, "a window that uses RDMA");
  return err;
}

static void run_rank(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int phase = 0; phase < PHASES; phase++) {
    counted = &own_job->costs[local_rank][phase];
    heap_at_start = heap_bytes();
    hy_enter_any_time(NAMES[phase], HY_LOCK_ALL);
    require(run_phase(phase) == MPI_SUCCESS, NAMES[phase]);
    hy_leave();
    sample_heap();
  }
  _exit(0);
}

static const job *run_job(int size) {
  own_job = mmap(NULL, sizeof *own_job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(own_job != MAP_FAILED, "mmap");
  own_job->size = size;
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&own_job->fence, &shared, NODE_SIZE);
  for (local_rank = 0; local_rank < NODE_SIZE; local_rank++)
    if (fork() == 0) run_rank();
  for (int i = 0, status = 0; i < NODE_SIZE; i++)
    require(wait(&status) > 0 && status == 0, WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a rank");
  return own_job;
}

int main(void) {
  setenv("PMIX_NAMESPACE", "large", 1);
  setenv("UCX_NET_DEVICES", "lo", 1);
  setenv("HALYARD_RDMA_WINDOWS", "always", 1);
  const job *counts = run_job(RANKS), *larger = run_job(RANKS + MORE_RANKS);
  bool passed = true;
  for (int phase = 0; phase < PHASES; phase++) {
    cost most = {0};
    for (int rank = 0; rank < NODE_SIZE; rank++) {
      const cost *a = &counts->costs[rank][phase], *b = &larger->costs[rank][phase];
      most =
          (cost){hy_max(most.kept_bytes, b->kept_bytes - a->kept_bytes),
                 hy_max(most.peak_bytes, b->peak_bytes - a->peak_bytes), hy_max(most.messages, a->messages),
                 hy_max(most.lookups, a->lookups), hy_max(most.collecting_fences, a->collecting_fences)};
    }
    double kept = (double)most.kept_bytes / MORE_RANKS, peak = (double)most.peak_bytes / MORE_RANKS;
    printf(
        "%-16s for each rank %5.1f B kept and %5.1f B at the peak; %3d messages, %4d look-ups, %d collecting "
        "fences\n",
        NAMES[phase], kept, peak, (int)most.messages, (int)most.lookups, (int)most.collecting_fences);
    /* At the end, a node's ranks copy a share each of all ranks' two values into one table. */
    passed &= kept <= 64 && peak <= 64 && most.messages <= 128 &&
              most.lookups <= (phase == FINALIZE ? 2 * RANKS / NODE_SIZE : 8) &&
              (phase == INIT || most.collecting_fences == 0);
  }
  return !passed;
}
