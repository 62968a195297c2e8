/* runtime/engine/events.h: rings this process's doorbell when a descriptor becomes readable. A thread cannot
 * wait for a futex and a descriptor together, so the wait for the descriptors runs on the work queue.
 * Threads: any. */
#pragma once
#include <stdbool.h>

/* Asks for one ring, for a poller's `arm`. Returns false if that cannot be arranged. */
bool hy_events_watch(int fd);
/* Ends the wait, so that no thread of ours is busy when the process exits. The caller is inside a call. */
void hy_events_stop(void);
