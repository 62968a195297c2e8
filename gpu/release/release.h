/* gpu/release/release.h: decides when the caches of mappings and of scratch memory give anything back.
 * Doing so waits for the whole GPU and holds up the process's other CUDA calls, so it deadlocks with a kernel
 * that waits for a later call. It therefore happens only on GPUs that are proven idle, and in calls where the
 * application expects such a wait. gpu/gpu.h has those. Until then a cache refuses to grow.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/gpu.h"

/* Whether what a cache takes now may have to stay until such a call. */
bool hy_gpu_keeps_memory(void);
/* The same, after a fresh look that takes some microseconds. For anything over a limit. */
bool hy_gpu_would_keep(int device);
/* Whether the next call that frees a window can be expected to close its mappings. */
bool hy_gpu_frees_on_request(void);

/* Whether a driver call that waits for the whole GPU may be made now, on this thread. */
bool hy_gpu_wait_is_safe(void);
/* Whether a copy that could do without the kernels may load them, which is such a call. */
bool hy_gpu_may_load_unasked(void);
/* Whether even work that would be slow without them must not. They are then loaded at the next safe time. */
bool hy_gpu_load_must_wait(int device);

/* Has the caches shrink, if that is safe now, and returns whether they did. If not, it keeps trying. */
bool hy_gpu_release_excess(void);
