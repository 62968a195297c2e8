/* coll/state.h: all that collectives on host memory change outside their own communicator.
 * Threads: each worker has one, and the caller holds its lock. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/base/memory/pool.h"
#include "runtime/engine/progress.h"
#include "runtime/object/kinds/comm.h"

enum {
  HY_RECENT_BITS = 5,
  HY_TILE_BYTES = 2048, /* a board reduces this much at a time, so that partial results stay in the cache */
  HY_TILES = 24,        /* two for each level of the reduction's tree */
};

typedef struct hy_coll_state {
  hy_pool schedules;
  hy_poller poller;
  hy_link polled; /* the schedules that have a step to repeat */
  hy_link marker; /* ends one pass over them */
  bool polling;
  struct hy_collective *recent[1 << HY_RECENT_BITS]; /* see coll/calls/recent.h */
  HY_CACHE_ALIGNED char tiles[HY_TILES * HY_TILE_BYTES];
} hy_coll_state;

HY_COLD hy_coll_state *hy_coll_state_create(hy_worker *worker);

static inline hy_coll_state *hy_coll_state_of(const hy_comm *comm) {
  void *state = comm->scope.worker->parts[HY_PART_COLLECTIVES];
  return HY_LIKELY(state != NULL) ? (hy_coll_state *)state : hy_coll_state_create(comm->scope.worker);
}
