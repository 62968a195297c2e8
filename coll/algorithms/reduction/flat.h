/* coll/algorithms/reduction/flat.h: reductions by messages that take no account of a team's parts. All
 * combine along the tree of algorithms.h. The team has two or more members, and the radix is 2, 4 or 8, or
 * for halving HY_IN_STRETCHES. Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/algorithms/algorithms.h"

void hy_plan_reduce_up_tree(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                            int root, int radix);
/* `root` may be HY_ALL. */
void hy_plan_reduce_by_halving(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                               int root, int radix);
void hy_plan_allreduce_by_doubling(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                   int radix);
void hy_plan_reduce_scatter_by_halving(hy_schedule *schedule, const hy_team *team,
                                       const hy_reduction *reduction, int radix);
/* No round may have more than HY_MOST_OPERANDS operands. */
void hy_plan_reduce_scatter_directly(hy_schedule *schedule, const hy_team *team,
                                     const hy_reduction *reduction, int rounds);

/* Room for partial results. */
static inline hy_buffer hy_reduction_scratch(hy_schedule *schedule, const hy_reduction *reduction,
                                             int64_t count) {
  return hy_scratch(schedule, hy_reduction_memory(reduction), count, reduction->in.type);
}
