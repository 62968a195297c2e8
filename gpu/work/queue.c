#include "gpu/work/queue.h"

#include <stdlib.h>

#include "gpu/ipc/ipc.h"
#include "gpu/kernels/jobs.h"
#include "gpu/work/layouts.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/datatype/arithmetic.h"

enum {
  /* Within a GPU, contiguous data goes to the copy engines unless it is short enough to share a launch, which
   * on an H100 is as fast up to these sizes (halyard-bench --device p2p/latency and coll/alltoall). */
  LONGEST_BATCHED_BYTES = 4 << 20,
  LONGEST_READ_FROM_HOST = 16 << 10,
  /* A copy engine takes longer over this much than the host over an event. */
  OWN_EVENT_BYTES = 128 << 10,
};

_Static_assert((int)HY_GPU_REDUCE_WAYS == HY_REDUCE_WAYS, "the header states the kernel's limit");

static hy_gpu_queue *queues[HY_GPU_DEVICES];
static hy_link unsubmitted = HY_LIST_INIT(unsubmitted);

static bool poll_unsubmitted(hy_poller *self) {
  (void)self;
  bool any = !hy_list_empty(&unsubmitted);
  hy_gpu_flush();
  return any;
}
static hy_poller poller = {.poll = poll_unsubmitted};

/* Finds or makes a queue. `peer` is NULL unless the role is HY_QUEUE_PEER. */
static int queue_of(int device, hy_queue_role role, const hy_gpu_uuid *peer, hy_gpu_queue **out) {
  for (*out = queues[device]; *out != NULL; *out = (*out)->next)
    if ((*out)->role == role && (peer == NULL || hy_gpu_same(peer, &(*out)->peer))) return MPI_SUCCESS;
  static const char *const purposes[] = {[HY_QUEUE_LOCAL] = "copies and reductions",
                                         [HY_QUEUE_TO_HOST] = "copies to the host",
                                         [HY_QUEUE_FROM_HOST] = "copies from the host",
                                         [HY_QUEUE_PEER] = "copies with another GPU"};
  hy_gpu_stream *stream = NULL;
  int err = hy_gpu_stream_create(device, purposes[role], &stream);
  if (err != MPI_SUCCESS) return err;
  hy_gpu_queue *queue = hy_allocate_or_abort(sizeof *queue);
  *queue = (hy_gpu_queue){.next = queues[device], .device = device, .role = role, .stream = stream};
  if (peer != NULL) queue->peer = *peer;
  *out = queues[device] = queue;
  return MPI_SUCCESS;
}

static int launch(const hy_gpu_queue *queue, CUfunction kernel, void *parameters, int64_t threads) {
  return hy_kernel_launch(queue->device, queue->stream->handle, kernel, parameters, threads);
}

static void submit(hy_gpu_queue *queue) {
  if (queue->completion_count == 0) return;
  hy_copy_batch *batch = &queue->batch;
  int err = MPI_SUCCESS;
  if (batch->count > 0)
    err = launch(queue, hy_gpu_kernels[queue->device].hy_copy_kernel, batch,
                 batch->jobs[batch->count - 1].end_thread);
  if (err == MPI_SUCCESS && queue->signal_count > 0)
    err = HY_CUDA_ON(queue->device, cuStreamBatchMemOp, queue->stream->handle, queue->signal_count,
                     queue->signals, 0);
  hy_gpu_stream_notify(queue->stream, queue->completions, queue->completion_count, err);
  batch->count = queue->completion_count = queue->signal_count = 0;
  hy_list_remove(&queue->link);
}

void hy_gpu_flush(void) {
  HY_LIST_EACH (link, &unsubmitted) submit(HY_CONTAINER(link, hy_gpu_queue, link));
  hy_poller_remove(&poller);
}

/* An idle GPU gets its work at once. A busy one loses nothing while more gathers. */
void hy_gpu_queue_wait(hy_gpu_queue *queue, hy_completion *done) {
  if (queue->completion_count == 0) hy_list_append(&unsubmitted, &queue->link);
  queue->completions[queue->completion_count++] = done;
  if (queue->completion_count == HY_BATCH_JOBS || hy_gpu_stream_idle(queue->stream))
    submit(queue);
  else
    hy_poller_add(&poller);
}

/* Adds the span's misalignment to *bits. */
static int to_kernel_span(hy_gpu_queue *queue, const hy_span *span, uint64_t *bits, hy_kernel_span *out) {
  *out = (hy_kernel_span){span->base, NULL, span->offset};
  *bits |= hy_kernel_alignment(span);
  return span->layout != NULL ? hy_gpu_layout(queue, span->layout, &out->layout) : MPI_SUCCESS;
}

static int add_job(hy_gpu_queue *queue, const hy_span *to, const hy_span *from, int64_t bytes) {
  hy_copy_job job = {.bytes = bytes};
  uint64_t bits = 0;
  int err = to_kernel_span(queue, to, &bits, &job.to);
  if (err == MPI_SUCCESS) err = to_kernel_span(queue, from, &bits, &job.from);
  if (err != MPI_SUCCESS) return err;
  hy_copy_batch *batch = &queue->batch;
  hy_kernel_size_copy(&job, bits, batch->count > 0 ? batch->jobs[batch->count - 1].end_thread : 0);
  batch->jobs[batch->count++] = job;
  return MPI_SUCCESS;
}

/* Returns the GPU that holds the span if that is another than `device`, and otherwise NULL. */
static const hy_gpu_uuid *other_gpu_of(const hy_span *span, int device) {
  if (!hy_memory_on_device(span->memory)) return NULL;
  if (span->memory.device != device) return hy_gpu_uuid_of(span->memory.device);
  int64_t first =
      span->layout == NULL ? span->offset : hy_layout_locate(span->layout, span->offset).displacement;
  const hy_gpu_uuid *gpu = hy_ipc_gpu_at((char *)((uintptr_t)span->base + first));
  return gpu != NULL && !hy_gpu_same(gpu, hy_gpu_uuid_of(device)) ? gpu : NULL;
}

/* Between GPUs, contiguous data takes a copy engine, because a kernel would queue behind one of the program's
 * that fills the GPU. A copy engine also reads for the host without taking the GPU from another process. */
static bool suits_kernel(int device, const hy_span *to, const hy_span *from, int64_t bytes, bool has_peer) {
  if (!hy_gpu_kernels[device].loaded) return false;
  if (to->layout != NULL || from->layout != NULL) return true;
  if (has_peer || !hy_memory_on_device(to->memory)) return false;
  return bytes <= (hy_memory_on_device(from->memory) ? LONGEST_BATCHED_BYTES : LONGEST_READ_FROM_HOST);
}

static hy_queue_role role_for(const hy_span *to, const hy_span *from, bool has_peer, bool by_kernel) {
  if (has_peer) return HY_QUEUE_PEER;
  if (by_kernel || (hy_memory_on_device(to->memory) && hy_memory_on_device(from->memory)))
    return HY_QUEUE_LOCAL;
  return hy_memory_on_device(to->memory) ? HY_QUEUE_FROM_HOST : HY_QUEUE_TO_HOST;
}

/* One copy for each stretch that is contiguous on both sides. */
static int copy_runs(const hy_gpu_stream *stream, const hy_span *to, const hy_span *from, int64_t bytes) {
  int err = hy_gpu_push(stream->device);
  if (err != MPI_SUCCESS) return err;
  hy_cursor targets = hy_cursor_over(to->layout, to->offset, bytes);
  hy_run target, source;
  for (int64_t done = 0; err == MPI_SUCCESS && hy_cursor_next(&targets, &target);) {
    hy_cursor sources = hy_cursor_over(from->layout, from->offset + done, target.bytes);
    CUdeviceptr at = (CUdeviceptr)to->base + target.displacement;
    for (; err == MPI_SUCCESS && hy_cursor_next(&sources, &source); at += source.bytes)
      err = HY_CUDA(cuMemcpyAsync, at, (CUdeviceptr)from->base + source.displacement, source.bytes,
                    stream->handle);
    done += target.bytes;
  }
  /* The caller gives the memory back at once. */
  if (err != MPI_SUCCESS) hy_cuda.cuStreamSynchronize(stream->handle);
  hy_gpu_pop();
  return err;
}

static int add_copy(int device, const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                    uint32_t value, hy_completion *done) {
  const hy_gpu_uuid *peer = other_gpu_of(from, device);
  if (peer == NULL) peer = other_gpu_of(to, device);
  bool by_kernel = suits_kernel(device, to, from, bytes, peer != NULL);
  hy_gpu_queue *queue = NULL;
  int err = queue_of(device, role_for(to, from, peer != NULL, by_kernel), peer, &queue);
  if (err == MPI_SUCCESS)
    err = by_kernel ? add_job(queue, to, from, bytes) : copy_runs(queue->stream, to, from, bytes);
  if (err != MPI_SUCCESS) return err;

  /* With the default flags, the store follows a fence over the stream's earlier writes. */
  if (flag != NULL)
    queue->signals[queue->signal_count++] = (CUstreamBatchMemOpParams){
        .writeValue = {
            .operation = CU_STREAM_MEM_OP_WRITE_VALUE_32, .address = (CUdeviceptr)flag, .value = value}};
  hy_gpu_queue_wait(queue, done);
  if (!by_kernel && bytes >= OWN_EVENT_BYTES) submit(queue);
  return HY_PENDING;
}

/* A copy that waits for the kernels. */
typedef struct later_copy {
  hy_completion loaded, *done;
  int device;
  hy_span to, from;
  int64_t bytes;
  uint32_t *flag, value;
} later_copy;

static void add_later_copy(hy_completion *loaded, __attribute__((unused)) int err) {
  later_copy *c = HY_CONTAINER(loaded, later_copy, loaded);
  hy_completion_follow(c->done, add_copy(c->device, &c->to, &c->from, c->bytes, c->flag, c->value, c->done));
  free(c);
}

int hy_gpu_queue_copy(int device, const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                      uint32_t value, hy_completion *done) {
  if ((to->layout != NULL || from->layout != NULL) && HY_UNLIKELY(hy_gpu_awaits_kernels(device))) {
    later_copy *c = hy_allocate_or_abort(sizeof *c);
    *c = (later_copy){{add_later_copy}, done, device, *to, *from, bytes, flag, value};
    if (hy_gpu_load_kernels(device, &c->loaded) == HY_PENDING) return HY_PENDING;
    free(c);
  }
  return add_copy(device, to, from, bytes, flag, value, done);
}

int hy_gpu_copy_and_signal(const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                           uint32_t value, hy_completion *done) {
  return hy_gpu_queue_copy(from->memory.device, to, from, bytes, flag, value, done);
}

int hy_gpu_reduce(int arithmetic, const hy_span *sources, int source_count, const hy_span *targets,
                  int target_count, int64_t bytes, hy_completion *done) {
  HY_ASSERT(arithmetic > HY_ARITHMETIC_NONE && arithmetic < HY_ARITHMETIC_DEVICE_END);
  HY_ASSERT(source_count <= HY_REDUCE_WAYS && target_count <= HY_REDUCE_WAYS);
  if (bytes == 0) return MPI_SUCCESS;

  hy_reduce_job job = {
      .arithmetic = arithmetic, .source_count = source_count, .target_count = target_count, .bytes = bytes};
  uint64_t bits = 0;
  hy_gpu_queue *queue = NULL;
  int err = queue_of(targets[0].memory.device, HY_QUEUE_LOCAL, NULL, &queue);
  for (int i = 0; i < source_count && err == MPI_SUCCESS; i++)
    err = to_kernel_span(queue, &sources[i], &bits, &job.sources[i]);
  for (int i = 0; i < target_count && err == MPI_SUCCESS; i++)
    err = to_kernel_span(queue, &targets[i], &bits, &job.targets[i]);
  if (err != MPI_SUCCESS) return err;
  int64_t threads = hy_kernel_size_reduction(&job, bits);

  /* Kernels run in the order that they were asked for. */
  submit(queue);
  err = launch(queue, hy_gpu_kernels[queue->device].hy_reduce_kernel, &job, threads);
  return err != MPI_SUCCESS ? err : hy_gpu_stream_wait(queue->stream, done);
}
