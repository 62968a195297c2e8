#include "gpu/stream/order.h"

#include "gpu/stream/stream.h"
#include "runtime/base/settings.h"

static hy_gpu_stream default_streams[HY_GPU_DEVICES];
static int suspensions[HY_GPU_ALL + 1];

void hy_gpu_suspend_ordering(int device) { suspensions[device]++; }
void hy_gpu_resume_ordering(int device) { suspensions[device]--; }

/* While a blocking stream is being captured, any use of the default stream would end the capture. */
static int query_default_stream(int device) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  int err = hy_gpu_push(device);
  if (err != MPI_SUCCESS) return err;
  bool captured =
      hy_cuda.cuStreamIsCapturing(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  CUresult result = captured ? CUDA_SUCCESS : hy_cuda.cuStreamQuery(CU_STREAM_LEGACY);
  hy_gpu_pop();
  return result == CUDA_ERROR_NOT_READY ? HY_PENDING : hy_cuda_check("cuStreamQuery", result);
}

int hy_gpu_order(hy_memory memory, hy_completion *done) {
  if (hy_settings.gpu_order == HY_GPU_ORDER_NONE || suspensions[memory.device] + suspensions[HY_GPU_ALL] > 0)
    return MPI_SUCCESS;
  int err = query_default_stream(memory.device);
  if (err != HY_PENDING) return err;

  hy_gpu_stream *stream = &default_streams[memory.device];
  if (stream->handle == NULL) hy_gpu_stream_init(stream, memory.device, CU_STREAM_LEGACY);
  return hy_gpu_stream_wait(stream, done);
}
