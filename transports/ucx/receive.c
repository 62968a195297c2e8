/* Receives UCX active messages, and hands their packets and blocks on in the order in which they were sent.
 */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/job.h"
#include "transports/ucx/worker.h"

/* A message that has come before its turn. */
typedef struct early_message {
  hy_link link;
  hy_ucx_block_header header;
  void *token; /* for a block that is still at its sender */
  size_t bytes;
  char data[];
} early_message;

static void deliver(hy_ucx_connection *connection, const hy_ucx_block_header *header, void *data,
                    size_t bytes, bool held) {
  connection->received = (connection->received + 1) & HY_UCX_SEQUENCE_MASK;
  if (header->frame.type == HY_UCX_BLOCK) {
    hy_block_arrived(connection->endpoint, &header->label, data, (int64_t)bytes, held);
    return;
  }
  if ((uintptr_t)data % sizeof(uint64_t) != 0) data = memcpy(connection->worker->aligned, data, bytes);
  hy_packet_handlers[header->frame.type](connection->endpoint, data, bytes);
}

static uint32_t turns_away(const hy_ucx_connection *connection, const hy_link *link) {
  return (HY_CONTAINER(link, early_message, link)->header.frame.sequence - connection->received) &
         HY_UCX_SEQUENCE_MASK;
}

static void keep(hy_ucx_connection *connection, const hy_ucx_block_header *header, void *data, size_t bytes,
                 bool held) {
  early_message *kept = hy_allocate_or_abort(sizeof *kept + (held ? 0 : bytes));
  kept->header = *header;
  kept->bytes = bytes;
  if (held)
    kept->token = data;
  else
    memcpy(kept->data, data, bytes);
  if (connection->reordering_link.next == NULL)
    hy_list_append(&connection->worker->reordering, &connection->reordering_link);
  hy_link *next = &connection->early;
  while (next->prev != &connection->early &&
         turns_away(connection, next->prev) > turns_away(connection, &kept->link))
    next = next->prev;
  hy_list_append(next, &kept->link);
}

/* Only an endpoint tells of a foreign peer's end, and later there may be nobody left to connect to. So its
 * first message is kept until the poll has returned and the endpoint can be made. */
static bool must_connect(const hy_ucx_connection *connection) {
  return HY_UNLIKELY(connection->handle == NULL) && connection->peer->job != hy_job.id &&
         !hy_ucx_has_failed(connection->peer);
}

bool hy_ucx_deliver_early(hy_ucx_worker *worker) {
  bool moved = false;
  HY_LIST_EACH (entry, &worker->reordering) {
    hy_ucx_connection *connection = HY_CONTAINER(entry, hy_ucx_connection, reordering_link);
    if (must_connect(connection)) hy_ucx_connect(connection);
    HY_LIST_EACH (link, &connection->early) {
      if (turns_away(connection, link) != 0) break;
      early_message *kept = HY_CONTAINER(link, early_message, link);
      hy_list_remove(link);
      deliver(connection, &kept->header, kept->token != NULL ? kept->token : kept->data, kept->bytes,
              kept->token != NULL);
      free(kept);
      moved = true;
    }
    if (!hy_list_empty(&connection->early)) continue;
    hy_list_remove(entry);
    entry->next = NULL;
  }
  return moved;
}

/* Returns NULL for traffic that is not ours. */
static hy_peer *sender_of(const hy_ucx_worker *worker, const hy_ucx_frame *frame) {
  if (frame->job != hy_job.id && worker != hy_ucx_main_worker()) return NULL;
  hy_peer *peer = hy_peer_find(frame->job, frame->world_rank);
  return peer != NULL && peer->transport == &hy_ucx_transport ? peer : NULL;
}

static ucs_status_t on_message(void *argument, const void *ucx_header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *parameters) {
  hy_ucx_worker *worker = argument;
  hy_ucx_block_header header;
  bool held = (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  if (header_bytes == sizeof header) {
    memcpy(&header, ucx_header, sizeof header);
    header.frame.type = HY_UCX_BLOCK;
  } else {
    if (held || bytes < sizeof header.frame || bytes > sizeof header.frame + HY_UCX_LONG_PACKET_BYTES)
      return UCS_OK;
    memcpy(&header.frame, data, sizeof header.frame);
    if (header.frame.type >= HY_PACKET_TYPES || hy_packet_handlers[header.frame.type] == NULL) return UCS_OK;
    data = (char *)data + sizeof header.frame;
    bytes -= sizeof header.frame;
  }
  hy_peer *peer = sender_of(worker, &header.frame);
  if (peer == NULL) return UCS_OK;
  hy_ucx_connection *connection = hy_endpoint_to(worker->poller.worker, peer)->connection;
  connection->route.heard = true;
  worker->arriving = held ? data : NULL;
  /* A posted receive accepts a held block inside this callback. If it waited for the poll to return, UCX's
   * request for the data could queue behind data that goes the other way. */
  if (header.frame.sequence == connection->received && !must_connect(connection))
    deliver(connection, &header, data, bytes, held);
  else
    keep(connection, &header, data, bytes, held);
  bool kept = worker->arriving != NULL;
  worker->arriving = NULL;
  return kept ? UCS_INPROGRESS : UCS_OK;
}

int hy_ucx_receive_start(hy_ucx_worker *worker) {
  ucp_am_handler_param_t handler = {
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                    UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
      .id = HY_UCX_MESSAGE_ID,
      .cb = on_message,
      .arg = worker,
      .flags = UCP_AM_FLAG_WHOLE_MSG};
  return hy_ucx_error(hy_ucx.ucp_worker_set_am_recv_handler(worker->handle, &handler));
}
