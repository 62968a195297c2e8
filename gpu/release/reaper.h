/* gpu/release/reaper.h: makes the calls that give memory and mappings back to the driver. They wait for the
 * whole GPU, whose work may be waiting for a rank that needs our progress, so they run on a thread.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/gpu.h"

/* These two only queue. */
void hy_reaper_free(int device, void *address);
void hy_reaper_close(int device, void *address);

/* Whether it would start at once. It does not start on a helper thread, during a
 * hold, or while a default stream is busy. */
bool hy_reaper_ready(void);

/* Starts on the queue if it can, and with `insist` even beside a busy default stream. It waits for a moment,
 * so that the application queues nothing ahead of it, and returns whether all is done. */
bool hy_reaper_run(bool insist);
/* Works off the queue on this thread, after hy_reaper_ready. For GPUs that are known to be idle. */
void hy_reaper_run_here(void);
