/* coll/stream/watch.h: finds the waits of streams and kernels for the report on a hang, since no thread of
 * the program is inside MPI for them. The progress thread looks a few times a second. Ownership: the caller
 * provides the watch, and keeps it and its request until it is removed. Threads:   the caller holds the
 * process lock. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/p2p/request.h"

typedef struct hy_watch {
  /* Returns the request that the GPU waits for, or NULL. `*state` stays the same for as long as one wait
   * lasts. */
  hy_request *(*look)(struct hy_watch *self, uint64_t *state);
  const char *call; /* to name in the report */

  /* The rest belongs to watch.c. */
  hy_link link;
  uint64_t state;
  int64_t since_ns; /* or 0 */
} hy_watch;

void hy_watch_add(hy_watch *watch);
/* It may be repeated, and takes a zeroed watch. */
void hy_watch_remove(hy_watch *watch);
