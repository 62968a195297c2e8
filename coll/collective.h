/* coll/collective.h: one collective call with its arguments checked and copied, and the planning of its
 * steps. Ownership: it is a schedule, and holds the datatypes, the op and the communicator. Threads:   the
 * caller holds the lock of the communicator's worker. */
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
  bool persistent;
  bool may_wait;                    /* for other ranks, while a persistent request is made */
  bool votes;                       /* its first step is a vote: see coll/device/vote.h */
  unsigned providers, always_votes; /* a bit for each that suits it, and for each that allows no skip */
  struct hy_vote_history *history;
  const hy_team *team;   /* the communicator's own group */
  const hy_team *remote; /* NULL for an intra-communicator */
  struct hy_board *board;
  /* MPI_IN_PLACE is resolved, so a side may be a part of the other. A side that this rank does not use is
   * empty, and a single buffer is `first`. Every buffer is marked as ordered: the schedule waits for that. */
  union {
    struct {
      hy_buffers send, receive; /* a broadcast has only `receive` */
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

/* Where all blocks have one size, all ranks know when that is 0. */
static inline bool hy_collective_is_empty(const hy_collective *self) {
  if (hy_coll_reduces(self->kind)) return self->reduction.in.bytes == 0 && self->reduction.out.bytes == 0;
  return self->schedule.exact && self->kind != HY_COLL_BARRIER && self->send.first.bytes == 0 &&
         self->receive.first.bytes == 0;
}

/* Shorter device data is reduced on the host: two copies cost less than a kernel in every round. */
enum { HY_HOST_REDUCTION_BYTES = 16 * 1024 };

/* Whether it is a reduction whose device data, if it has any, is best reduced where it lies. */
static inline bool hy_collective_reduces_on_gpus(const hy_collective *self) {
  return hy_coll_reduces(self->kind) && self->reduction.in.bytes > HY_HOST_REDUCTION_BYTES &&
         self->reduction.op->code != HY_OP_USER;
}

void hy_collective_plan(hy_collective *collective);
/* Adds the steps of the algorithms that take any memory. Without a board, they use messages alone. */
void hy_collective_plan_ordinary(hy_collective *collective, struct hy_board *board);

/* The ordinary algorithms that are no team's. A reduction is passed as it has been staged. */
void hy_plan_between_groups(hy_collective *collective);
void hy_plan_reduce_between_groups(hy_collective *collective, const hy_reduction *reduction);
void hy_plan_among_neighbors(hy_collective *collective);
