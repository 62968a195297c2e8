/* coll/comm/identity.h: names for processes and contexts that mean the same in every process.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/comm.h"

typedef struct hy_identity {
  uint64_t job;
  int64_t world_rank;
} hy_identity;

static inline hy_identity hy_identity_of(const hy_peer *peer) {
  hy_identity identity = {peer->job, peer->world_rank};
  return identity;
}

static inline uint64_t hy_hash_peer(uint64_t seed, const hy_peer *peer) {
  return hy_hash(hy_hash(seed, peer->job), (uint64_t)peer->world_rank);
}

static inline bool hy_peer_precedes(const hy_peer *a, const hy_peer *b) {
  return a->job != b->job ? a->job < b->job : a->world_rank < b->world_rank;
}

uint64_t hy_hash_text(uint64_t seed, const char *text);
/* A context that no other call, in any process, returns. */
uint64_t hy_context_invent(void);
/* Fails for a process of a job that this one is not connected to. */
int hy_group_from_identities(hy_session *session, int size, const hy_identity *identities, hy_group **out);
