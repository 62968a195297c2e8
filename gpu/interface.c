/* The device interface for CUDA. */
#include <stdio.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/cpu_access.h"
#include "gpu/memory/kind.h"
#include "gpu/memory/release.h"
#include "gpu/memory/scratch.h"
#include "gpu/stream/order.h"
#include "gpu/stream/trigger.h"
#include "gpu/stream/user.h"
#include "gpu/work/work.h"
#include "runtime/base/settings.h"
#include "runtime/job/job.h"

static void trim(void) {
  hy_gpu_unmap_from_cpu(NULL);
  hy_ipc_close_unused(false);
  hy_gpu_scratch_trim();
  hy_gpu_finish_releases();
}

static const hy_device_interface cuda = {
    .present = hy_cuda_present,
    .count = hy_cuda_count,
    .identify = hy_cuda_identify,
    .uuid_of = hy_gpu_uuid_of,
    .driver_version = hy_cuda_version,
    .current = hy_cuda_current,
    .enter_context = hy_cuda_enter_context,
    .leave_context = hy_gpu_pop,
    .classify = hy_gpu_classify,
    .pin = hy_gpu_pin,
    .scratch_acquire = hy_gpu_scratch_acquire,
    .staging_acquire = hy_gpu_staging_acquire,
    .scratch_release = hy_gpu_scratch_release,
    .allocate = hy_gpu_allocate,
    .deallocate = hy_gpu_free,
    .close_window_mappings = hy_gpu_close_window_mappings,
    .trim = trim,
    .order = hy_gpu_order,
    .copy = hy_gpu_copy,
    .copy_by_cpu = hy_gpu_copy_by_cpu,
    .cpu_reaches = hy_gpu_cpu_reaches,
    .copy_and_signal = hy_gpu_copy_and_signal,
    .flush = hy_gpu_flush,
    .reduce = hy_gpu_reduce,
    .load_kernels = hy_gpu_load_kernels,
    .lacks_kernels = hy_gpu_lacks_kernels,
    .preload_kernels = hy_gpu_preload_kernels,
    .ipc_export = hy_ipc_export,
    .ipc_acquire = hy_ipc_acquire,
    .ipc_maps_buffers = hy_gpu_maps_buffers,
    .ipc_address = hy_ipc_address,
    .ipc_release = hy_ipc_release,
    .ipc_unreachable = hy_ipc_unreachable,
    .ipc_is_far = hy_ipc_is_far,
    .ipc_local_device = hy_ipc_local_device,
    .user_stream_create = hy_user_stream_create,
    .user_stream_release = hy_user_stream_release,
    .has_user_streams = hy_user_streams_exist,
    .trigger_add = hy_trigger_add,
    .triggers_stop = hy_triggers_stop,
    .stream_work = &hy_cuda_stream_work,
};

/* A device buffer would otherwise crash the program without a word. */
static void explain_old_driver(int err) {
  if (hy_job.rank != 0 || hy_settings.gpu_fallback == HY_GPU_FALLBACK_QUIET) return;
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  fprintf(stderr,
          "halyard: device memory cannot be used, because %s. Install a driver for CUDA 12.4 or later. "
          "HALYARD_GPU_FALLBACK=quiet hides this warning.\n",
          cause);
}

bool hy_gpu_start(void) {
  static bool tried;
  if (tried) return hy_device != NULL;
  tried = true;
  int err = hy_cuda_load();
  if (err == MPI_ERR_UNSUPPORTED_OPERATION) explain_old_driver(err);
  if (err != MPI_SUCCESS) return false;
  hy_packet_handlers[HY_PACKET_DEVICE_FREED] = hy_ipc_on_freed;
  hy_gpu_order_start();
  hy_device = &cuda;
  return true;
}
