/* transports/shm/cuda/warning.h: warns once for the job that the set-up forces device data through the host.
 * Threads: the caller holds the engine lock. */
#pragma once

/* Sets hy_note_fallback. */
void hy_gpu_warnings_start(void);
