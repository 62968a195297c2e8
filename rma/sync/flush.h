/* rma/sync/flush.h: waits for accesses to finish.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/window/window.h"

typedef enum hy_flush_depth {
  HY_FLUSH_LOCAL,  /* the origin's buffers are free */
  HY_FLUSH_DIRECT, /* and all has reached the target, but for requests, which later records cannot overtake */
  HY_FLUSH_REMOTE, /* and those have been served */
} hy_flush_depth;

/* Both cover the accesses that were issued before the call. */
void hy_flush_channel(struct hy_channel *channel, hy_flush_depth depth);
void hy_flush_window(hy_win *win, hy_flush_depth depth);

/* Ends a synchronisation call: orders this thread's loads and stores, keeps a loop of such calls from
 * starving other work, and returns the error that an earlier access left behind. */
int hy_win_end_sync(hy_win *win);
