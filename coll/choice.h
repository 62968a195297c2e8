/* coll/choice.h: chooses each collective's algorithm, as the one that a cost model expects to end
 * first. The choice rests only on facts that all members of the team know. bench/model plays the schedules
 * that result on the same model. Threads: any. */
#pragma once
#include "coll/calls/call.h"
#include "coll/schedule.h"
#include "coll/team.h"

/* In microseconds. A message holds the links at both ends for `gap + bytes * per_byte`, and arrives `latency`
 * after it has left. A link carries both directions at once. */
typedef struct hy_link_costs {
  double latency, gap, per_byte;
} hy_link_costs;

typedef struct hy_machine_costs {
  hy_link_costs node;    /* each rank has such a link; a local copy takes its time for each byte too */
  hy_link_costs network; /* a card, of which a node has up to HY_MODEL_CARDS */
  double combine_start, combine_per_byte;
} hy_machine_costs;

extern const hy_machine_costs hy_host_costs, hy_device_costs;

/* In the order of HALYARD_COLLECTIVE_ALGORITHM. */
typedef enum hy_algorithm {
  HY_DIRECT, /* each block goes straight to its receiver; for a reduce-scatter the parameter is the rounds */
  HY_TREE,   /* to or from a root; the parameter is the radix */
  HY_PIPELINE, /* the parameter is the number of pieces */
  HY_DOUBLING, /* recursive doubling, dissemination, or Bruck's; the parameter is the radix */
  HY_HALVING,  /* recursive halving; the parameter is the radix, or HY_IN_STRETCHES */
  HY_LEADERS,  /* one member of each part works between the parts */
  HY_RAILS,    /* all do; the parameter is the number of chunks or batches */
  HY_BUNDLED,  /* the blocks of each rail are collected along it, and move inside a part as one message */
} hy_algorithm;

/* One round of a reduction combines at most this many operands: a pair of ranks for each branch. */
enum { HY_MOST_REDUCTION_RADIX = 8, HY_MOST_OPERANDS = 2 * HY_MOST_REDUCTION_RADIX };

/* How many branches of the tree meet in the last of several rounds of a direct reduce-scatter. The rounds
 * share the tree's levels evenly, and the first also takes in its pairs. */
static inline int hy_top_branches(int size, int rounds) {
  int levels = 31 - __builtin_clz((unsigned)size);
  return 1 << (levels + rounds - 1) / rounds;
}

/* Halving with a radix of 2, in which the ranks of a pair work on a half of the data each. */
enum { HY_IN_STRETCHES = 1 };

#define HY_ONLY(algorithm) (1U << (algorithm))
#define HY_ANY_ALGORITHM (~0U)

typedef struct hy_choice {
  hy_algorithm algorithm;
  int parameter;
  double time;
} hy_choice;

/* `bytes` is a reduction's input, a broadcast's data, or else one block. `allowed` has a bit for each
 * algorithm that the arguments permit. A scatter counts as a gather, and both scans as an inclusive one. An
 * allgather of varying blocks passes their mean. */
hy_choice hy_algorithm_for(hy_coll_kind kind, const hy_team *team, bool on_gpus, int64_t bytes,
                           unsigned allowed);
