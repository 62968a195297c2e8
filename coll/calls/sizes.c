#include "coll/calls/sizes.h"

#include "coll/comm/topology/shape.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/peer.h"

/* mpirun compares the ranks of one job. */
static uint64_t weigh(const hy_peer *from, const hy_peer *to, uint64_t detail) {
  return from->job == to->job ? hy_stall_weight(from->world_rank, to->world_rank, detail) : 0;
}

/* The peers that one side of a call has blocks for. Without `ranks`, they are the first `count`. */
static hy_neighbors peers_of(const hy_collective *call, bool sending) {
  const hy_comm *comm = call->schedule.comm;
  hy_coll_rule rule = hy_coll_rules[call->kind];
  if (hy_coll_among_neighbors(call->kind))
    return sending ? hy_shape_of(comm)->destinations : hy_shape_of(comm)->sources;
  if (rule.rooted && (sending ? rule.send : rule.receive) == HY_SIDE_ONE)
    return (hy_neighbors){.count = call->root >= 0, .ranks = &call->root};
  return (hy_neighbors){.count = comm->peer_count};
}

/* Only whether a block is empty counts, because a receiver accepts one that is short. */
static uint64_t weigh_blocks(const hy_collective *call, bool sending) {
  const hy_buffers *blocks = sending ? &call->send : &call->receive;
  hy_neighbors peers = peers_of(call, sending);
  uint64_t sum = 0;
  for (int i = 0; i < peers.count; i++) {
    int rank = peers.ranks != NULL ? peers.ranks[i] : i;
    if (rank == MPI_PROC_NULL || (blocks->list != NULL ? blocks->list[i] : blocks->first).bytes == 0)
      continue;
    const hy_peer *peer = call->schedule.comm->peers[rank];
    /* Outside a neighbourhood, a rank's own block is copied, and nothing waits for it. */
    if (peer == hy_peers.self && !hy_coll_among_neighbors(call->kind)) continue;
    sum += sending ? weigh(hy_peers.self, peer, 0) : weigh(peer, hy_peers.self, 0);
  }
  return sum;
}

/* As if each rank sent the value to the next, so that the weights cancel if all have the same. */
static uint64_t weigh_agreement(const hy_comm *comm, uint64_t value) {
  hy_peer *const *peers = comm->group->peers;
  return weigh(hy_peers.self, peers[(comm->rank + 1) % comm->size], ~value) -
         weigh(peers[(comm->rank + comm->size - 1) % comm->size], hy_peers.self, ~value);
}

static int64_t summarize_reduction(const hy_collective *call) {
  const hy_comm *comm = call->schedule.comm;
  if (call->remote != NULL) return hy_max(call->reduction.in.bytes, call->reduction.out.bytes);
  uint64_t digest = 0;
  for (int i = 1; i <= comm->size; i++) digest = hy_hash(digest, call->reduction.bounds[i]);
  return hy_stall_balance(weigh_agreement(comm, digest));
}

int64_t hy_coll_summarize_sizes(const hy_collective *call) {
  const hy_comm *comm = call->schedule.comm;
  if (call->root == MPI_PROC_NULL && call->schedule.exact) return HY_STALL_NO_SIZE;
  if (hy_coll_reduces(call->kind)) return summarize_reduction(call);
  if (call->schedule.exact && hy_coll_rules[call->kind].rooted)
    return hy_max(call->send.first.bytes, call->receive.first.bytes);
  uint64_t sum = weigh_blocks(call, true) - weigh_blocks(call, false);
  /* Its total selects the algorithm. */
  if (call->kind == HY_COLL_ALLGATHERV && call->remote == NULL)
    sum += weigh_agreement(comm, hy_buffers_bytes(&call->receive, comm->size));
  return hy_stall_balance(sum);
}
