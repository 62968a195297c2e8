/* transports/shm/cuda/warning.h: warns, once for the job, of each kind of thing that slows device data
 * down.
 * Threads: the caller holds the process lock. */
#pragma once

/* Sets hy_note_fallback and hy_note_lost_overlap. */
void hy_gpu_warnings_start(void);
