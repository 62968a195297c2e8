/* gpu/memory/scratch.h: the library's own device memory. gpu/gpu.h has the public part.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/gpu.h"

/* Frees the long blocks that are kept for reuse. */
void hy_gpu_scratch_trim(void);
