#include "gpu/nccl.h"

#include <dlfcn.h>
#include <nccl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/gpu.h"
#include "gpu/memory/release.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/system/library.h"
#include "runtime/engine/work.h"

#define SONAME "libnccl.so.2"
// clang-format off
#define NCCL_CALLS(X) \
  X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId) X(ncclCommInitRankConfig) \
  X(ncclCommGetAsyncError) X(ncclCommFinalize) X(ncclCommDestroy) X(ncclCommAbort) \
  X(ncclGroupStart) X(ncclGroupEnd) X(ncclSend) X(ncclRecv) \
  X(ncclBroadcast) X(ncclAllGather) X(ncclReduce) X(ncclAllReduce) X(ncclReduceScatter)
// clang-format on

#define FIELD(call) __typeof__(call) *call;
#define SYMBOL(call) {#call, &library.call, false},
#define NCCL(call, ...) check(#call, library.call(__VA_ARGS__))
_Static_assert(sizeof(hy_nccl_id) == sizeof(ncclUniqueId), "an id is copied whole");

static const int64_t CHECK_INTERVAL_NS = 10000000; /* between questions about a running kernel */
static const int64_t EXIT_PATIENCE_NS = 5000000000;

/* A launch is over within these yields, unless it must first connect to a peer. */
enum { YIELDS = 1000, NAP_US = 100 };

typedef int task(hy_nccl *nccl);

struct hy_nccl {
  int device;
  hy_gpu_stream *stream;

  /* The engine sets these before it hands over a task, and reads them afterwards. */
  hy_nccl_id id;
  hy_nccl_id *id_out;
  int rank, size, count;
  const hy_nccl_call *calls;

  task *task;
  ncclComm_t comm; /* NULL before the join, and once it has been shut down */
  bool broken;     /* atomic */

  /* The engine's own. The three kinds of work are of one series, so no two threads are ever inside NCCL. */
  hy_work task_work, abort_work, close_work;
  hy_completion task_ended, kernel_ended, closed, *done;
  int64_t check_ns;
  int failure;
  hy_cause cause;
  bool peer_failed;
};

static struct { NCCL_CALLS(FIELD) } library;
static bool loaded_by_us;
static int living, finalizing;
static hy_nccl *running; /* whose kernel has been launched, and has neither ended nor been aborted */

/* Older versions of nccl.h name it for C++ only. */
#define BFLOAT16 ((ncclDataType_t)9)
static const struct {
  ncclDataType_t type;
  int bytes;
} numbers[HY_NUMBER_END] = {
    [HY_NUMBER_I8] = {ncclInt8, 1},     [HY_NUMBER_U8] = {ncclUint8, 1},
    [HY_NUMBER_I32] = {ncclInt32, 4},   [HY_NUMBER_U32] = {ncclUint32, 4},
    [HY_NUMBER_I64] = {ncclInt64, 8},   [HY_NUMBER_U64] = {ncclUint64, 8},
    [HY_NUMBER_F16] = {ncclFloat16, 2}, [HY_NUMBER_F32] = {ncclFloat32, 4},
    [HY_NUMBER_F64] = {ncclFloat64, 8}, [HY_NUMBER_BF16] = {BFLOAT16, 2},
};
static const ncclRedOp_t ops[] = {
    [HY_OP_SUM] = ncclSum, [HY_OP_PROD] = ncclProd, [HY_OP_MIN] = ncclMin, [HY_OP_MAX] = ncclMax};

bool hy_nccl_can_reduce(hy_op_code op, hy_number number) {
  return op < HY_LENGTH(ops) && numbers[number].bytes > 0;
}

bool hy_nccl_used_by_application(void) {
  static bool found;
  if (found || loaded_by_us) return found;
  void *held = dlopen(SONAME, RTLD_LAZY | RTLD_NOLOAD);
  if (held != NULL) dlclose(held);
  found = held != NULL || dlsym(RTLD_DEFAULT, "ncclCommInitRank") != NULL;
  return found;
}

/* What runs on the work queue. */

static void mark_broken(hy_nccl *nccl) { __atomic_store_n(&nccl->broken, true, __ATOMIC_RELAXED); }
static bool is_broken(const hy_nccl *nccl) { return __atomic_load_n(&nccl->broken, __ATOMIC_RELAXED); }

static int check(const char *call, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "%s failed with %s. %s", call, library.ncclGetErrorString(result),
                 library.ncclGetLastError(NULL));
}

static int fail_as_broken(void) {
  return hy_fail(MPI_ERR_OTHER, "NCCL failed on another rank of the communicator");
}

/* It also ends the communicator's kernels. */
static int abort_comm(hy_nccl *nccl) {
  if (nccl->comm != NULL) library.ncclCommAbort(nccl->comm);
  nccl->comm = NULL;
  return MPI_SUCCESS;
}

/* Waits for what a call has begun. That may need a peer that has failed, so it is aborted once the
 * communicator is broken. NCCL allows that only for a nonblocking communicator, and only while no thread is
 * in one of its calls. */
static int settle(hy_nccl *nccl, const char *call, ncclResult_t result) {
  for (int tries = 0; result == ncclInProgress; tries = hy_min(tries + 1, YIELDS)) {
    if (is_broken(nccl)) {
      abort_comm(nccl);
      return fail_as_broken();
    }
    if (tries < YIELDS)
      sched_yield();
    else
      usleep(NAP_US);
    int err = NCCL(ncclCommGetAsyncError, nccl->comm, &result);
    if (err != MPI_SUCCESS) return err;
  }
  return check(call, result);
}

static int load(hy_nccl *nccl) {
  static const hy_symbol symbols[] = {NCCL_CALLS(SYMBOL)};
  static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
  static bool loaded;
  pthread_mutex_lock(&loading);
  int err = loaded ? MPI_SUCCESS : hy_library_load(SONAME, symbols, HY_LENGTH(symbols));
  loaded = err == MPI_SUCCESS;
  pthread_mutex_unlock(&loading);
  return err != MPI_SUCCESS || nccl->id_out == NULL ? err : NCCL(ncclGetUniqueId, (ncclUniqueId *)&nccl->id);
}

static int join(hy_nccl *nccl) {
  ncclUniqueId id;
  memcpy(&id, &nccl->id, sizeof id);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclResult_t result = library.ncclCommInitRankConfig(&nccl->comm, nccl->size, id, nccl->rank, &config);
  int err = settle(nccl, "ncclCommInitRankConfig", result);
  if (err != MPI_SUCCESS) mark_broken(nccl);
  return err;
}

static int issue(const hy_nccl_call *call, ncclComm_t comm, cudaStream_t stream) {
  bool reduces = call->verb >= HY_NCCL_REDUCE;
  ncclDataType_t type = reduces ? numbers[call->number].type : ncclUint8;
  size_t count = reduces ? call->bytes / numbers[call->number].bytes : call->bytes;
  switch (call->verb) {
    case HY_NCCL_SEND:
      return NCCL(ncclSend, call->from, count, type, call->rank, comm, stream);
    case HY_NCCL_RECEIVE:
      return NCCL(ncclRecv, call->to, count, type, call->rank, comm, stream);
    case HY_NCCL_BROADCAST:
      return NCCL(ncclBroadcast, call->from, call->to, count, type, call->rank, comm, stream);
    case HY_NCCL_ALLGATHER:
      return NCCL(ncclAllGather, call->from, call->to, count, type, comm, stream);
    case HY_NCCL_REDUCE:
      return NCCL(ncclReduce, call->from, call->to, count, type, ops[call->op], call->rank, comm, stream);
    case HY_NCCL_ALLREDUCE:
      return NCCL(ncclAllReduce, call->from, call->to, count, type, ops[call->op], comm, stream);
    default:
      return NCCL(ncclReduceScatter, call->from, call->to, count, type, ops[call->op], comm, stream);
  }
}

static int launch(hy_nccl *nccl) {
  hy_gpu_await_frees();
  int err = check("ncclGroupStart", library.ncclGroupStart());
  if (err != MPI_SUCCESS) return err;
  for (int i = 0; i < nccl->count && err == MPI_SUCCESS; i++)
    err = issue(&nccl->calls[i], nccl->comm, hy_gpu_stream_handle(nccl->stream));
  ncclResult_t result = library.ncclGroupEnd();
  if (err == MPI_SUCCESS) return settle(nccl, "ncclGroupEnd", result);
  abort_comm(nccl); /* a part of the group may be on its way to the stream */
  return err;
}

/* Finalizing lets data that is still on its way arrive. */
static int finalize(hy_nccl *nccl) {
  if (is_broken(nccl) ||
      settle(nccl, "ncclCommFinalize", library.ncclCommFinalize(nccl->comm)) != MPI_SUCCESS)
    return abort_comm(nccl);
  return MPI_SUCCESS;
}

static void destroy_comm(void *comm) { library.ncclCommDestroy(comm); }

static int run_on_device(hy_nccl *nccl, task *function) {
  int err = hy_gpu_push(nccl->device);
  if (err != MPI_SUCCESS) return err;
  err = function(nccl);
  hy_gpu_pop();
  return err;
}

static int run_task(hy_work *work) {
  hy_nccl *nccl = HY_CONTAINER(work, hy_nccl, task_work);
  return run_on_device(nccl, nccl->task);
}

static int run_abort(hy_work *work) {
  return run_on_device(HY_CONTAINER(work, hy_nccl, abort_work), abort_comm);
}

static int run_close(hy_work *work) {
  hy_nccl *nccl = HY_CONTAINER(work, hy_nccl, close_work);
  return nccl->comm != NULL ? run_on_device(nccl, finalize) : MPI_SUCCESS;
}

/* What runs in the engine. */

static int hand_over(hy_nccl *nccl, task *next, hy_completion *done) {
  nccl->task = next;
  nccl->done = done;
  return hy_work_start(&nccl->task_work, &nccl->task_ended);
}

static void record_failure(hy_nccl *nccl, int err) {
  hy_error_note(&nccl->failure, &nccl->cause, err);
  if (err != MPI_SUCCESS) mark_broken(nccl);
}

void hy_nccl_break(hy_nccl *nccl) {
  nccl->peer_failed = true;
  mark_broken(nccl);
}

bool hy_nccl_broken_by_peer(const hy_nccl *nccl) { return nccl->peer_failed; }

static void on_kernel_end(hy_completion *self, int err) {
  hy_nccl *nccl = HY_CONTAINER(self, hy_nccl, kernel_ended);
  running = NULL;
  record_failure(nccl, err);
  hy_gpu_allow_frees();
  nccl->done->run(nccl->done, hy_error_recall(nccl->failure, &nccl->cause));
}

/* A kernel that has failed, or whose peer has, never ends by itself. */
static bool watch_kernel(hy_poller *watcher) {
  hy_nccl *nccl = running;
  int64_t now_ns = hy_clock_ns();
  if (nccl == NULL) hy_poller_remove(watcher);
  if (nccl == NULL || now_ns < nccl->check_ns) return false;
  nccl->check_ns = now_ns + CHECK_INTERVAL_NS;
  ncclResult_t state = ncclSuccess;
  if (!is_broken(nccl)) library.ncclCommGetAsyncError(nccl->comm, &state);
  record_failure(nccl, nccl->peer_failed ? fail_as_broken() : check("an NCCL operation", state));
  if (is_broken(nccl) && hy_work_start(&nccl->abort_work, NULL) == HY_PENDING) running = NULL;
  return false;
}

static void on_task_end(hy_completion *self, int err) {
  static hy_poller watcher = {.poll = watch_kernel};
  hy_nccl *nccl = HY_CONTAINER(self, hy_nccl, task_ended);
  if (nccl->task == launch) {
    record_failure(nccl, err);
    running = nccl;
    hy_poller_add(&watcher);
    hy_gpu_stream_wait(nccl->stream, &nccl->kernel_ended);
    return;
  }
  if (nccl->id_out != NULL) *nccl->id_out = nccl->id;
  nccl->done->run(nccl->done, err);
}

int hy_nccl_create(int device, hy_nccl **out) {
  hy_gpu_stream *stream = NULL;
  int err = hy_gpu_stream_create(device, "NCCL", &stream);
  if (err != MPI_SUCCESS) return err;
  hy_nccl *nccl = hy_allocate_or_abort(sizeof *nccl);
  *nccl = (hy_nccl){.device = device,
                    .stream = stream,
                    .task_work = {.run = run_task, .series = nccl},
                    .abort_work = {.run = run_abort, .series = nccl},
                    .close_work = {.run = run_close, .series = nccl},
                    .task_ended = {on_task_end},
                    .kernel_ended = {on_kernel_end}};
  living++;
  *out = nccl;
  return MPI_SUCCESS;
}

int hy_nccl_load(hy_nccl *nccl, hy_nccl_id *id, hy_completion *done) {
  loaded_by_us = !hy_nccl_used_by_application();
  nccl->id_out = id;
  return hand_over(nccl, load, done);
}

int hy_nccl_join(hy_nccl *nccl, const hy_nccl_id *id, int rank, int size, hy_completion *done) {
  if (nccl->peer_failed) return fail_as_broken();
  nccl->id = *id;
  nccl->id_out = NULL;
  nccl->rank = rank;
  nccl->size = size;
  return hand_over(nccl, join, done);
}

int hy_nccl_run(hy_nccl *nccl, const hy_nccl_call *calls, int count, hy_completion *done) {
  if (nccl->peer_failed || nccl->failure != MPI_SUCCESS) return fail_as_broken();
  nccl->calls = calls;
  nccl->count = count;
  nccl->check_ns = hy_clock_ns() + CHECK_INTERVAL_NS;
  hy_gpu_stop_frees();
  int err = hand_over(nccl, launch, done);
  if (err != HY_PENDING) hy_gpu_allow_frees();
  return err;
}

static void on_destroyed(hy_completion *closed, int err) {
  (void)err;
  hy_nccl *nccl = HY_CONTAINER(closed, hy_nccl, closed);
  hy_gpu_stream_destroy(nccl->stream);
  free(nccl);
  living--;
}

/* Destroying frees device memory, so it takes its turn among the releases. Finalizing must not hold those up,
 * because it waits for the other ranks. */
static void on_finalized(hy_completion *closed, int err) {
  hy_nccl *nccl = HY_CONTAINER(closed, hy_nccl, closed);
  finalizing--;
  closed->run = on_destroyed;
  if (err == MPI_SUCCESS && nccl->comm != NULL)
    hy_gpu_release_by(nccl->device, destroy_comm, nccl->comm, closed);
  else
    on_destroyed(closed, err);
}

void hy_nccl_destroy(hy_nccl *nccl) {
  finalizing++;
  nccl->closed.run = on_finalized;
  if (hy_work_start(&nccl->close_work, &nccl->closed) != HY_PENDING)
    on_finalized(&nccl->closed, run_close(&nccl->close_work));
}

int hy_nccl_count(void) { return living; }

void hy_nccl_await_destruction(void) {
  int64_t end_ns = hy_clock_ns() + EXIT_PATIENCE_NS;
  while (finalizing > 0 && hy_clock_ns() < end_ns)
    if (!hy_progress()) usleep(NAP_US);
  if (living > 0) hy_gpu_finish_releases();
}
