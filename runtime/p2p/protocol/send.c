/* The sending side of a transfer. */
#include "runtime/base/trace.h"
#include "runtime/p2p/protocol/protocol.h"

static bool may_send_now(const hy_endpoint *to, int64_t bytes) {
  return hy_flow_allows(to->worker, bytes) && HY_LIKELY(hy_list_empty(&to->backlog));
}

static bool may_go_eagerly(const hy_buffer *data, const hy_endpoint *to, int64_t limit) {
  return data->bytes <= limit && !hy_memory_on_device(data->memory) && !to->throttled;
}

static inline bool send_eager(const hy_buffer *data, hy_endpoint *to, hy_envelope envelope) {
  hy_envelope *packet = to->transport->reserve(to, sizeof envelope + data->bytes);
  if (HY_UNLIKELY(packet == NULL)) return false;
  hy_buffer_read(data, 0, packet + 1, data->bytes);
  *packet = envelope;
  hy_packet_commit(to, HY_PACKET_EAGER, sizeof envelope + data->bytes);
  hy_trace(to->transport->eager_path, to->peer->index, data->bytes, NULL);
  return true;
}

static inline bool try_send(const hy_buffer *data, hy_endpoint *to, hy_envelope envelope) {
  return may_go_eagerly(data, to, to->transport->instant_bytes) && may_send_now(to, data->bytes) &&
         send_eager(data, to, envelope);
}

bool hy_transfer_try_send(const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  return try_send(data, hy_endpoint_to(hy_context_worker(envelope.context), to), envelope);
}

/* A send must not complete while its last packet needs this process, or the receiver would wait for as long
 * as the application computes. */
static bool finish_outgoing(hy_outgoing *outgoing, hy_endpoint *endpoint) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (endpoint->transport->is_holding != NULL && endpoint->transport->is_holding(endpoint)) {
    send->stage = HY_STAGE_STREAMING;
    send->moved = send->length;
    outgoing->send = finish_outgoing;
    return false;
  }
  send->stage = HY_STAGE_MOVING;
  hy_backlog_remove(outgoing);
  hy_transfer_end(send, MPI_SUCCESS);
  return true;
}

/* Cuts a message into the fewest equal fragments. More would let the two copies overlap, but the cache misses
 * at the start of each cost more than that gains. */
static int64_t fragment_bytes(const hy_endpoint *to, int64_t length) {
  int64_t most = (int64_t)(to->transport->spare_packet_bytes - sizeof(hy_fragment));
  int64_t count = (length + most - 1) / most;
  return hy_min(hy_round_up((length + count - 1) / count, HY_CACHE_LINE), most);
}

static int64_t fragment_room(const hy_endpoint *endpoint) {
  return (int64_t)(endpoint->transport->max_packet_bytes - sizeof(hy_fragment));
}

static hy_path_id fragment_path(const hy_endpoint *endpoint) {
  return hy_peer_is_local(endpoint->peer) ? HY_PATH_SHM_RING : HY_PATH_UCX_EAGER;
}

static bool send_fragment(hy_transfer *send, hy_packet_type type) {
  hy_endpoint *endpoint = send->endpoint;
  int64_t limit =
      hy_peer_is_local(endpoint->peer) ? fragment_bytes(endpoint, send->length) : fragment_room(endpoint);
  int64_t bytes = hy_min(limit, send->length - send->moved);
  hy_fragment *packet = endpoint->transport->reserve(endpoint, sizeof *packet + bytes);
  if (packet == NULL && bytes > fragment_room(endpoint)) {
    bytes = fragment_room(endpoint);
    packet = endpoint->transport->reserve(endpoint, sizeof *packet + bytes);
  }
  if (packet == NULL) return false;
  hy_span from = hy_buffer_span(&send->buffer, send->moved);
  hy_packet_fill(endpoint, packet + 1, &from, bytes);
  *packet = (hy_fragment){(hy_transfer *)send->partner, send->envelope, send->length, {0}};
  hy_packet_commit(endpoint, type, sizeof *packet + bytes);
  send->moved += bytes;
  send->stage = HY_STAGE_STREAMING;
  return true;
}

/* Keeps the head of the line until the last fragment has left. */
static bool push(hy_outgoing *outgoing, hy_endpoint *endpoint) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  int64_t before = send->moved;
  while (send->moved < send->length)
    if (!send_fragment(send, send->moved == 0 ? HY_PACKET_PUSH : HY_PACKET_FRAGMENT))
      return send->moved > before;
  hy_trace(fragment_path(endpoint), endpoint->peer->index, send->length, NULL);
  finish_outgoing(outgoing, endpoint);
  return true;
}

/* Goes to the end of the line after each fragment, so that a long stream holds nothing up. */
static bool stream(hy_outgoing *outgoing, hy_endpoint *endpoint) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (!send_fragment(send, HY_PACKET_FRAGMENT)) return false;
  if (send->moved == send->length) {
    finish_outgoing(outgoing, endpoint);
  } else {
    hy_backlog_remove(outgoing);
    hy_backlog_append(endpoint, outgoing);
  }
  return true;
}

static void on_block_sent(hy_completion *step, int err) {
  hy_transfer *send = HY_CONTAINER(step, hy_transfer, step);
  send->stage = HY_STAGE_MOVING;
  hy_transfer_end(send, err);
}

/* A block needs one copy less than a packet. But the receiver starts on one only when all of it is there. */
static bool suits_push(const hy_transfer *send) {
  const hy_transport *transport = send->endpoint->transport;
  return !send->synchronous && may_go_eagerly(&send->buffer, send->endpoint, transport->push_bytes) &&
         (transport->blocks == NULL || (send->length > fragment_room(send->endpoint) && !send->whole));
}

/* Whether it waits for its receive only because of throttling. */
static bool is_deferred(const hy_transfer *send) {
  return send->endpoint->throttled && !send->synchronous && !send->whole &&
         send->length < HY_HELD_BLOCK_BYTES;
}

static bool suits_block(const hy_transfer *send) {
  const hy_transport *transport = send->endpoint->transport;
  if (transport->blocks == NULL || send->length <= transport->eager_bytes) return false;
  if (is_deferred(send)) return false;
  return !hy_memory_on_device(send->buffer.memory) || (send->ready && hy_transfer_is_block(send));
}

static void number_pieces(hy_transfer *send) {
  send->piece_context = hy_messaging_new_context(send->endpoint->worker, HY_STREAM_PIECES);
}

static void send_block(hy_transfer *send) {
  hy_endpoint *endpoint = send->endpoint;
  hy_span from = hy_buffer_span(&send->buffer, 0);
  hy_block_label label;
  send->piece_context = 0;
  if (send->length > HY_LONG_BLOCK_BYTES) {
    number_pieces(send);
    send->holds++; /* until the reply */
  }
  memcpy(&label, &(hy_block_envelope){send->envelope, send, send->piece_context}, sizeof label);
  hy_trace(HY_PATH_UCX_RENDEZVOUS, endpoint->peer->index, send->length, NULL);
  send->stage = HY_STAGE_ANNOUNCED;
  send->step.run = on_block_sent;
  hy_backlog_remove(&send->outgoing);
  bool hold = send->synchronous || endpoint->throttled || send->length >= HY_HELD_BLOCK_BYTES;
  hy_completion_follow(&send->step, endpoint->transport->blocks->send(endpoint, &label, &from, send->length,
                                                                      hold, &send->step));
}

/* Returns the size of what follows the header. Without a path, path_state keeps the reason for the log. */
static size_t describe(hy_transfer *send, hy_header *header, void *rest) {
  if (may_go_eagerly(&send->buffer, send->endpoint, HY_OFFER_BYTES)) {
    header->enclosed = true;
    hy_buffer_read(&send->buffer, 0, rest, send->length);
    hy_trace(send->endpoint->transport->eager_path, send->endpoint->peer->index, send->length, NULL);
    return send->length;
  }
  const char *reason = NULL;
  bool prompt = header->on_device && send->length <= HY_DEVICE_EAGER_BYTES && !send->synchronous &&
                !send->endpoint->throttled;
  for (int slot = 0; slot < HY_SLOTS && send->length > 0; slot++) {
    size_t bytes = hy_paths[slot] != NULL ? hy_paths[slot]->offer(send, rest, &reason) : 0;
    if (bytes == 0) continue;
    header->slot = slot;
    header->linger_looks = prompt ? 2 : 0;
    send->path = hy_paths[slot];
    return bytes;
  }
  send->path_state = (void *)reason;
  header->eager = prompt;
  return 0;
}

static const char *explain_staging(const hy_transfer *send) {
  const hy_block_calls *blocks = send->endpoint->transport->blocks;
  if (send->path_state != NULL) return send->path_state;
  if (hy_transfer_is_block(send)) return "the receive buffer cannot take the data as it lies";
  if (!hy_buffer_contiguous(&send->buffer)) return "the data is not contiguous";
  if (blocks == NULL) return NULL;
  return blocks->reaches_devices ? "UCX cannot start to use the GPU while a stream waits for other ranks"
                                 : "this UCX has no CUDA support";
}

static void send_eagerly(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_FINISHED); }
static void send_staged(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_CLEAR_TO_STAGE); }
static void send_whole(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_CLEAR_TO_SEND); }

static bool send_ready_to_send(hy_transfer *send) {
  hy_endpoint *endpoint = send->endpoint;
  if (endpoint->transport->reserve(endpoint, HY_PACKET_BYTES) == NULL) return false;
  number_pieces(send);
  hy_header header = {.envelope = send->envelope,
                      .bytes = send->length,
                      .send = send,
                      .piece_context = send->piece_context,
                      .slot = HY_SLOTS,
                      .deferred = is_deferred(send),
                      .on_device = hy_memory_on_device(send->buffer.memory),
                      .whole = hy_transfer_is_block(send)};
  uint64_t rest[HY_OFFER_BYTES / sizeof(uint64_t)];
  size_t rest_bytes = describe(send, &header, rest);
  if (header.eager) header.send = NULL;
  if (send->cancellable && !header.eager) header.ticket = send->ticket = hy_ticket_issue(send);
  hy_header *packet = endpoint->transport->reserve(endpoint, sizeof header + rest_bytes);
  memcpy(packet + 1, rest, rest_bytes);
  *packet = header;
  hy_packet_commit(endpoint, HY_PACKET_READY_TO_SEND, sizeof header + rest_bytes);
  hy_backlog_remove(&send->outgoing);
  send->stage = header.eager ? HY_STAGE_MOVING : HY_STAGE_ANNOUNCED;
  if (header.eager) {
    hy_trace(HY_PATH_PIPELINE, endpoint->peer->index, send->length, "the message is short");
    hy_transfer_when_ready(send, send_eagerly);
  }
  return true;
}

/* Short device data that the CPU can read travels like host data. Returns whether it has been sent. */
static HY_NOINLINE bool send_eager_from_device(const hy_transfer *send, hy_endpoint *to) {
  char copy[HY_DEVICE_EAGER_BYTES];
  hy_buffer data = hy_buffer_of_bytes(copy, send->length);
  hy_span staged = hy_span_of_host(copy), from = hy_buffer_span(&send->buffer, 0);
  return send->ready && !send->synchronous &&
         may_go_eagerly(&data, to, hy_min(sizeof copy, to->transport->eager_bytes)) &&
         hy_device->copy_by_cpu(&staged, &from, send->length) && send_eager(&data, to, send->envelope);
}

/* The protocol is chosen at the head of the line, where the latest word on throttling is known. */
static bool send_first(hy_outgoing *outgoing, hy_endpoint *endpoint) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (!send->synchronous && may_go_eagerly(&send->buffer, endpoint, endpoint->transport->eager_bytes)) {
    if (!send_eager(&send->buffer, endpoint, send->envelope)) return false;
    finish_outgoing(outgoing, endpoint);
    return true;
  }
  if (hy_memory_on_device(send->buffer.memory) && send_eager_from_device(send, endpoint)) {
    finish_outgoing(outgoing, endpoint);
    return true;
  }
  if (suits_push(send)) {
    outgoing->send = push;
    return push(outgoing, endpoint);
  }
  if (!suits_block(send)) return send_ready_to_send(send);
  if (endpoint->transport->reserve(endpoint, 0) == NULL) return false;
  send_block(send);
  return true;
}

static HY_NOINLINE int enqueue(hy_transfer *send, const hy_buffer *data, hy_endpoint *to,
                               hy_envelope envelope) {
  int err = hy_transfer_begin(send, data);
  if (err != MPI_SUCCESS) return err;
  send->stage = HY_STAGE_QUEUED;
  send->endpoint = to;
  send->envelope = envelope;
  send->unwanted = false;
  send->ticket = 0;
  send->partner = 0;
  send->length = data->bytes;
  send->moved = 0;
  send->path = NULL;
  send->path_state = NULL;
  send->outgoing.send = send_first;
  bool eager = data->bytes <= hy_max(to->transport->push_bytes, to->transport->eager_bytes);
  bool now = may_send_now(to, eager ? data->bytes : 0);
  hy_backlog_append(to, &send->outgoing);
  if (now) send_first(&send->outgoing, to);
  return hy_transfer_begun(send);
}

int hy_transfer_send(hy_transfer *transfer, const hy_buffer *data, hy_peer *peer, hy_envelope envelope,
                     int manner) {
  hy_endpoint *to = hy_endpoint_to(hy_context_worker(envelope.context), peer);
  if ((manner & HY_SEND_SYNCHRONOUS) == 0 && try_send(data, to, envelope)) return MPI_SUCCESS;
  transfer->synchronous = (manner & HY_SEND_SYNCHRONOUS) != 0;
  transfer->cancellable = (manner & HY_SEND_CANCELLABLE) != 0;
  transfer->whole = false;
  return enqueue(transfer, data, to, envelope);
}

int hy_transfer_send_piece(hy_transfer *transfer, const hy_buffer *data, hy_endpoint *to,
                           hy_envelope envelope) {
  transfer->synchronous = transfer->cancellable = false;
  transfer->whole = true;
  return enqueue(transfer, data, to, envelope);
}

void hy_send_end_rendezvous(hy_transfer *send) {
  send->stage = HY_STAGE_MOVING;
  if (!send->ready) send->resume = NULL;
  if (send->path != NULL && send->path->close != NULL) send->path->close(send);
}

/* The side that ruled the faster paths out tells the log why. */
static void fall_back(hy_transfer *send, const hy_reply *reply) {
  bool offered = send->path != NULL;
  send->partner = (uint64_t)reply->receive;
  send->length = reply->length;
  if (reply->kind == HY_REPLY_CLEAR_TO_STREAM) {
    if (!offered)
      hy_trace(fragment_path(send->endpoint), send->endpoint->peer->index, send->length, send->path_state);
    send->moved = reply->moved;
    send->outgoing.send = stream;
    send->stage = HY_STAGE_STREAMING;
    hy_backlog_append(send->endpoint, &send->outgoing);
    if (send->unwanted) hy_send_let_go(send);
  } else if (reply->kind == HY_REPLY_CLEAR_TO_STAGE) {
    if (!offered)
      hy_trace(HY_PATH_PIPELINE, send->endpoint->peer->index, send->length, explain_staging(send));
    hy_transfer_when_ready(send, send_staged);
  } else {
    hy_transfer_when_ready(send, send_whole);
  }
}

void hy_on_reply(hy_endpoint *from, const void *data, size_t bytes) {
  (void)bytes;
  const hy_reply *reply = data;
  hy_transfer *send = reply->send;
  if (reply->kind == HY_REPLY_TOO_LATE) {
    hy_transfer_end(send, MPI_SUCCESS);
    return;
  }
  hy_send_end_rendezvous(send);
  if (reply->kind == HY_REPLY_CANCELLED) {
    send->status.cancelled = true;
    /* A refused block ends by itself. A rendezvous ends here, and the reply says whether there was one. */
    send->holds -= reply->length;
    hy_transfer_end(send, MPI_SUCCESS);
  } else if (reply->kind == HY_REPLY_FINISHED) {
    int err = reply->err;
    hy_transfer_end(send, err == MPI_SUCCESS
                              ? err
                              : hy_fail(err, "rank %d failed to take the data", from->peer->world_rank));
  } else if (reply->kind == HY_REPLY_SEND_EAGERLY) {
    hy_trace(HY_PATH_PIPELINE, from->peer->index, send->length, "its receive was not posted in time");
    hy_transfer_when_ready(send, send_eagerly);
  } else {
    fall_back(send, reply);
  }
}

void hy_on_throttle(hy_endpoint *from, const void *data, size_t bytes) {
  (void)bytes;
  from->throttled = *(const bool *)data;
}
