/* coll/node/butterfly.h: barriers and short reductions on a board of many members.
 * If each member read every cell, its cache misses would grow with the node. Instead the tree of algorithms.h
 * is cut into rounds. In each, a member combines the values of up to 16 branches, and posts the result for
 * the next. Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/algorithms/algorithms.h"

enum {
  HY_BUTTERFLY_FEWEST_MEMBERS = 33, /* for fewer, a second round costs more than the cells that it saves */
  HY_BUTTERFLY_BYTES = 1024,        /* longer data is better split among the members */
  HY_BUTTERFLY_MOST_BRANCHES = 16,
};

/* What a member does in one round. */
typedef struct hy_butterfly_round {
  bool posts;
  int count;                                   /* of sources; 0 if it needs no result from this round */
  int pairs;                                   /* the first sources are the two ranks of that many leaves */
  int sources[2 * HY_BUTTERFLY_MOST_BRANCHES]; /* in the tree's order, the member itself among them */
} hy_butterfly_round;

int hy_butterfly_rounds(int size);
/* `root` may be HY_ALL. */
void hy_butterfly_plan_round(int size, int rank, int root, int round, hy_butterfly_round *out);

/* Adds the step. Without a reduction it is a barrier. */
void hy_node_butterfly(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root);
