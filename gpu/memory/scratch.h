/* gpu/memory/scratch.h: the library's own device memory. gpu/gpu.h has the public part.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/ipc/ipc.h"

/* Call before a peer may map any memory of the device. A peer cannot map an allocation that lies where it
 * still maps a freed one, so the inbox takes its addresses first. */
void hy_gpu_inbox_reserve(int device);

/* Whether the address lies in an inbox, in other scratch memory, or else in a buffer. */
hy_ipc_use hy_gpu_scratch_use_of(int device, const void *address);

/* These hand spare long blocks to the reaper: those over the limit, or all. */
void hy_gpu_scratch_shrink(void);
void hy_gpu_scratch_free_spares(void);
