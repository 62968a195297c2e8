/* coll/node/node.h: the steps that run on a board. Each team passed here has one, and two or more members.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/algorithms/algorithms.h"
#include "coll/comm/topology/shape.h"
#include "coll/node/board.h"

void hy_node_barrier(hy_schedule *schedule, const hy_team *team);

/* A sender passes its blocks through the board, or says there that a message brings them. So ranks need not
 * agree on memory kinds, or even on sizes. */
void hy_node_exchange(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange);

/* The same between neighbours, whose blocks are in the order of the shape. The team is the whole
 * communicator. */
void hy_node_neighbors(hy_schedule *schedule, const hy_team *team, const hy_shape *shape,
                       const hy_exchange *blocks);

static inline bool hy_reduces_on_board(const hy_schedule *schedule, const hy_team *team,
                                       const hy_reduction *reduction) {
  return hy_board_of(schedule, team) != NULL && reduction->op->code != HY_OP_USER;
}

/* Reductions of host memory under a predefined op. They combine in the same order as the messages would.
 * With `bounds` in the reduction, each rank gets its own piece; else `root` gets all, or HY_ALL do. */
void hy_node_reduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root);
/* Combines ranks 0 to inputs - 1, from the left. */
void hy_node_scan(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int inputs);
