/* gpu/nccl.h: NCCL communicators. NCCL takes long to load, meet the other ranks, connect to a peer and
 * shut down, so those calls run on the work queue. Only GPU builds have this module.
 * Ownership: a communicator does one thing at a time, and borrows the arguments until the completion runs.
 * Threads:   the caller holds the process lock. No function waits, except hy_nccl_await_destruction. */
#pragma once
#include "runtime/datatype/op.h"

typedef struct hy_nccl hy_nccl;

/* What the ranks of one communicator meet by. */
typedef struct hy_nccl_id {
  uint64_t words[16];
} hy_nccl_id;

typedef enum hy_nccl_verb {
  HY_NCCL_SEND,
  HY_NCCL_RECEIVE,
  HY_NCCL_BROADCAST,
  HY_NCCL_ALLGATHER,
  HY_NCCL_REDUCE,
  HY_NCCL_ALLREDUCE,
  HY_NCCL_REDUCE_SCATTER,
} hy_nccl_verb;

typedef struct hy_nccl_call {
  hy_nccl_verb verb;
  int rank; /* the peer or the root */
  const char *from;
  char *to;
  int64_t bytes;    /* of one rank's block */
  hy_number number; /* these two are for reductions */
  hy_op_code op;
} hy_nccl_call;

bool hy_nccl_can_reduce(hy_op_code op, hy_number number);
/* Whether the process held NCCL before we loaded it. */
bool hy_nccl_used_by_application(void);

int hy_nccl_create(int device, hy_nccl **out);
/* Loads NCCL, and fills `id` unless that is NULL. */
int hy_nccl_load(hy_nccl *nccl, hy_nccl_id *id, hy_completion *done);
/* Meets the other ranks. If one of them fails, only hy_nccl_break ends it. */
int hy_nccl_join(hy_nccl *nccl, const hy_nccl_id *id, int rank, int size, hy_completion *done);
/* Launches the calls as one group, and completes when they have ended. A failure breaks the communicator.
 * A process has one run at a time. */
int hy_nccl_run(hy_nccl *nccl, const hy_nccl_call *calls, int count, hy_completion *done);
/* Makes the present join or run and all later ones fail, because another rank's did. */
void hy_nccl_break(hy_nccl *nccl);
bool hy_nccl_broken_by_peer(const hy_nccl *nccl);

/* Nothing may be pending. */
void hy_nccl_destroy(hy_nccl *nccl);
/* The communicators that exist, with those that are still shutting down. */
int hy_nccl_count(void);
/* Gives those a few seconds to end, so that the process does not exit under them. */
void hy_nccl_await_destruction(void);
