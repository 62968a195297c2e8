/* coll/algorithms/levels.h: what the algorithms share for working through the parts of a divided team. One
 * member leads each part, and short blocks travel in bundles, packed in host memory.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/algorithms/algorithms.h"

/* The levels of a rooted call, in which the root leads its own part in place of the lowest rank. */
typedef struct hy_rooted_levels {
  const hy_team *part; /* this rank's */
  int leader;          /* a rank of `part` */
  hy_team leaders;
  int root; /* a rank of `leaders` */
} hy_rooted_levels;

hy_rooted_levels hy_rooted_levels_of(hy_schedule *schedule, const hy_team *team, int root);

static inline bool hy_is_leader(const hy_rooted_levels *rooted) {
  return rooted->part->rank == rooted->leader;
}

/* The member of a part that takes a block over from `holder`. In a team without levels, each is a part. */
static inline int hy_proxy_of(const hy_levels *levels, int holder, int part) {
  if (levels == NULL) return part;
  return levels->members[levels->starts[part] + levels->places[holder].rank % hy_levels_size(levels, part)];
}

/* Whether all parts have one size. */
static inline bool hy_parts_are_even(const hy_team *team) {
  return (int64_t)team->levels->widest * team->levels->leaders.size == team->size;
}

/* Blocks of `bytes` each, from the start of a bundle. */
static inline hy_buffers hy_bundle_blocks(const hy_buffer *bundle, int64_t bytes) {
  return (hy_buffers){hy_buffer_slice(bundle, 0, bytes), NULL};
}

/* A block for each part, in a bundle that has `bytes` for each member in the order of `levels->members`. */
hy_buffers hy_bundle_by_part(hy_schedule *schedule, const hy_team *team, const hy_buffer *bundle,
                             int64_t bytes);

/* Copies the blocks of `count` ranks into a bundle, or out of it. They are those of `order` from position
 * `first` on, wrapping round; NULL stands for the order of the ranks. */
typedef struct hy_bundling {
  const hy_buffers *blocks;
  const int *order;
  int first, count;
} hy_bundling;

void hy_plan_pack(hy_schedule *schedule, const hy_team *team, hy_bundling which, hy_buffer bundle);
void hy_plan_unpack(hy_schedule *schedule, const hy_team *team, hy_bundling which, hy_buffer bundle);

/* For parts of one size: a block for each member of a part, which is all the blocks of its rail. `whole` is
 * contiguous, and has a block for each rank in the order of `levels->members`. */
hy_buffers hy_blocks_by_rail(hy_schedule *schedule, const hy_team *team, const hy_buffer *whole);
