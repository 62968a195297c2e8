#include "gpu/release/idle.h"

#include "gpu/driver.h"
#include "gpu/stream.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"

/* The patience covers our own copies, and a switch between processes that share the GPU. */
enum { PATIENCE_NS = 1000 * 1000, LONGEST_PAUSE_NS = 128 * PATIENCE_NS };
/* The long wait outlasts ordinary kernels. In vain, it takes at most a tenth of the program's time. */
enum { LONG_WAIT_NS = 1000 * PATIENCE_NS, LONG_WAITS_BETWEEN = 10 };

static bool may_have_captured;
static int64_t pause_ns, paused_until_ns; /* so that a GPU which is never idle costs little waiting */

/* Marks the work that an earlier attempt found. A reset of the device takes the event with it. */
static struct {
  CUevent event;
  unsigned long long context_id;
} unfinished[HY_GPU_DEVICES];

bool hy_gpu_idleness_provable(void) { return !may_have_captured && hy_cuda.cuCtxRecordEvent != NULL; }

/* Captures nothing, and returns the id that it was given, or 0. */
static cuuint64_t draw_capture_id(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = NULL;
  cuuint64_t id = 0;
  if (hy_cuda.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED) != CUDA_SUCCESS) return 0;
  hy_cuda.cuStreamGetCaptureInfo_v3(stream, &status, &id, NULL, NULL, NULL, NULL);
  if (hy_cuda.cuStreamEndCapture(stream, &graph) != CUDA_SUCCESS) return 0;
  hy_cuda.cuGraphDestroy(graph);
  return id;
}

/* Ids are unique in a process, so while ours count up from 1 nobody else has drawn one. A driver that numbers
 * them in another way is never asked. */
void hy_gpu_look_for_captures(int device) {
  static cuuint64_t own_captures;
  hy_gpu_stream *stream = NULL;
  cuuint64_t id = 0;
  if (hy_gpu_stream_create(device, &stream) == MPI_SUCCESS && hy_gpu_push(device) == MPI_SUCCESS) {
    id = draw_capture_id(stream->handle);
    hy_gpu_pop();
  }
  if (stream != NULL) hy_gpu_stream_destroy(stream);
  if (id != ++own_captures) may_have_captured = true;
}

static bool finishes_by(CUevent *event, int64_t end_ns) {
  CUresult result = CUDA_ERROR_NOT_READY;
  for (bool late = false; result == CUDA_ERROR_NOT_READY && !late;) {
    late = hy_clock_ns() >= end_ns;
    result = hy_cuda.cuEventQuery(*event);
  }
  if (result == CUDA_ERROR_NOT_READY) return false;
  hy_cuda.cuEventDestroy(*event);
  *event = NULL;
  return result == CUDA_SUCCESS;
}

/* Nothing is queued behind work that is known to be stuck. */
static bool context_idle(int device, int64_t end_ns) {
  CUevent *event = &unfinished[device].event;
  CUcontext context = NULL;
  unsigned long long id = 0;
  if (hy_cuda.cuCtxGetCurrent(&context) != CUDA_SUCCESS || hy_cuda.cuCtxGetId(context, &id) != CUDA_SUCCESS)
    return false;
  if (*event != NULL && unfinished[device].context_id == id && !finishes_by(event, end_ns)) return false;
  *event = NULL;
  unfinished[device].context_id = id;
  hy_gpu_look_for_captures(device);
  if (may_have_captured || hy_cuda.cuEventCreate(event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
    return false;
  bool recorded = hy_cuda.cuCtxRecordEvent(context, *event) == CUDA_SUCCESS;
  if (finishes_by(event, hy_max(end_ns, hy_clock_ns() + PATIENCE_NS)) && recorded) return true;
  pause_ns = hy_min(2 * pause_ns + PATIENCE_NS, LONGEST_PAUSE_NS);
  paused_until_ns = hy_clock_ns() + pause_ns;
  return false;
}

static bool device_idle_by(int device, int64_t end_ns) {
  if (hy_gpu_push(device) != MPI_SUCCESS) return false;
  bool idle = context_idle(device, end_ns);
  hy_gpu_pop();
  return idle;
}

static bool device_idle(int device) { return device_idle_by(device, 0); }

bool hy_gpu_falls_idle(int device) {
  static int64_t next_wait_ns;
  if (hy_clock_ns() < next_wait_ns) return hy_clock_ns() >= paused_until_ns && device_idle(device);
  if (device_idle_by(device, hy_clock_ns() + LONG_WAIT_NS)) return true;
  next_wait_ns = hy_clock_ns() + (int64_t)LONG_WAITS_BETWEEN * LONG_WAIT_NS;
  return false;
}

bool hy_gpu_proven_idle(void) {
  if (!hy_gpu_idleness_provable() || hy_clock_ns() < paused_until_ns || !hy_gpu_in_all_contexts(device_idle))
    return false;
  pause_ns = 0;
  return true;
}
