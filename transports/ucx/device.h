/* transports/ucx/device.h: what UCX needs in order to move device memory.
 * Up to 1.18 it takes such memory for host memory unless a CUDA context is current, and it uses that context
 * in later polls too. Its first use of a GPU waits for all work there.
 * Threads: the caller holds the process lock for device memory. Any thread may use the calls for polls. */
#pragma once
#include "runtime/engine/endpoint.h"

/* Bracket a UCX call that is given the memory, of any kind. Leaving takes what entering returned. */
bool hy_ucx_enter_device(hy_memory memory);
static inline void hy_ucx_leave_device(bool entered) {
  if (HY_UNLIKELY(entered)) hy_device->leave_context();
}

/* The latest GPU whose memory UCX was given, or -1. It is atomic. */
extern int hy_ucx_latest_device;

/* The same for a poll. */
static inline bool hy_ucx_enter_latest_device(void) {
  int device = __atomic_load_n(&hy_ucx_latest_device, __ATOMIC_ACQUIRE);
  return HY_UNLIKELY(device >= 0) && hy_device->enter_context(device);
}

/* Entries of hy_block_calls. */
bool hy_ucx_takes_device(int device);
void hy_ucx_start_device(int device);

/* Registers device memory with the network cards. Returns NULL if they cannot reach it. */
struct ucp_mem *hy_ucx_map_device(const hy_span *span, int64_t bytes);
