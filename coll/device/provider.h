/* coll/device/provider.h: the ways to run a collective on device memory, as coll/device/vote.h asks them.
 * Threads: the caller holds the process lock, except that `suits` runs under the lock of the communicator's
 * worker. */
#pragma once
#include "coll/device/vote.h"

/* Why a rank is against NCCL. The last in this order is the one reported. */
typedef enum hy_nccl_refusal {
  HY_REFUSAL_NONE,
  HY_REFUSAL_BUSY,
  HY_REFUSAL_MEMORY,
  HY_REFUSAL_LIMIT,
  HY_REFUSAL_STREAMS,
  HY_REFUSAL_MISMATCH,
  HY_REFUSAL_SHORT,
  HY_REFUSAL_OTHER_GPU,
  HY_REFUSAL_BUFFERS,
  HY_REFUSAL_FINAL, /* those from here on hold for the communicator's life */
  HY_REFUSAL_SHARED_GPU = HY_REFUSAL_FINAL,
  HY_REFUSAL_APPLICATION,
  HY_REFUSAL_FAILED,
  HY_REFUSAL_UNAVAILABLE,
  HY_REFUSALS
} hy_nccl_refusal;

/* Each field is 0 or 1 on a rank, or a term from hy_vote_term. The vote turns it into the sum over all. */
typedef struct hy_ballot {
  uint64_t has_driver;
  uint64_t on_host;    /* it has data, and none of it in device memory */
  uint64_t on_device;  /* some of its data is in device memory */
  uint64_t on_one_gpu; /* and that on a single GPU */
  uint64_t gpu;        /* a term for that GPU */
  uint64_t new_gpu;    /* it uses another GPU than when the NVLink domains were worked out */
  struct {
    uint64_t long_enough, arguments, clique;
    uint64_t refusals[HY_REFUSALS];
  } nccl;
} hy_ballot;

/* A term whose sum over the ranks is 0 if all pass the same value. */
static inline uint64_t hy_vote_term(const hy_team *team, uint64_t value) {
  return hy_hash(value, team->rank) - hy_hash(value, (team->rank + 1) % team->size);
}

/* One collective's vote. It lies in the collective's schedule. */
typedef struct hy_vote {
  hy_collective *collective;
  hy_schedule *schedule; /* that takes the steps: the collective's, except in a rehearsal */
  bool rehearsal;        /* a persistent request is being made, and no data may move */
  hy_vote_history *history;
  hy_ballot ballot;
  struct hy_nccl_attempt *nccl;

  /* The rest belongs to vote.c. */
  hy_link link;
  bool on_host;     /* as in the ballot */
  bool deferred;    /* whether it is skipped is decided at its turn */
  bool busy;        /* a provider has declined for that reason */
  unsigned unasked; /* a bit for each provider */
  int asked;        /* the provider that has the collective now */
} hy_vote;

typedef enum hy_suitability {
  HY_UNSUITED,
  HY_SUITED,
  HY_SUITED_ALWAYS, /* such a call never skips its vote */
} hy_suitability;

typedef struct hy_provider {
  /* It may use only what all ranks know, and touches no GPU. */
  hy_suitability (*suits)(const hy_collective *collective);
  /* Adds the last steps, given the summed ballot. At once or from one of them, all ranks then call
   * hy_vote_accept, or all call hy_vote_decline. */
  void (*plan)(hy_vote *vote);

  /* These are optional, and a rank that is `on_host` skips them. `prepare` runs once in the application's
   * call, and `cast` fills the provider's part of each ballot. `withdraw` undoes that if `plan` is not
   * called. */
  void (*prepare)(hy_vote *vote);
  void (*cast)(hy_vote *vote);
  void (*withdraw)(hy_vote *vote);
  bool rehearses; /* it also takes part in a vote when a persistent request is made */
} hy_provider;

extern const hy_provider hy_nccl_provider, hy_shared_gpu_provider, hy_domains_provider,
    hy_short_fused_provider, hy_fused_provider;

typedef enum hy_decline {
  HY_DECLINE_BUSY, /* the same call might be served another time */
  HY_DECLINE_CALL,
  HY_DECLINE_ALWAYS, /* on this communicator */
} hy_decline;

/* Lets the communicator's next vote begin. */
void hy_vote_accept(hy_vote *vote);
/* Passes the collective to the next provider, which adds its steps. The buffers must be unchanged. */
void hy_vote_decline(hy_vote *vote, hy_decline scope);

/* Whether the call runs on a board alone. A vote then costs well under a microsecond. */
static inline bool hy_collective_on_board(const hy_collective *collective) {
  return collective->board != NULL && collective->team->on_node;
}

void hy_domains_release(void *domains);
