/* coll/collective.h: one collective call with its arguments checked and copied, and the planning of its
 * steps. Ownership: it is a schedule, and holds the datatypes, the op and the communicator. Threads:   the
 * caller holds the engine lock. */
#pragma once
#include "coll/algorithms/algorithms.h"
#include "coll/calls/call.h"

/* The fields of a hy_coll_side that a call has, besides the address. */
typedef enum hy_side_form {
  HY_SIDE_NONE, /* not even that */
  HY_SIDE_ADDRESS,
  HY_SIDE_ONE,     /* a count and a datatype */
  HY_SIDE_EACH,    /* the same, for each peer */
  HY_SIDE_COUNTS,  /* counts and a datatype */
  HY_SIDE_VARYING, /* and displacements */
  HY_SIDE_TYPED,   /* counts, displacements and datatypes */
} hy_side_form;

/* In a rooted call, a side with a block for each peer is the root's. */
typedef struct hy_coll_rule {
  uint8_t send, receive;
  bool rooted;
} hy_coll_rule;
extern const hy_coll_rule hy_coll_rules[HY_COLL_KINDS];

typedef struct hy_collective {
  hy_schedule schedule;
  hy_coll_kind kind;
  int root;
  bool in_place;
  int64_t common_bytes;   /* of a block or a reduction, where all ranks must agree on that; else -1 */
  int64_t sizes;          /* for the report on a hang: see coll/calls/sizes.h */
  int64_t profiled_bytes; /* 0 unless it has been inspected */
  int listed_sends, listed_receives; /* the length of the user's arrays that were read */
  struct hy_origin *origin;          /* for coll/calls/recent.h */
  bool blocking;                     /* the caller waits for it */
  bool offloaded;                    /* its steps are the offload's */
  bool expects_gpus;                 /* all ranks know that some earlier call had device buffers */
  uint64_t premises;                 /* stands for all that the ranks have learnt of their GPUs */
  const hy_team *team;               /* the communicator's own group */
  const hy_team *remote;             /* NULL for an intra-communicator */
  const hy_team *domains;            /* the team for device data, if it is another: see coll/domains.h */
  struct hy_board *board;
  /* MPI_IN_PLACE is resolved, so a side may be a part of the other. A side that this rank does not use is
   * empty, and a single buffer is `first`. Every buffer is marked as ordered: the schedule waits for that. */
  union {
    struct {
      hy_parts send, receive; /* a broadcast has only `receive` */
    };
    hy_reduction reduction;
  };
} hy_collective;

static inline bool hy_coll_reduces(hy_coll_kind kind) {
  return kind >= HY_COLL_REDUCE && kind <= HY_COLL_EXSCAN;
}
static inline bool hy_coll_among_neighbors(hy_coll_kind kind) { return kind >= HY_COLL_NEIGHBOR_ALLGATHER; }

/* Checks the call, and fills the kind, the root and the buffers. */
int hy_collective_describe(hy_collective *collective, const hy_coll_call *call);

/* Another way to run a collective, which is asked before the ordinary algorithms, in the order of the calls
 * unless they are persistent. All ranks must answer alike, so only facts that they have agreed on may decide.
 */
typedef struct hy_offload {
  /* A refusal counts as the call's turn; an acceptance changes nothing. */
  bool (*accepts)(const hy_collective *collective);
  /* Adds steps that ask the other ranks, and then do the work or call hy_collective_plan_ordinary. */
  void (*plan)(hy_collective *collective);
} hy_offload;
extern const hy_offload *hy_collective_offload; /* NULL if there is none */

bool hy_collective_offloads(const hy_collective *collective);
void hy_collective_plan(hy_collective *collective);
void hy_collective_plan_ordinary(hy_collective *collective);

/* The ordinary algorithms that are no team's. A reduction is passed as it has been staged. */
void hy_plan_between_groups(hy_collective *collective);
void hy_plan_reduce_between_groups(hy_collective *collective, const hy_reduction *reduction);
void hy_plan_among_neighbors(hy_collective *collective);
