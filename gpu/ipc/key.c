/* The owner's half: describes allocations. */
#include <string.h>
#include <unistd.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/scratch.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/job/job.h"

enum { EXPORTS = 256 };

static hy_ipc_key exports[EXPORTS];

uint64_t hy_ipc_process(void) {
  static uint64_t name;
  if (name == 0) name = hy_hash(hy_hash(hy_hash(hy_job.id, hy_job.rank), getpid()), hy_clock_ns());
  return name;
}

const char *hy_ipc_export(const void *address, int64_t bytes, hy_ipc_key *out) {
  static CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                        CU_POINTER_ATTRIBUTE_BUFFER_ID, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                        CU_POINTER_ATTRIBUTE_RANGE_SIZE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  unsigned capable = 0;
  unsigned long long id = 0;
  CUdeviceptr first = (CUdeviceptr)address, base = 0;
  size_t size = 0;
  int device = 0;
  void *answers[] = {&capable, &id, &base, &size, &device};
  if (hy_settings.gpu_ipc == HY_GPU_IPC_OFF) return "HALYARD_GPU_IPC is off";
  if (hy_cuda.cuPointerGetAttributes(HY_LENGTH(asked), asked, answers, first) != CUDA_SUCCESS || !capable)
    return "CUDA IPC cannot share memory from this allocator";
  if (first + bytes > base + size) return "the data spans several allocations";

  hy_ipc_key *known = &exports[id % EXPORTS];
  if (known->base != base || known->buffer_id != id) {
    CUipcMemHandle handle;
    _Static_assert(sizeof handle == sizeof known->handle, "a key holds a handle");
    if (HY_CUDA_ON(device, cuIpcGetMemHandle, &handle, base) != MPI_SUCCESS)
      return "cuIpcGetMemHandle failed";
    hy_gpu_inbox_reserve(device);
    hy_gpu_prepare_if_safe(device); /* the peer may make all copies for now */
    hy_ipc_use use = hy_gpu_scratch_use_of(device, address);
    *known = (hy_ipc_key){hy_ipc_process(), id, base, size, use, *hy_gpu_uuid_of(device), {0}};
    memcpy(known->handle, &handle, sizeof handle);
  }
  *out = *known;
  return NULL;
}
