/* gpu/memory/scratch.h: Halyard's own device memory. gpu/gpu.h has the calls that acquire and release it.
 * Up to HALYARD_GPU_SCRATCH_LIMIT, blocks are kept for reuse until MPI ends, so peers may map them for
 * good. Further blocks come from a stream-ordered pool, and go back to it without a wait for the whole
 * GPU.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"

bool hy_gpu_is_scratch(const void *address);

/* For the end of MPI: releases the long blocks that are not in use. */
void hy_gpu_scratch_trim(void);
