/* Streams, events, stream memory operations and host functions. */
#include <stdlib.h>

#include "tests/standin/cuda/driver.h"

struct CUevent_st {
  uint64_t context_id;
  mark point;       /* without a stream until it is recorded */
  uint64_t capture; /* the capture that recorded it last, or 0 */
};

static CUstream per_thread_stream(CUcontext context) {
  static __thread struct {
    CUstream stream;
    uint64_t context_id;
  } own[MAX_GPUS];
  if (own[context->device].context_id != context->id)
    own[context->device].stream = queue_create(context, true);
  own[context->device].context_id = context->id;
  return own[context->device].stream;
}

CUresult stream_resolve(CUstream *stream) {
  if (*stream == NULL || *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
    CUcontext context = current_context();
    if (context == NULL) return CUDA_ERROR_INVALID_CONTEXT;
    if (context->id == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *stream = *stream == CU_STREAM_PER_THREAD ? per_thread_stream(context) : context->legacy;
  }
  if ((*stream)->destroyed) report("a stream was used after it or its context was destroyed");
  return CUDA_SUCCESS;
}

CUresult stream_submit(CUstream stream, standin_work *run, const void *payload, size_t bytes) {
  CUresult result = stream_resolve(&stream);
  return result ? result : queue_submit(stream, operation_create(run, payload, bytes));
}

CUresult standin_launch(CUstream stream, standin_work *run, const void *payload, size_t bytes) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (stream->context != current_context()) return CUDA_ERROR_INVALID_HANDLE;
  operation *work = operation_create(run, payload, bytes);
  work->watched = true; /* by its peers */
  return queue_submit(stream, work);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  if (!refusal) *stream = queue_create(current_context(), !(flags & CU_STREAM_NON_BLOCKING));
  return refusal;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  (void)priority;
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  CALL(NEEDS_INIT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (stream == stream->context->legacy) return CUDA_ERROR_INVALID_HANDLE;
  stream->destroyed = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  CALL(NEEDS_INIT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (!result) *context = stream->context;
  return result;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
  CALL(NEEDS_INIT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (!result) *flags = stream->blocking ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  return result;
}

static CUresult resolve_for_host(CUstream *stream) {
  CUresult result = stream_resolve(stream);
  if (result) return result;
  if ((*stream)->capture != NULL)
    return capture_refuse((*stream)->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return capture_check_legacy(*stream);
}

CUresult cuStreamQuery(CUstream stream) {
  CALL(NEEDS_INIT | UNSAFE);
  CUresult result = refusal ? refusal : resolve_for_host(&stream);
  if (result) return result;
  if (stream != stream->context->legacy) return queue_query(queue_end(stream));
  for (CUstream other = streams; other != NULL; other = other->next)
    if (other->context == stream->context && other->blocking && queue_query(queue_end(other)) != CUDA_SUCCESS)
      result = CUDA_ERROR_NOT_READY;
  return result;
}

CUresult cuStreamSynchronize(CUstream stream) {
  CALL(NEEDS_INIT | UNSAFE);
  CUresult result = refusal ? refusal : resolve_for_host(&stream);
  if (result) return result;
  if (stream == stream->context->legacy)
    queue_finish_context(stream->context, true);
  else
    queue_finish(queue_end(stream));
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  if (flags & CU_EVENT_INTERPROCESS) report("events between processes are not modelled");
  *event = zeroed(sizeof **event);
  (*event)->context_id = current_context()->id;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  CALL(NEEDS_INIT);
  if (!refusal) free(event);
  return refusal;
}

static bool run_nothing(void *unused) {
  (void)unused;
  return true;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (event->context_id != stream->context->id) return CUDA_ERROR_INVALID_HANDLE;
  result = stream_submit(stream, run_nothing, NULL, 0);
  if (result) return result;
  event->point = queue_end(stream);
  event->capture = stream->capture != NULL ? capture_id(stream->capture) : 0;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  CALL(NEEDS_INIT | UNSAFE);
  if (refusal || event->point.stream == NULL) return refusal;
  return event->capture != 0 ? CUDA_ERROR_CAPTURED_EVENT : queue_query(event->point);
}

/* A graph keeps its work in the order of capture, so joining the capture is all the waiting it needs. */
static CUresult wait_in_capture(CUstream stream, CUgraph graph) {
  if (graph == NULL) return CUDA_ERROR_INVALID_VALUE;
  if (stream == stream->context->legacy) return capture_refuse(graph, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream->capture != NULL && stream->capture != graph)
    return capture_refuse(graph, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  stream->capture = graph;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result || event->point.stream == NULL) return result;
  if (flags != CU_EVENT_WAIT_DEFAULT) report("external event waits are not modelled");
  if (event->capture != 0) return wait_in_capture(stream, capture_find(event->capture));
  if (stream->capture != NULL) return capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  return queue_wait(stream, event->point);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  return result ? result : queue_submit(stream, operation_calling(function, argument));
}

typedef struct word {
  uintptr_t address;
  size_t bytes;
  uint64_t value;
  unsigned flags;
} word;

static void *storage_of(word *at) { return standin_reach((void *)at->address, &at->bytes); }

static bool run_write(void *payload) {
  word *at = payload;
  if (at->bytes == 4)
    __atomic_store_n((uint32_t *)storage_of(at), at->value, __ATOMIC_RELEASE);
  else
    __atomic_store_n((uint64_t *)storage_of(at), at->value, __ATOMIC_RELEASE);
  return true;
}

static bool run_compare(void *payload) {
  word *at = payload;
  uint64_t found = at->bytes == 4 ? __atomic_load_n((uint32_t *)storage_of(at), __ATOMIC_ACQUIRE)
                                  : __atomic_load_n((uint64_t *)storage_of(at), __ATOMIC_ACQUIRE);
  int unused_bits = 64 - 8 * at->bytes;
  switch (at->flags & ~CU_STREAM_WAIT_VALUE_FLUSH) {
    case CU_STREAM_WAIT_VALUE_EQ:
      return found == at->value;
    case CU_STREAM_WAIT_VALUE_AND:
      return (found & at->value) != 0;
    case CU_STREAM_WAIT_VALUE_NOR:
      return ~(found | at->value) << unused_bits != 0;
    default:
      return (int64_t)((found - at->value) << unused_bits) >= 0;
  }
}

static CUresult submit_word(CUstream stream, standin_work *run, word at) {
  CUresult result = stream_resolve(&stream);
  if (result) return result;
  const range *row = range_find(&ranges, at.address);
  if (row == NULL || row->kind == MANAGED || at.address % at.bytes != 0) return CUDA_ERROR_INVALID_VALUE;
  operation *work = operation_create(run, &at, sizeof at);
  work->watched = run == run_write;
  return queue_submit(stream, work);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  return refusal ? refusal : submit_word(stream, run_write, (word){address, 4, value, flags});
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  CALL(NEEDS_CONTEXT);
  return refusal ? refusal : submit_word(stream, run_compare, (word){address, 4, value, flags});
}

static CUresult submit_batched(CUstream stream, const CUstreamBatchMemOpParams *item) {
  const struct CUstreamMemOpWaitValueParams_st *wait = &item->waitValue;
  const struct CUstreamMemOpWriteValueParams_st *write = &item->writeValue;
  switch (item->operation) {
    case CU_STREAM_MEM_OP_WAIT_VALUE_32:
      return submit_word(stream, run_compare, (word){wait->address, 4, wait->value, wait->flags});
    case CU_STREAM_MEM_OP_WAIT_VALUE_64:
      return submit_word(stream, run_compare, (word){wait->address, 8, wait->value64, wait->flags});
    case CU_STREAM_MEM_OP_WRITE_VALUE_32:
      return submit_word(stream, run_write, (word){write->address, 4, write->value, write->flags});
    case CU_STREAM_MEM_OP_WRITE_VALUE_64:
      return submit_word(stream, run_write, (word){write->address, 8, write->value64, write->flags});
    default:
      report("stream memory operation %d is not modelled", item->operation);
  }
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *items,
                            unsigned flags) {
  CALL(NEEDS_CONTEXT);
  if (!refusal && (flags != 0 || count >= 256)) return CUDA_ERROR_INVALID_VALUE;
  CUresult result = refusal;
  for (unsigned i = 0; !result && i < count; i++) result = submit_batched(stream, &items[i]);
  return result;
}

/* Writes from the network are never late here, so it is only counted. */
CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope) {
  CALL(NEEDS_CONTEXT);
  (void)target;
  (void)scope;
  return refusal;
}
