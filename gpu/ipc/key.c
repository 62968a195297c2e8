/* The owner's half: describes allocations, and says when they have been freed. */
#include <string.h>
#include <unistd.h>

#include "gpu/driver.h"
#include "gpu/ipc/ipc.h"
#include "gpu/memory/cpu_access.h"
#include "gpu/memory/fabric.h"
#include "gpu/memory/scratch.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/job/job.h"

uint64_t hy_ipc_process(void) {
  static uint64_t name;
  if (name == 0) name = hy_hash(hy_hash(hy_hash(hy_job.id, hy_job.rank), getpid()), hy_clock_ns());
  return name;
}

static HY_COLD bool make_key(hy_allocation *allocation) {
  CUipcMemHandle handle;
  CUdeviceptr base = (CUdeviceptr)allocation->range.start;
  if (HY_CUDA_ON(allocation->device, cuIpcGetMemHandle, &handle, base) != MPI_SUCCESS) return false;
  hy_gpu_flush_cpu_stores(allocation);
  hy_ipc_key *key = allocation->key = hy_allocate_or_abort(sizeof *key);
  *key = (hy_ipc_key){.name = {hy_ipc_process(), allocation->buffer_id},
                      .base = base,
                      .bytes = hy_range_bytes(&allocation->range),
                      .cpu_reaches = hy_gpu_has_gdrcopy(allocation->device),
                      .gpu = *hy_gpu_uuid_of(allocation->device)};
  _Static_assert(sizeof handle == sizeof key->handle, "a key holds a handle");
  memcpy(key->handle, &handle, sizeof handle);
  return true;
}

const char *hy_ipc_export(const void *address, int64_t bytes, hy_ipc_key *out) {
  if (hy_settings.gpu_ipc == HY_GPU_IPC_OFF) return "HALYARD_GPU_IPC is off";
  const hy_ipc_key *key = hy_fabric_key_of(address);
  if (key == NULL) {
    hy_allocation *allocation = hy_allocation_of(address);
    if (allocation == NULL) return "CUDA IPC cannot share memory from this allocator";
    if (allocation->key == NULL && !make_key(allocation)) return "cuIpcGetMemHandle failed";
    key = allocation->key;
  }
  if ((uintptr_t)address - key->base + bytes > key->bytes) return "the data spans several allocations";
  *out = *key;
  out->use = hy_gpu_is_scratch(address) ? HY_IPC_SCRATCH : HY_IPC_BUFFER;
  return NULL;
}

/* Collectives hand keys on, so any rank of the node may have one. */
void hy_ipc_announce_freed(const hy_ipc_key *key) {
  for (int rank = 0; rank < hy_peers.local_count; rank++)
    if (hy_peers.local[rank] != hy_peers.self)
      hy_packet_send(hy_main_endpoint(hy_peers.local[rank]), HY_PACKET_DEVICE_FREED, &key->name,
                     sizeof key->name, NULL, 0);
}
