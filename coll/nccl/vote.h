/* coll/nccl/vote.h: the steps by which a communicator's ranks agree. Ballots go up a tree and the result
 * comes down. A rank that never votes is left out by its neighbours, who refuse in its name. Threads: the
 * caller holds the engine lock. */
#pragma once
#include "coll/steps.h"

/* Why a rank is against. The last in this order wins. */
typedef enum hy_refusal {
  HY_REFUSAL_NONE,
  HY_REFUSAL_BUSY,
  HY_REFUSAL_MEMORY,
  HY_REFUSAL_LIMIT,
  HY_REFUSAL_STREAMS,
  HY_REFUSAL_MISMATCH,
  HY_REFUSAL_SHORT,
  HY_REFUSAL_OTHER_GPU,
  HY_REFUSAL_BUFFERS,
  HY_REFUSAL_FINAL, /* from here on, a communicator never votes again */
  HY_REFUSAL_SHARED_GPU = HY_REFUSAL_FINAL,
  HY_REFUSAL_APPLICATION,
  HY_REFUSAL_FAILED,
  HY_REFUSAL_ABSENT,
} hy_refusal;

typedef struct hy_ballot {
  int64_t refusal, bytes; /* the result has the largest of each */
  uint64_t sums[];
} hy_ballot;

/* Tells the job that this process votes. Ranks whose `rules` differ take each other for absent. */
int hy_vote_enrol(uint64_t rules);

/* Zeroed. It lasts as long as steps that are added now. */
hy_ballot *hy_ballot_create(hy_schedule *schedule, int sum_count);
/* The steps turn the filled ballot into the result. */
void hy_plan_vote(hy_schedule *schedule, const hy_team *team, hy_ballot *ballot, int sum_count);

/* A term for a sum, which comes to 0 if all ranks pass the same value. */
static inline uint64_t hy_vote_term(const hy_team *team, uint64_t value) {
  return hy_hash(value, team->rank) - hy_hash(value, (team->rank + 1) % team->size);
}
