#include "runtime/engine/endpoint.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

/* A long stream must let the other endpoints, and arriving packets, have their turn. */
enum { SENDS_PER_TURN = 4 };

hy_packet_handler *hy_packet_handlers[HY_PACKET_TYPES];
hy_block_handler *hy_block_arrived;

int hy_endpoints_make_room(hy_worker *worker) {
  hy_endpoint **table = calloc(hy_peers.count, sizeof *table);
  if (table == NULL) return hy_fail_memory("the table of endpoints");
  if (worker->endpoints != NULL) memcpy(table, worker->endpoints, (hy_peers.count - 1) * sizeof *table);
  free(worker->endpoints);
  worker->endpoints = table;
  return MPI_SUCCESS;
}

hy_endpoint *hy_endpoint_create(hy_worker *worker, hy_peer *peer) {
  hy_endpoint *endpoint = hy_allocate_lines_or_abort(sizeof *endpoint);
  *endpoint = (hy_endpoint){.transport = peer->transport,
                            .peer = peer,
                            .worker = worker,
                            .backlog = HY_LIST_INIT(endpoint->backlog)};
  worker->endpoints[peer->index] = endpoint;
  peer->transport->open(endpoint);
  hy_count(HY_COUNTER_ENDPOINTS, 1);
  return endpoint;
}

/* Sends what there is room for now. Returns whether there was any. */
static bool drain(hy_endpoint *endpoint) {
  int sends = 0;
  for (; sends < SENDS_PER_TURN && !hy_list_empty(&endpoint->backlog); sends++) {
    hy_outgoing *first = HY_CONTAINER(endpoint->backlog.next, hy_outgoing, link);
    if (!first->send(first, endpoint)) break;
  }
  return sends > 0;
}

static bool poll_backlogs(hy_poller *poller) {
  hy_worker *worker = poller->worker;
  bool moved = false;
  HY_LIST_EACH (link, &worker->backlogged) {
    hy_endpoint *endpoint = HY_CONTAINER(link, hy_endpoint, backlogged_link);
    moved |= drain(endpoint);
    if (!hy_list_empty(&endpoint->backlog)) continue;
    hy_list_remove(link);
    link->next = NULL;
  }
  if (hy_list_empty(&worker->backlogged)) hy_poller_remove(poller);
  return moved;
}

void hy_backlog_append(hy_endpoint *endpoint, hy_outgoing *outgoing) {
  hy_worker *worker = endpoint->worker;
  hy_list_append(&endpoint->backlog, &outgoing->link);
  if (endpoint->backlogged_link.next != NULL) return;
  hy_list_append(&worker->backlogged, &endpoint->backlogged_link);
  worker->backlog_poller.poll = poll_backlogs;
  hy_worker_add_poller(worker, &worker->backlog_poller);
}

bool hy_backlogs_are_empty(void) {
  for (int i = 0; i < HY_MAX_WORKERS; i++)
    if (!hy_list_empty(&hy_workers[i].backlogged)) return false;
  return true;
}

typedef struct saved_packet {
  hy_outgoing outgoing;
  hy_packet_type type;
  size_t bytes;
  char data[];
} saved_packet;

static bool send_saved(hy_outgoing *outgoing, hy_endpoint *to) {
  saved_packet *saved = HY_CONTAINER(outgoing, saved_packet, outgoing);
  void *room = to->transport->reserve(to, saved->bytes);
  if (room == NULL) return false;
  memcpy(room, saved->data, saved->bytes);
  hy_packet_commit(to, saved->type, saved->bytes);
  hy_backlog_remove(outgoing);
  free(saved);
  return true;
}

static HY_COLD char *save(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  saved_packet *saved = hy_allocate_or_abort(sizeof *saved + bytes);
  saved->outgoing.send = send_saved;
  saved->type = type;
  saved->bytes = bytes;
  hy_backlog_append(to, &saved->outgoing);
  return saved->data;
}

void hy_packet_send(hy_endpoint *to, hy_packet_type type, const void *head, size_t head_bytes,
                    const void *body, size_t body_bytes) {
  char *room = hy_packet_reserve(to, head_bytes + body_bytes);
  char *packet = room != NULL ? room : save(to, type, head_bytes + body_bytes);
  if (head_bytes > 0) memcpy(packet, head, head_bytes);
  if (body_bytes > 0) memcpy(packet + head_bytes, body, body_bytes);
  if (room != NULL) hy_packet_commit(to, type, head_bytes + body_bytes);
}
