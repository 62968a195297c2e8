/* Only the main worker's address is published. Any other starts when it is first needed, and two ranks then
 * exchange its addresses through their main workers. */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "transports/network.h"
#include "transports/ucx/worker.h"

/* An address is longer than a packet where there are many devices, so it may come in parts. */
typedef struct part_head {
  uint32_t worker_index, is_last;
} part_head;

static void send_address(hy_ucx_connection *connection) {
  if (connection->sent_address) return;
  connection->sent_address = true;
  hy_bytes address = {0};
  int err = hy_ucx_address_pack(connection->worker, hy_network_readers_in_job(), &address);
  hy_lock_process();
  if (err != MPI_SUCCESS) hy_ucx_route_fail(&connection->route, err);
  for (size_t at = 0, total = hy_bytes_size(&address), bytes = 0; at < total; at += bytes) {
    bytes = hy_min((int64_t)(total - at), HY_PACKET_BYTES - sizeof(part_head));
    part_head head = {connection->endpoint->worker->index, at + bytes == total};
    hy_packet_send(hy_main_endpoint(connection->peer), HY_PACKET_ADDRESS, &head, sizeof head,
                   hy_bytes_front(&address) + at, bytes);
  }
  hy_bytes_free(&address);
}

bool hy_ucx_knows_address(hy_ucx_connection *connection) {
  if (connection->worker == hy_ucx_main_worker() || connection->has_address) return true;
  if (!connection->sent_address) hy_lock_tend(hy_main_worker()); /* where the answer will come */
  send_address(connection);
  return false;
}

/* On its way from the main worker to the one that it is for. */
typedef struct arrival {
  hy_callback posted;
  hy_worker *worker;
  hy_peer *peer;
  hy_bytes address;
} arrival;

static void take_address(hy_callback *posted) {
  arrival *self = HY_CONTAINER(posted, arrival, posted);
  hy_ucx_connection *connection = hy_endpoint_to(self->worker, self->peer)->connection;
  connection->address = self->address;
  connection->has_address = true;
  free(self);
  send_address(connection);
}

/* The parts of one address are consecutive, and gather in the main worker's connection. */
void hy_ucx_on_address(hy_endpoint *from, const void *data, size_t bytes) {
  const part_head *head = data;
  if (bytes < sizeof *head || head->worker_index == 0 || head->worker_index >= HY_MAX_WORKERS) return;
  hy_bytes *gathered = &((hy_ucx_connection *)from->connection)->address;
  hy_bytes_append(gathered, head + 1, bytes - sizeof *head);
  if (!head->is_last) return;
  arrival *self = hy_allocate_or_abort(sizeof *self);
  *self = (arrival){{.run = take_address}, &hy_workers[head->worker_index], from->peer, *gathered};
  *gathered = (hy_bytes){0};
  hy_lock_post(self->worker, &self->posted);
}
