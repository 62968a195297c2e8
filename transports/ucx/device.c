#include "transports/ucx/device.h"

#include "runtime/base/error.h"
#include "transports/ucx/ucx.h"

int hy_ucx_latest_device = -1;
static uint64_t started_devices; /* a bit for each GPU that UCX has used */

bool hy_ucx_enter_device(hy_memory memory) {
  if (HY_LIKELY(!hy_memory_on_device(memory))) return false;
  bool entered = hy_device->enter_context(memory.device);
  started_devices |= (uint64_t)1 << memory.device;
  /* Releases the device's first use to the acquire in hy_ucx_enter_latest_device. */
  __atomic_store_n(&hy_ucx_latest_device, memory.device, __ATOMIC_RELEASE);
  return entered;
}

bool hy_ucx_takes_device(int device) {
  return hy_ucx.reaches_devices && (hy_device_remote_waits == 0 || (started_devices >> device & 1) != 0);
}

ucp_mem_h hy_ucx_map_device(const hy_span *span, int64_t bytes) {
  ucp_mem_map_params_t parameters = {
      .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
      .address = hy_span_address(span),
      .length = bytes};
  ucp_mem_h handle = NULL;
  bool entered = hy_ucx_enter_device(span->memory);
  ucs_status_t status = hy_ucx.ucp_mem_map(hy_ucx.context, &parameters, &handle);
  hy_ucx_leave_device(entered);
  return status == UCS_OK ? handle : NULL;
}

/* Any call that makes UCX look at the GPU's memory will do, and registering involves no peer. */
void hy_ucx_start_device(int device) {
  enum { SAMPLE_BYTES = 256 };
  hy_span sample;
  if ((started_devices >> device & 1) != 0 || !hy_ucx_takes_device(device) ||
      hy_device->scratch_acquire(device, SAMPLE_BYTES, &sample) != MPI_SUCCESS)
    return;
  ucp_mem_h handle = hy_ucx_map_device(&sample, SAMPLE_BYTES);
  bool entered = hy_ucx_enter_latest_device();
  if (handle != NULL) hy_ucx.ucp_mem_unmap(hy_ucx.context, handle);
  hy_ucx_leave_device(entered);
  hy_device->scratch_release(&sample);
}
