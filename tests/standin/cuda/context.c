/* Primary contexts, and each thread's stack of them. */
#include "tests/standin/cuda/driver.h"

enum { STACK_DEPTH = 16 };
static __thread CUcontext stack[STACK_DEPTH];
static __thread int depth;

static struct CUctx_st contexts[MAX_GPUS];

CUcontext current_context(void) { return depth > 0 ? stack[depth - 1] : NULL; }

static void push(CUcontext context) {
  if (depth == STACK_DEPTH) report("contexts are pushed and never popped");
  stack[depth++] = context;
}

static void open_context(CUcontext context, int device) {
  static uint64_t last_id;
  context->device = device;
  context->id = ++last_id;
  context->legacy = queue_create(context, true);
  ++*counter("contexts");
}

static void close_context(CUcontext context) {
  if (context->id == 0) return;
  queue_finish_context(context, false);
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->context == context) stream->destroyed = true;
  for (size_t i = ranges.count; i-- > 0;)
    if (ranges.rows[i].context == context) memory_release(&ranges.rows[i]);
  context->id = 0;
  --*counter("contexts");
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (result) return result;
  *context = &contexts[device];
  if (contexts[device].id == 0) open_context(*context, device);
  contexts[device].users++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (result) return result;
  if (contexts[device].users == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--contexts[device].users == 0) close_context(&contexts[device]);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (!result) close_context(&contexts[device]);
  return result;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  CALL(NEEDS_INIT);
  CUresult result = device_check(refusal, device);
  if (result) return result;
  *flags = 0;
  *active = contexts[device].id != 0;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  CALL(NEEDS_INIT);
  if (!refusal) *context = current_context();
  return refusal;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (depth > 0) depth--;
  if (context != NULL) push(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (context == NULL) return CUDA_ERROR_INVALID_VALUE;
  push(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (context != NULL) *context = current_context();
  depth--;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  CALL(NEEDS_CONTEXT);
  if (!refusal) *device = current_context()->device;
  return refusal;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  CALL(context == NULL ? NEEDS_CONTEXT : NEEDS_INIT);
  if (refusal) return refusal;
  *id = (context != NULL ? context : current_context())->id;
  return *id != 0 ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  CALL(NEEDS_CONTEXT);
  if (!refusal && least != NULL) *least = 0;
  if (!refusal && greatest != NULL) *greatest = -5;
  return refusal;
}

CUresult cuCtxSynchronize(void) {
  CALL(NEEDS_CONTEXT | UNSAFE);
  CUresult result = refusal ? refusal : capture_check_context(current_context());
  if (!result) queue_finish_context(current_context(), false);
  return result;
}
