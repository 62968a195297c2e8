/* coll/device/vote.h: how the ranks agree on the way to run a collective that may have device buffers.
 * A rank knows only its own buffers. So if some provider suits a call by what all ranks know, they first add
 * up their ballots with one short allreduce. The providers are then asked in the order of a table, and if all
 * decline, the ordinary algorithms run. Only coll/device/ and coll/nccl/ call the providers, and a rank whose
 * data is all in host memory calls none unless another rank has device data.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/collective.h"

/* What a communicator's votes have found. Ranks learn it at different times, so votes take turns in the order
 * of their calls. Persistent requests start in any order, so each has a history of its own. */
typedef struct hy_vote_history {
  hy_link queue;    /* of the votes that are open or yet to be held */
  unsigned retired; /* a bit for each provider that will never serve */
  /* Programs with host buffers should not pay for votes. So after a few in vain, a kind of collective skips
   * them, for twice as many calls each time. */
  struct hy_vote_backoff {
    uint16_t in_vain, skips;
  } backoff[HY_COLL_KINDS];
  struct hy_domains *domains; /* see domains.c; NULL while they would add nothing to the nodes */
  uint64_t surveyed_devices;  /* this rank's GPUs when those were last worked out */
} hy_vote_history;

void hy_vote_history_init(hy_vote_history *history, const hy_comm *comm, const hy_team *team);
void hy_vote_history_deinit(hy_vote_history *history);

/* Sets the collective's `providers` and `always_votes`. */
void hy_vote_find_providers(hy_collective *collective);
/* Whether the call starts with a vote. Ask in the order of the calls; an answer of no counts as a skip. */
bool hy_vote_is_due(const hy_collective *collective);
/* Adds the vote as the last step. For a persistent request it may also wait for a first one. */
void hy_vote_plan(hy_collective *collective);
