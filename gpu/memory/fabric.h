/* gpu/memory/fabric.h: device memory that GPUs of other hosts can map, where NVLink joins hosts, as in a
 * GB200 rack. Halyard's own buffers and windows are made so there, which lets UCX carry their data over
 * NVLink. CUDA IPC cannot share such memory, so inside a node too it is mapped by its fabric handle.
 * Threads: the caller holds the process lock, except for hy_fabric_unmap. */
#pragma once
#include "gpu/driver.h"

/* Returns NULL unless the job spans nodes, the GPU belongs to a fabric and the process may use that. */
void *hy_fabric_allocate(int device, int64_t bytes);
/* Returns the key of the allocation that holds the address, or NULL if it is not one of these. */
hy_ipc_key *hy_fabric_key_of(const void *address);
/* If the allocation is one of these, tells the node that it is gone and returns its size, for
 * hy_fabric_unmap. Otherwise returns 0. */
int64_t hy_fabric_retire(const void *address);

/* These two need the device's context. Unmapping serves both an allocation and a mapping of a peer's. */
CUresult hy_fabric_map(const hy_ipc_key *key, int device, CUdeviceptr *out);
void hy_fabric_unmap(CUdeviceptr address, int64_t bytes);
