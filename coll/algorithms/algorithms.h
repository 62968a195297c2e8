/* coll/algorithms/algorithms.h: the collective algorithms. Each adds this rank's steps to a schedule, and
 * leaves the fences before and after them to its caller. Ranks are the team's.
 * Every choice between algorithms rests on what all ranks know: the team, the op, and sizes in bytes. A
 * rank's datatypes and memory kinds change only its local steps.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/choice.h"
#include "coll/steps.h"

enum { HY_ALL = -1 };
static inline bool hy_includes(int who, int rank) { return who == HY_ALL || who == rank; }

static inline int64_t hy_buffers_bytes(const hy_buffers *parts, int count) {
  if (parts->list == NULL) return parts->first.bytes * count;
  int64_t total = 0;
  for (int i = 0; i < count; i++) total += parts->list[i].bytes;
  return total;
}

/* Blocks that go straight from their senders to their receivers. */
typedef struct hy_exchange {
  int senders, receivers; /* one rank, or HY_ALL */
  bool personalized;      /* `out` has a block for each receiver, instead of one for all */
  hy_buffers out, in;     /* `in` has a block for each sender */
  bool keeps_own;         /* this rank also copies its block for itself */
} hy_exchange;

static inline hy_buffer hy_exchange_block_for(const hy_exchange *exchange, int to) {
  return hy_buffers_at(&exchange->out, exchange->personalized ? to : 0);
}

static inline hy_buffer hy_exchange_block_from(const hy_exchange *exchange, int from) {
  return hy_buffers_at(&exchange->in, exchange->senders == HY_ALL ? from : 0);
}

/* With messages, an alltoall makes a ring for each pair of a node's ranks. More than these use a board. */
enum { HY_FEW_RANKS = 8 };

void hy_plan_exchange(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange);
/* Replaces each uint64_t in `bytes` of host memory by its sum over all ranks, after a fence. */
void hy_plan_totals(hy_schedule *schedule, const hy_team *team, void *words, int64_t bytes);

void hy_plan_barrier(hy_schedule *schedule, const hy_team *team);
void hy_plan_bcast(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root);

/* `all` counts at the root only. `equal` promises that all blocks have one size. */
void hy_plan_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                    int root, bool equal);
void hy_plan_scatter(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                     int root, bool equal);
/* The same for a user's call with equal blocks, whose receive count may be larger than what is sent. */
void hy_plan_lenient_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                            int root);
void hy_plan_lenient_scatter(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                             int root);
void hy_plan_allgather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all);
/* The same where each block of a list starts at the end of the one before, and all have one datatype. */
void hy_plan_allgather_adjacent(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                const hy_buffers *all);
void hy_plan_alltoall(hy_schedule *schedule, const hy_team *team, const hy_buffers *out,
                      const hy_buffers *in);
void hy_plan_alltoall_in_place(hy_schedule *schedule, const hy_team *team, const hy_buffers *blocks);

typedef struct hy_reduction {
  const hy_op *op;
  hy_buffer in, out;     /* they may be the same data; `out` is empty where there is no result */
  const int64_t *bounds; /* for a reduce-scatter: rank i gets bytes bounds[i] to bounds[i + 1]; else NULL */
} hy_reduction;

/* Reduce, allreduce and reduce-scatter all combine along this tree, with lower ranks on the left, whether by
 * messages or on a board. So a floating-point result depends only on the inputs and the ranks' nodes. It is a
 * full binary tree whose first leaves are pairs of ranks. */
typedef struct hy_tree {
  int leaves, pairs;
} hy_tree;

static inline hy_tree hy_tree_of(int size) {
  int leaves = 1 << (31 - __builtin_clz((unsigned)size));
  hy_tree tree = {leaves, size - leaves};
  return tree;
}

/* The first rank of a leaf. */
static inline int hy_tree_rank(hy_tree tree, int leaf) { return leaf + (int)hy_min(leaf, tree.pairs); }
static inline int hy_tree_leaf(hy_tree tree, int rank) {
  return rank - (int)hy_min((rank + 1) / 2, tree.pairs);
}

/* With HY_ALL for the root, it is an allreduce. */
void hy_plan_reduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root);
void hy_plan_reduce_scatter(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction);
void hy_plan_scan(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, bool inclusive);
/* Scatters `whole`, which rank 0 holds, by the reduction's bounds. */
void hy_plan_scatter_result(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                            hy_buffer whole);

/* Where a reduction's partial results belong. */
static inline hy_memory hy_reduction_memory(const hy_reduction *reduction) {
  return hy_memory_on_device(reduction->out.memory) ? reduction->out.memory : reduction->in.memory;
}

/* Returns a reduction of the same data as elements of `type`, or as contiguous bytes for hy_type_byte, and in
 * host memory if `on_host`. That is `reduction` itself if it will do, or else `staged`, with copies. */
const hy_reduction *hy_reduction_stage(hy_schedule *schedule, const hy_reduction *reduction, hy_type *type,
                                       bool on_host, hy_reduction *staged);

/* Copies the result back. */
static inline void hy_reduction_unstage(hy_schedule *schedule, const hy_reduction *reduction,
                                        const hy_reduction *staged) {
  if (HY_LIKELY(staged == reduction)) return;
  hy_schedule_fence(schedule);
  hy_step_copy(schedule, reduction->out, staged->out);
}
