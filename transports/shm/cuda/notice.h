/* transports/shm/cuda/notice.h: says once for the job that the set-up forces device data through the host.
 * Threads: the caller holds the engine lock. */
#pragma once

/* Sets hy_note_fallback. */
void hy_fallback_notice_start(void);
