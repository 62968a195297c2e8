/* coll/algorithms/levels.h: what the algorithms share for working through the parts of a divided team. One
 * member speaks for each part, and short blocks travel in bundles, packed in host memory.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "coll/algorithms/algorithms.h"

/* The speakers of a rooted call: the root for its own part, and the leader for each other. */
typedef struct hy_summit {
  const hy_team *part; /* this rank's */
  int speaker;         /* a rank of `part` */
  hy_team speakers;
  int root; /* a rank of `speakers` */
} hy_summit;

hy_summit hy_summit_of(hy_schedule *schedule, const hy_team *team, int root);

static inline bool hy_summit_attends(const hy_summit *summit) {
  return summit->part->rank == summit->speaker;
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
