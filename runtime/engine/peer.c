#include "runtime/engine/peer.h"

#include <search.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/engine/endpoint.h"
#include "runtime/job/job.h"

hy_peer_table hy_peers;

/* Numbers the nodes in the order of their first ranks. A node is a host, or a run of `node_size` ranks on
 * one. */
static int assign_nodes(hy_peer *world, int64_t node_size) {
  struct {
    int ranks, node;
  } *hosts = calloc(hy_job.size, sizeof *hosts);
  if (hosts == NULL) return hy_fail_memory("the table of hosts");
  for (int rank = 0; rank < hy_job.size; rank++) {
    int host = hy_job.hosts[rank];
    if (hosts[host].ranks++ % node_size == 0) hosts[host].node = hy_peers.node_count++;
    world[rank].node = hosts[host].node;
  }
  free(hosts);
  return MPI_SUCCESS;
}

int hy_peers_create(void) {
  int64_t node_size = hy_settings.simulated_node_size > 0 ? hy_settings.simulated_node_size : hy_job.size;
  hy_peers.world = calloc(hy_job.size, sizeof(hy_peer));
  if (hy_peers.world == NULL) return hy_fail_memory("the table of ranks");
  int err = assign_nodes(hy_peers.world, hy_settings.transport == HY_TRANSPORT_UCX ? 1 : node_size);
  if (err != MPI_SUCCESS) return err;

  hy_peers.count = hy_job.size;
  hy_peers.self = &hy_peers.world[hy_job.rank];
  for (int rank = 0; rank < hy_job.size; rank++) {
    hy_peer *peer = &hy_peers.world[rank];
    peer->job = hy_job.id;
    peer->index = peer->world_rank = rank;
    peer->local_rank = peer->node == hy_peers.self->node ? hy_peers.local_count++ : -1;
  }
  hy_peers.local = calloc(hy_peers.local_count, sizeof(hy_peer *));
  if (hy_peers.local == NULL) return hy_fail_memory("the table of ranks");
  for (hy_peer *peer = hy_peers.world; peer < hy_peers.world + hy_job.size; peer++)
    if (hy_peer_is_local(peer)) hy_peers.local[peer->local_rank] = peer;
  return MPI_SUCCESS;
}

static void *foreign_peers;

static int compare_peers(const void *left, const void *right) {
  const hy_peer *a = left, *b = right;
  return a->job != b->job ? (a->job < b->job ? -1 : 1)
                          : (a->world_rank > b->world_rank) - (a->world_rank < b->world_rank);
}

/* Its node becomes a negative number, which is equal where the nodes are. */
void hy_peer_add(hy_peer *peer, uint64_t job, int world_rank, int node) {
  peer->job = job;
  peer->world_rank = world_rank;
  peer->node = -1 - (int)((job + node) & INT32_MAX);
  peer->index = hy_peers.count++;
  peer->local_rank = -1;
  hy_peers.has_foreign = true;
  if (tsearch(peer, &foreign_peers, compare_peers) == NULL ||
      hy_endpoints_make_room(hy_main_worker()) != MPI_SUCCESS)
    hy_fatal("out of memory for a connected process");
}

hy_peer *hy_peer_find(uint64_t job, int world_rank) {
  if (HY_LIKELY(job == hy_job.id))
    return world_rank >= 0 && world_rank < hy_job.size ? &hy_peers.world[world_rank] : NULL;
  hy_peer **found = tfind(&(hy_peer){.job = job, .world_rank = world_rank}, &foreign_peers, compare_peers);
  return found != NULL ? *found : NULL;
}
