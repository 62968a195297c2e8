/* Makes endpoints on first use, and flushes them. */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/job/job.h"
#include "transports/network.h"
#include "transports/ucx/worker.h"

hy_ucx_connection *hy_ucx_connection_create(hy_peer *peer) {
  hy_ucx_connection *connection = peer->connection = hy_allocate_or_abort(sizeof *connection);
  connection->worker = hy_ucx_worker_of(peer);
  connection->route.peer = connection->peer = peer;
  hy_list_init(&connection->early);
  return connection;
}

static ucp_ep_h create_endpoint(hy_ucx_worker *worker, hy_peer *peer, hy_ucx_route *route) {
  HY_ASSERT(!worker->polling);
  ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
  void *packed = NULL;
  size_t bytes = 0;
  hy_ucx_address address;
  int err = peer->job == hy_job.id ? hy_job_get(peer->world_rank, HY_NETWORK_ADDRESS_KEY, &packed, &bytes)
                                   : hy_ucx_foreign_describe(peer, &parameters, &packed, &bytes);
  if (err == MPI_SUCCESS) err = hy_ucx_address_unpack(packed, bytes, &address);
  if (err != MPI_SUCCESS) hy_ucx_route_fail(route, err);
  if (!hy_peer_is_local(peer)) hy_ucx_route_open(&worker->monitor, route, &address);
  parameters.address = address.worker;
  hy_reserve_standard_streams();
  ucp_ep_h endpoint = NULL;
  err = hy_ucx_error(hy_ucx.ucp_ep_create(worker->handle, &parameters, &endpoint));
  free(packed);
  if (err != MPI_SUCCESS) hy_ucx_route_fail(route, err);
  return endpoint;
}

void hy_ucx_connect(hy_ucx_connection *connection) {
  connection->endpoint = create_endpoint(connection->worker, connection->peer, &connection->route);
}

/* The `connection` of a peer on this node belongs to the shared-memory transport. */
static ucp_ep_h node_endpoint(hy_peer *peer) {
  hy_ucx_worker *worker = hy_ucx_worker_of(peer);
  if (worker->node_endpoints == NULL)
    worker->node_endpoints = hy_allocate_or_abort(hy_peers.local_count * sizeof(ucp_ep_h));
  ucp_ep_h *endpoint = &worker->node_endpoints[peer->local_rank];
  if (*endpoint == NULL) *endpoint = create_endpoint(worker, peer, &(hy_ucx_route){.peer = peer});
  return *endpoint;
}

ucp_ep_h hy_ucx_endpoint(hy_peer *peer) {
  if (hy_peer_is_local(peer)) return node_endpoint(peer);
  hy_ucx_connection *connection = hy_ucx_connection_of(peer);
  if (HY_UNLIKELY(connection->endpoint == NULL)) hy_ucx_connect(connection);
  return connection->endpoint;
}

/* A failure means that the peer is gone, which the launcher or foreign.c reports. */
static void on_flushed(hy_completion *flushed, int err) {
  (void)err;
  hy_ucx_connection *connection = HY_CONTAINER(flushed, hy_ucx_connection, flushed);
  connection->flushing = false;
  connection->flushed_call = connection->flush_call;
}

static void start_flush(hy_ucx_connection *connection) {
  connection->flushing = true;
  connection->flushed_up_to = connection->sent;
  connection->flush_call = connection->worker->flush_calls;
  connection->flushed.run = on_flushed;
  ucp_request_param_t parameters = hy_ucx_parameters((hy_memory){0}, &connection->flushed);
  hy_completion_follow(&connection->flushed,
                       hy_ucx_started(hy_ucx.ucp_ep_flush_nbx(connection->endpoint, &parameters)));
}

static void unlist(hy_link *link) {
  hy_list_remove(link);
  link->next = NULL;
}

/* Returns whether each needed peer has had a flush that began after the numbered call did. Other threads may
 * send and flush meanwhile. */
static bool advance_flushes(hy_ucx_worker *worker, uint64_t call) {
  bool ended = true;
  HY_LIST_EACH (link, &worker->unflushed) {
    hy_ucx_connection *connection = HY_CONTAINER(link, hy_ucx_connection, unflushed_link);
    bool awaited = connection->flushed_call < call && hy_ucx_is_needed(connection->peer);
    if (awaited && !connection->flushing && connection->flushed_up_to != connection->sent)
      start_flush(connection);
    if (connection->flushing)
      ended &= !awaited;
    else if (connection->flushed_up_to == connection->sent || hy_ucx_has_failed(connection->peer))
      unlist(link);
  }
  return ended;
}

/* Flushing the whole worker would wait for the endpoints of jobs that have ended, until RDMA gave them up. */
void hy_ucx_flush(hy_ucx_worker *worker) {
  uint64_t call = ++worker->flush_calls;
  HY_WAIT_UNTIL(advance_flushes(worker, call));
}

void hy_ucx_abandon_flushes(hy_ucx_worker *worker) {
  HY_LIST_EACH (link, &worker->unflushed) unlist(link);
}
