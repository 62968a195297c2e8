/* runtime/engine/peer.h: the processes that this one knows, itself included.
 * Ownership: peers live as long as the process.
 * Threads:   a peer changes only while the caller holds all locks. */
#pragma once
#include "runtime/engine/doorbell.h"

typedef struct hy_peer {
  const struct hy_transport *transport; /* that reaches it */
  hy_doorbell *doorbell;                /* NULL unless the peer is on this node */
  uint64_t job;                         /* hy_job.id of its job */
  int world_rank;                       /* in its own job */
  int index;      /* among all known peers; those of this job come first, by world rank */
  int node;       /* equal for peers that can share memory; simulated nodes count as nodes */
  int local_rank; /* its position on this node, or -1 */
} hy_peer;

/* A peer of another job has more. The table of a large job's own ranks has no room to spare. */
typedef struct hy_foreign_peer {
  hy_peer peer;
  int communicators; /* that hold it */
  bool disconnected; /* by MPI_Comm_disconnect, since it was last connected */
} hy_foreign_peer;

typedef struct hy_peer_table {
  hy_peer *world; /* indexed by world rank */
  hy_peer *self;
  hy_peer **local; /* indexed by local rank */
  int count;       /* of all known peers */
  int local_count;
  int node_count;   /* nodes of this job are numbered from 0 */
  bool has_foreign; /* some peer of another job is known */
} hy_peer_table;
extern hy_peer_table hy_peers;

/* Fills hy_peers from hy_job and the settings. */
int hy_peers_create(void);
/* Fills the peer of a zeroed hy_foreign_peer, except for its transport. `node` is the number that its own job
 * uses. Only the main worker reaches such a peer. */
void hy_peer_add(hy_peer *peer, uint64_t job, int world_rank, int node);
/* In any job. NULL if it is unknown. */
hy_peer *hy_peer_find(uint64_t job, int world_rank);

static inline bool hy_peer_is_local(const hy_peer *peer) { return peer->local_rank >= 0; }

/* NULL for a peer of this job. */
static inline hy_foreign_peer *hy_peer_foreign(hy_peer *peer) {
  return peer->job != hy_peers.self->job ? (hy_foreign_peer *)peer : NULL;
}
