/* gpu/memory/reaper.h: gives memory and mappings back to the driver, on a thread of its own. Those calls wait
 * for the whole GPU, whose kernels may be waiting for a rank that needs our progress.
 * Threads: any. */
#pragma once
#include "gpu/gpu.h"

/* Like hy_gpu_free, for an IPC mapping. */
void hy_gpu_close_mapping(int device, void *address);

/* Gives what has been handed over a moment to go back. Returns whether all of it has. */
bool hy_gpu_await_frees(void);
