/* coll/collective.h: one collective call with its arguments checked and copied, and the planning of its
 * steps. Ownership: it is a schedule, and holds the datatypes, the op and the communicator. Threads:   the
 * caller holds the engine lock. */
#pragma once
#include "coll/algorithms/algorithms.h"
#include "coll/call.h"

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
  int listed_sends, listed_receives; /* the length of the user's arrays that were read */
  struct hy_origin *origin;          /* for coll/recent.h */
  bool blocking;                     /* the caller waits for it */
  bool expects_gpus;                 /* all ranks know that some earlier call had device buffers */
  const hy_team *team;               /* the communicator's own group */
  const hy_team *remote;             /* NULL for an intra-communicator */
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

/* Other ways to run a collective, which are asked in this order before the ordinary algorithms. One that
 * returns false has added no steps. One that must ask the other ranks adds those steps and a hy_step_call,
 * and from there either does the work or calls hy_collective_plan with the next position.
 * The first is asked in the order of the calls, persistent ones aside.
 * All ranks must answer alike, so only facts that they have agreed on may decide. */
typedef bool hy_offload(hy_collective *collective);
enum { HY_OFFLOAD_NCCL, HY_OFFLOADS };
extern hy_offload *hy_offloads[HY_OFFLOADS];

void hy_collective_plan(hy_collective *collective, int first_offload);

/* The ordinary algorithms that are no team's. A reduction is passed as it has been staged. */
void hy_plan_between_groups(hy_collective *collective);
void hy_plan_reduce_between_groups(hy_collective *collective, const hy_reduction *reduction);
void hy_plan_among_neighbors(hy_collective *collective);
