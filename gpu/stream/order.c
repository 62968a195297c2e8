#include "gpu/stream/order.h"

#include "gpu/stream/stream.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"

enum {
  /* The program hears of the waiting once it has taken this share of the run, and at least this long. */
  REPORTED_PERCENT = 5,
  REPORTED_NS = 500 * 1000 * 1000,
  /* A waiting rank polls more often than this. A longer gap is the program's own work. */
  LONGEST_GAP_NS = 5 * 1000 * 1000,
};

static hy_gpu_stream default_streams[HY_GPU_DEVICES];
static int suspensions[HY_GPU_ALL + 1];

static int64_t started_ns, polled_ns, waited_ns;
static int pending_waits;
static bool reported;

static bool time_waits(hy_poller *self);
static hy_poller poller = {.poll = time_waits};

void hy_gpu_order_start(void) { started_ns = hy_clock_ns(); }

static bool time_waits(hy_poller *self) {
  (void)self;
  int64_t now_ns = hy_clock_ns();
  waited_ns += hy_min(now_ns - polled_ns, LONGEST_GAP_NS);
  polled_ns = now_ns;
  int percent = (int)(waited_ns / hy_max((now_ns - started_ns) / 100, 1));
  if (reported || waited_ns < REPORTED_NS || percent < REPORTED_PERCENT) return false;
  reported = true;
  hy_note_lost_overlap(percent);
  return false;
}

static void on_wait_ended(hy_completion *self, int err) {
  (void)self;
  (void)err;
  if (--pending_waits == 0) hy_poller_remove(&poller);
}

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
  if (stream->handle == NULL)
    hy_gpu_stream_init(stream, memory.device, "the program's default stream", CU_STREAM_LEGACY);
  static hy_completion wait_ended = {on_wait_ended};
  if (pending_waits++ == 0) polled_ns = hy_clock_ns();
  hy_poller_add(&poller);
  hy_gpu_stream_notify(stream, (hy_completion *[]){done, &wait_ended}, 2, MPI_SUCCESS);
  return HY_PENDING;
}
