/* gpu/memory/pool.h: device memory that can be freed without a wait for the whole GPU. It comes from a
 * stream-ordered pool, so peers cannot map it.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"

/* Any stream may use the memory at once. */
int hy_gpu_pool_allocate(int device, int64_t bytes, void **out);
/* Call once no GPU work uses it. */
void hy_gpu_pool_free(int device, void *address);
