/* bench/model/model.h: the parts of halyard-model, which builds each rank's schedule with the library's own
 * algorithms, and plays the schedules on the cost model of coll/choice.h. */
#pragma once
#include "coll/algorithms/algorithms.h"

typedef struct machine {
  const hy_machine_costs *costs;
  int nodes, node_size;
} machine;

static inline int rank_count(const machine *m) { return m->nodes * m->node_size; }

typedef enum action { SEND, RECEIVE, COPY, COMBINE, START_BRANCH, AWAIT_BRANCH } action;

typedef struct step {
  action action;
  bool fenced;
  int list, next; /* the list that it is in, and the next step of that or -1 */
  int peer;       /* a rank, or the list of a branch */
  int card_sharers;
  int64_t bytes;
} step;

/* A rank's schedule, or a branch of it. */
typedef struct step_list {
  int rank, first, last;
  bool is_branch;
} step_list;

typedef struct recording {
  step *steps;
  step_list *lists;
  int step_count, list_count;
} recording;

/* record.c takes the place of coll/steps.c. Steps that are added to the schedule go to `recorded`. */
extern recording recorded;
void forget_steps(void);
hy_schedule *begin_schedule(int rank, bool on_gpus);

/* Whose schedules are recorded. The other ranks are taken to be ready whenever their partners are. */
typedef enum sample {
  ALL_RANKS,
  FIRST_NODE,
  FIRST_RAIL, /* the first and last nodes, and the first rank of each other */
} sample;

static inline bool whole_node_is_sampled(const machine *m, sample s, int node) {
  return s == ALL_RANKS || node == 0 || (s == FIRST_RAIL && node == m->nodes - 1);
}

static inline bool is_sampled(const machine *m, sample s, int rank) {
  return whole_node_is_sampled(m, s, rank / m->node_size) || (s == FIRST_RAIL && rank % m->node_size == 0);
}

/* The microseconds until the last recorded rank has ended. It ends the program if the messages do not pair
 * up, or if the ranks deadlock. */
double play(const machine *m, sample s);

/* The least time of the published algorithms. `bytes` is as for hy_algorithm_for. */
double published_time(const machine *m, hy_coll_kind kind, double bytes);

void *allocate(size_t bytes);
__attribute__((noreturn)) HY_PRINTF(1) void fail(const char *format, ...);
