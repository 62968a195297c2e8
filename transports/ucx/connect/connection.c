/* Makes endpoints on first use, and flushes them. */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/job/job.h"
#include "transports/network.h"
#include "transports/ucx/pinning.h"
#include "transports/ucx/worker.h"

void hy_ucx_open_connection(hy_endpoint *endpoint) {
  hy_ucx_connection *connection = endpoint->connection = hy_allocate_lines_or_abort(sizeof *connection);
  connection->worker = hy_ucx_worker_of(endpoint->worker);
  connection->endpoint = endpoint;
  connection->route.peer = connection->peer = endpoint->peer;
  hy_list_init(&connection->early);
}

static ucp_ep_h create_handle(hy_ucx_worker *worker, ucp_ep_params_t *parameters, const hy_ucx_route *route) {
  HY_ASSERT(!worker->polling);
  parameters->field_mask |= UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  hy_reserve_standard_streams();
  ucp_ep_h handle = NULL;
  int err = hy_ucx_error(hy_ucx.ucp_ep_create(worker->handle, parameters, &handle));
  if (err != MPI_SUCCESS) hy_ucx_route_fail(route, err);
  return handle;
}

/* From any worker of this process to the peer's main worker. */
static ucp_ep_h connect_main_worker(hy_ucx_worker *worker, hy_peer *peer, hy_ucx_route *route) {
  ucp_ep_params_t parameters = {0};
  void *packed = NULL;
  size_t bytes = 0;
  hy_ucx_address address;
  int err = peer->job == hy_job.id ? hy_job_get(peer->world_rank, HY_NETWORK_ADDRESS_KEY, &packed, &bytes)
                                   : hy_ucx_foreign_describe(peer, &parameters, &packed, &bytes);
  if (err == MPI_SUCCESS) err = hy_ucx_address_unpack(packed, bytes, &address);
  if (err != MPI_SUCCESS) hy_ucx_route_fail(route, err);
  if (!hy_peer_is_local(peer)) hy_ucx_route_open(&hy_ucx_main_worker()->monitor, route, &address);
  parameters.address = address.worker;
  ucp_ep_h handle = create_handle(worker, &parameters, route);
  free(packed);
  return handle;
}

/* The main worker has carried the address, and its monitor watches the route for all. */
static ucp_ep_h connect_other_worker(hy_ucx_connection *connection) {
  hy_lock_process();
  connection->route = hy_ucx_main_connection(connection->peer)->route;
  hy_ucx_address address;
  int err = hy_ucx_address_unpack(hy_bytes_front(&connection->address), hy_bytes_size(&connection->address),
                                  &address);
  if (err != MPI_SUCCESS) hy_ucx_route_fail(&connection->route, err);
  ucp_ep_h handle =
      create_handle(connection->worker, &(ucp_ep_params_t){.address = address.worker}, &connection->route);
  hy_bytes_free(&connection->address);
  return handle;
}

void hy_ucx_connect(hy_ucx_connection *connection) {
  connection->handle = connection->worker == hy_ucx_main_worker()
                           ? connect_main_worker(connection->worker, connection->peer, &connection->route)
                           : connect_other_worker(connection);
}

/* The connection to a peer on this node belongs to the shared-memory transport. Any of the peer's workers
 * serves for one-sided operations, since they share its registrations. */
static ucp_ep_h node_endpoint(hy_ucx_worker *worker, hy_peer *peer) {
  if (worker->node_endpoints == NULL)
    worker->node_endpoints = hy_allocate_or_abort(hy_peers.local_count * sizeof(ucp_ep_h));
  ucp_ep_h *handle = &worker->node_endpoints[peer->local_rank];
  if (*handle != NULL) return *handle;
  hy_lock_process();
  if (*handle == NULL) *handle = connect_main_worker(worker, peer, &(hy_ucx_route){.peer = peer});
  return *handle;
}

ucp_ep_h hy_ucx_endpoint(hy_endpoint *to) {
  if (hy_peer_is_local(to->peer)) return node_endpoint(hy_ucx_worker_of(to->worker), to->peer);
  hy_ucx_connection *connection = to->connection;
  if (HY_LIKELY(connection->handle != NULL)) return connection->handle;
  HY_WAIT_UNTIL(hy_ucx_knows_address(connection));
  if (connection->handle == NULL) hy_ucx_connect(connection);
  return connection->handle;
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
                       hy_ucx_started(hy_ucx.ucp_ep_flush_nbx(connection->handle, &parameters)));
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
  hy_ucx_mute(true); /* a peer that has finalized its sessions may have exited, which is no error */
  HY_WAIT_UNTIL(advance_flushes(worker, call));
  hy_ucx_mute(false);
}

void hy_ucx_abandon_flushes(hy_ucx_worker *worker) {
  HY_LIST_EACH (link, &worker->unflushed) unlist(link);
}
