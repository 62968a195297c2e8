/* gpu/memory/release.h: gives device memory and IPC mappings back to the driver. Either call waits for all
 * work on the GPU and holds up the process's other CUDA calls meanwhile, so it runs on the work queue.
 * Beside GPU work that waits for another rank it could deadlock. So it is put off while such work of ours
 * is pending, and in a process with waiting kernels until the program frees something through MPI.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"

/* Whether the program's own kernels may wait for other ranks: HALYARD_GPU_WAITING_KERNELS says so, or it has
 * loaded NCCL or NVSHMEM. */
bool hy_gpu_has_waiting_kernels(void);
/* hy_device->ipc_maps_buffers: the opposite, as of the latest look at the loaded libraries, which is slow. */
bool hy_gpu_maps_buffers(void);

/* Neither waits. `fabric_bytes` is the size of a mapping from gpu/memory/fabric.h, and 0 for any other. */
void hy_gpu_release_memory(int device, void *address);
void hy_gpu_release_mapping(int device, void *address, int64_t fabric_bytes);
/* The same for a library's call that frees device memory. It runs on the work queue, unless the device has
 * been reset, and then `done` runs in the engine. */
void hy_gpu_release_by(int device, void (*call)(void *thing), void *thing, hy_completion *done);
/* Whether a mapping cannot close because GPU work of ours waits for another rank. */
bool hy_gpu_closes_are_blocked(void);
/* Whether some release is on the work queue. */
bool hy_gpu_releases_are_running(void);
/* For calls in which the program expects a wait for the GPU: makes all releases and waits for them, unless
 * GPU work of ours waits for another rank. */
void hy_gpu_finish_releases(void);
