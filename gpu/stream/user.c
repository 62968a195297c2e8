#include "gpu/stream/user.h"

#include "gpu/kernels/jobs.h"
#include "runtime/base/error.h"
#include "runtime/engine/lock.h"

enum { MOST_WAITS = 128 }; /* cuStreamBatchMemOp takes fewer than 256 operations */

int hy_user_stream_capture(const hy_user_stream *stream, hy_capture *out) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  int err = HY_CUDA_ON(stream->device, cuStreamGetCaptureInfo_v3, stream->handle, &status, &out->id,
                       &out->graph, NULL, NULL, NULL);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) *out = (hy_capture){0};
  if (err == MPI_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    err = hy_fail(MPI_ERR_OTHER, "the capture of this CUDA stream has already failed");
  return err;
}

int hy_capture_own(const hy_capture *capture, CUhostFn release, void *argument) {
  CUuserObject owner = NULL;
  int err = HY_CUDA(cuUserObjectCreate, &owner, argument, release, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (err != MPI_SUCCESS) {
    release(argument);
    return err;
  }
  err = HY_CUDA(cuGraphRetainUserObject, capture->graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (err != MPI_SUCCESS) hy_cuda.cuUserObjectRelease(owner, 1);
  return err;
}

/* When a stream's queue is full, adding to it waits, and then the progress thread must open the earlier
 * triggers. So these two give up the locks. The device has been used before. */
int hy_user_stream_add(const hy_user_stream *stream, CUstreamBatchMemOpParams *operations, unsigned count) {
  hy_lock_suspend();
  int err = HY_CUDA_ON(stream->device, cuStreamBatchMemOp, stream->handle, count, operations, 0);
  hy_lock_resume();
  return err;
}

static int launch(const hy_user_stream *stream, CUfunction kernel, void *parameters, int64_t threads) {
  hy_lock_suspend();
  int err = hy_kernel_launch(stream->device, stream->handle, kernel, parameters, threads);
  hy_lock_resume();
  return err;
}

static int device_of(const hy_user_stream *stream) { return stream->device; }

static bool is_capturing(const hy_user_stream *stream) {
  hy_capture capture;
  return hy_user_stream_capture(stream, &capture) != MPI_SUCCESS || capture.graph != NULL;
}

static hy_kernel_span kernel_span(const hy_stream_span *span, uint64_t *alignment) {
  *alignment |= hy_kernel_alignment(&span->span);
  return (hy_kernel_span){span->span.base, span->layout, span->span.offset};
}

/* As few launches as hold all the copies and sides. */
static int launch_batches(const hy_user_stream *stream, const hy_stream_copy *copies, int copy_count,
                          const hy_round_side *sides, int side_count, bool starts) {
  int err = MPI_SUCCESS;
  for (int copy = 0, side = 0; err == MPI_SUCCESS && (copy < copy_count || side < side_count);) {
    hy_stream_batch batch = {.starts = starts};
    int64_t threads = 0;
    for (; copy < copy_count && batch.count < HY_STREAM_JOBS; copy++) {
      const hy_stream_copy *next = &copies[copy];
      hy_stream_job *job = &batch.jobs[batch.count++];
      uint64_t alignment = 0;
      *job = (hy_stream_job){
          {.bytes = next->bytes}, next->to.slot_bytes, next->from.slot_bytes, next->counts, next->limit};
      job->copy.to = kernel_span(&next->to, &alignment);
      job->copy.from = kernel_span(&next->from, &alignment);
      hy_kernel_size_copy(&job->copy, alignment, threads);
      threads = job->copy.end_thread;
    }
    while (side < side_count && batch.side_count < HY_STREAM_SIDES)
      batch.sides[batch.side_count++] = sides[side++];
    err = launch(stream, hy_gpu_kernels[stream->device].hy_stream_kernel, &batch,
                 hy_max(threads, hy_max(batch.side_count, 1)));
  }
  return err;
}

/* The flags have a launch of their own, because they must follow every thread of the copies. */
static int start(hy_user_stream *stream, const hy_stream_copy *copies, int copy_count,
                 const hy_round_side *sides, int side_count) {
  int err = launch_batches(stream, copies, copy_count, NULL, 0, true);
  return err != MPI_SUCCESS ? err : launch_batches(stream, NULL, 0, sides, side_count, true);
}

/* Ending a round need not follow the copies: only this side's next start lets the other write that slot
 * again. */
static int finish(hy_user_stream *stream, const hy_stream_copy *copies, int copy_count,
                  const hy_round_side *sides, int side_count) {
  return launch_batches(stream, copies, copy_count, sides, side_count, false);
}

/* The stream itself waits, and not a kernel, so a GPU that ranks share goes on to the next. */
static int wait_for_words(hy_user_stream *stream, uint32_t *const *words, int count) {
  int err = MPI_SUCCESS;
  for (int next = 0; next < count && err == MPI_SUCCESS;) {
    CUstreamBatchMemOpParams operations[MOST_WAITS + 2];
    unsigned used = 0;
    operations[used++] = hy_stream_store(&stream->waiting->value, true);
    while (next < count && used <= MOST_WAITS)
      operations[used++] = hy_stream_await(words[next++], CU_STREAM_WAIT_VALUE_GEQ, 1);
    operations[used++] = hy_stream_store(&stream->waiting->value, false);
    err = hy_user_stream_add(stream, operations, used);
  }
  return err;
}

static bool is_waiting(const hy_user_stream *stream) {
  return __atomic_load_n(&stream->waiting->value, __ATOMIC_RELAXED) != 0;
}

static int reduce(hy_user_stream *stream, const hy_stream_reduction *reduction) {
  hy_reduce_job job = {
      .arithmetic = reduction->arithmetic, .source_count = 2, .target_count = 1, .bytes = reduction->bytes};
  uint64_t alignment = 0;
  job.sources[0] = kernel_span(&reduction->left, &alignment);
  job.sources[1] = kernel_span(&reduction->right, &alignment);
  job.targets[0] = kernel_span(&reduction->out, &alignment);
  int64_t threads = hy_kernel_size_reduction(&job, alignment);
  return launch(stream, hy_gpu_kernels[stream->device].hy_reduce_kernel, &job, threads);
}

/* The release pairs with has_ended. */
static void leave_graph(void *use) {
  __atomic_fetch_sub(&((hy_stream_use *)use)->graphs, 1, __ATOMIC_RELEASE);
}

static int note_uses(hy_user_stream *stream, hy_stream_use *const *uses, int count) {
  hy_capture capture;
  int err = hy_user_stream_capture(stream, &capture);
  if (err == MPI_SUCCESS && capture.graph == NULL) {
    CUstreamBatchMemOpParams mark = hy_stream_store(&stream->passed->value, ++stream->marks);
    err = hy_user_stream_add(stream, &mark, 1);
  }
  for (int i = 0; i < count && err == MPI_SUCCESS; i++) {
    if (capture.graph == NULL) {
      uses[i]->mark = stream->marks;
      uses[i]->marked = true;
    } else if (uses[i]->capture != capture.id || __atomic_load_n(&uses[i]->graphs, __ATOMIC_RELAXED) == 0) {
      uses[i]->capture = capture.id;
      __atomic_fetch_add(&uses[i]->graphs, 1, __ATOMIC_RELAXED);
      err = hy_capture_own(&capture, leave_graph, uses[i]);
    }
  }
  return err;
}

/* The marks that are still ahead lie between the latest that was passed and the latest that was given out.
 * The acquire of the first pairs with the fence before the GPU's store. */
static bool has_ended(const hy_user_stream *stream, const hy_stream_use *use) {
  uint32_t passed = __atomic_load_n(&stream->passed->value, __ATOMIC_ACQUIRE);
  bool ahead = use->marked && use->mark - passed - 1 < stream->marks - passed;
  return !ahead && __atomic_load_n(&use->graphs, __ATOMIC_ACQUIRE) == 0;
}

static void count_remote_wait(bool begins) { (begins ? hy_gpu_hold_frees : hy_gpu_allow_frees)(); }

/* The call does nothing on a GPU that orders such writes by itself. */
static int flush_remote_writes(int device) {
  CUdevice handle = 0;
  int options = 0;
  int err = HY_CUDA(cuDeviceGet, &handle, device);
  if (err == MPI_SUCCESS)
    err = HY_CUDA(cuDeviceGetAttribute, &options, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS,
                  handle);
  if (err != MPI_SUCCESS || (options & CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST) == 0) return err;
  return HY_CUDA_ON(device, cuFlushGPUDirectRDMAWrites, CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX,
                    CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER);
}

const hy_stream_work hy_cuda_stream_work = {
    .device_of = device_of,
    .is_capturing = is_capturing,
    .start = start,
    .wait = wait_for_words,
    .finish = finish,
    .reduce = reduce,
    .is_waiting = is_waiting,
    .note_uses = note_uses,
    .has_ended = has_ended,
    .count_remote_wait = count_remote_wait,
    .flush_remote_writes = flush_remote_writes,
};
