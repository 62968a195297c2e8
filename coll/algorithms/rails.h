/* coll/algorithms/rails.h: long collectives on a divided team that use every member's network card. The data
 * is cut into chunks, and each chunk into a slice for each rail. A chunk passes three stages: one inside the
 * parts, one on each rail with its slice, and another inside the parts. While one chunk crosses the network,
 * the next goes through its first stage and the one before through its last.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/algorithms/algorithms.h"

/* A slice has a multiple of this many elements, which keeps it aligned for any load of a CPU or a GPU. */
static inline int64_t hy_slice_unit(const hy_type *type) { return hy_max(64 / type->size, 1); }

/* Another way to do the stages inside the parts. Each adds the steps for this member's slice alone, given in
 * bytes: `reduce` combines the part's inputs into this member's result, and `share` copies that into the
 * other members' results. */
typedef struct hy_slice_steps {
  void (*reduce)(struct hy_slice_steps *self, int64_t start, int64_t bytes);
  void (*share)(struct hy_slice_steps *self, int64_t start, int64_t bytes);
} hy_slice_steps;

/* `root` is HY_ALL for an allreduce, and only then may `slices` be given. */
void hy_plan_reduction_on_rails(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                int root, int chunks, hy_slice_steps *slices);
/* `data` is contiguous bytes. */
void hy_plan_bcast_on_rails(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root, int chunks);
