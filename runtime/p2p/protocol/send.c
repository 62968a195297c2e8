/* The sending side of a transfer. */
#include "runtime/base/trace.h"
#include "runtime/job/job.h"
#include "runtime/p2p/context.h"
#include "runtime/p2p/protocol/protocol.h"

enum {
  /* The receiver copies one fragment while the next is written, and each costs a fence and a wait for its
     mark. */
  FRAGMENTS = 3,
  SHORTEST_FRAGMENT_BYTES = 8 * 1024,
  USUAL_FRAGMENT_BYTES = 64 * 1024,
  MANY_FRAGMENTS = 12, /* from here they grow again */
  LONGEST_FRAGMENT_BYTES = 196 * 1024,
  PLAIN_DIVISOR = 4, /* of the usual size, where no fence is needed */
  /* A sender that never polls would never hear that it is throttled. */
  BYTES_BETWEEN_POLLS = 1 << 20,
  BYTES_PER_ENVELOPE = 512,
};

static int64_t allowance = BYTES_BETWEEN_POLLS;

static HY_NOINLINE bool renew_allowance(void) {
  static uint64_t polls;
  if (polls == hy_bell_polls(hy_own_bell)) return false;
  polls = hy_bell_polls(hy_own_bell);
  allowance = BYTES_BETWEEN_POLLS;
  return true;
}

static bool may_send_now(const hy_peer *to, int64_t bytes) {
  allowance -= bytes + BYTES_PER_ENVELOPE;
  return HY_LIKELY(hy_list_empty(&to->backlog)) && (HY_LIKELY(allowance > 0) || renew_allowance());
}

static bool may_go_unasked(const hy_buffer *data, const hy_peer *to, int64_t limit) {
  return data->bytes <= limit && !hy_memory_on_device(data->memory) && !to->throttled;
}

static inline bool send_eager(const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  hy_envelope *packet = to->transport->reserve(to, sizeof envelope + data->bytes);
  if (HY_UNLIKELY(packet == NULL)) return false;
  hy_buffer_read(data, 0, packet + 1, data->bytes);
  *packet = envelope;
  hy_packet_commit(to, HY_PACKET_EAGER, sizeof envelope + data->bytes);
  hy_trace(to->transport->eager_path, to->world_rank, data->bytes, NULL);
  return true;
}

bool hy_transfer_try_send(const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  return may_go_unasked(data, to, to->transport->instant_bytes) && may_send_now(to, data->bytes) &&
         send_eager(data, to, envelope);
}

/* A send must not complete while its last packet needs this process, or the receiver would wait for as long
 * as the application computes. */
static bool finish_outgoing(hy_outgoing *outgoing, hy_peer *peer) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (peer->transport->is_holding != NULL && peer->transport->is_holding(peer)) {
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

static int64_t fragment_bytes(const hy_peer *peer, int64_t length) {
  int64_t divisor = peer->writer.bypasses || hy_oversubscribed ? 1 : PLAIN_DIVISOR;
  int64_t bytes = hy_max(hy_min(length / FRAGMENTS, USUAL_FRAGMENT_BYTES / divisor), length / MANY_FRAGMENTS);
  return hy_min(hy_max(hy_round_up(bytes + 1, 1024), SHORTEST_FRAGMENT_BYTES), LONGEST_FRAGMENT_BYTES);
}

static int64_t fragment_room(const hy_peer *peer) {
  return (int64_t)(peer->transport->max_packet_bytes - sizeof(hy_fragment));
}

static hy_path_id fragment_path(const hy_peer *peer) {
  return hy_peer_is_local(peer) ? HY_PATH_SHM_RING : HY_PATH_UCX_EAGER;
}

static bool send_fragment(hy_transfer *send, hy_packet_type type) {
  hy_peer *peer = send->peer;
  int64_t limit = fragment_room(peer);
  if (hy_peer_is_local(peer)) limit = hy_min(limit, fragment_bytes(peer, send->length));
  int64_t bytes = hy_min(limit, send->length - send->moved);
  hy_fragment *packet = peer->transport->reserve(peer, sizeof *packet + bytes);
  if (packet == NULL) return false;
  hy_span from = hy_buffer_span(&send->buffer, send->moved);
  hy_packet_fill(peer, packet + 1, &from, bytes);
  *packet = (hy_fragment){(hy_transfer *)send->partner, send->envelope, send->length, {0}};
  hy_packet_commit(peer, type, sizeof *packet + bytes);
  send->moved += bytes;
  send->stage = HY_STAGE_STREAMING;
  return true;
}

/* Keeps the head of the line until the last fragment has left. */
static bool push(hy_outgoing *outgoing, hy_peer *peer) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  int64_t before = send->moved;
  while (send->moved < send->length)
    if (!send_fragment(send, send->moved == 0 ? HY_PACKET_PUSH : HY_PACKET_FRAGMENT))
      return send->moved > before;
  hy_trace(fragment_path(peer), peer->world_rank, send->length, NULL);
  finish_outgoing(outgoing, peer);
  return true;
}

/* Goes to the end of the line after each fragment, so that a long stream holds nothing up. */
static bool stream(hy_outgoing *outgoing, hy_peer *peer) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (!send_fragment(send, HY_PACKET_FRAGMENT)) return false;
  if (send->moved == send->length) {
    finish_outgoing(outgoing, peer);
  } else {
    hy_backlog_remove(outgoing);
    hy_backlog_append(peer, outgoing);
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
  const hy_transport *transport = send->peer->transport;
  return !send->synchronous && may_go_unasked(&send->buffer, send->peer, transport->push_bytes) &&
         (transport->blocks == NULL || (send->length > fragment_room(send->peer) && !send->whole));
}

/* Whether it waits for its receive only because of throttling. */
static bool is_deferred(const hy_transfer *send) {
  return send->peer->throttled && !send->synchronous && !send->whole && send->length < HY_HELD_BLOCK_BYTES;
}

static bool suits_block(const hy_transfer *send) {
  const hy_transport *transport = send->peer->transport;
  if (transport->blocks == NULL || send->length <= transport->eager_bytes) return false;
  if (is_deferred(send)) return false;
  return !hy_memory_on_device(send->buffer.memory) || (send->ready && hy_transfer_is_block(send));
}

static void open_channel(hy_transfer *send) {
  static uint64_t channels;
  send->channel = hy_context_numbered(HY_STREAM_PIECES, hy_job.id, channels++);
}

static void send_block(hy_transfer *send) {
  hy_peer *peer = send->peer;
  hy_span from = hy_buffer_span(&send->buffer, 0);
  hy_block_label label;
  send->channel = 0;
  if (send->length > HY_LONG_BLOCK_BYTES) {
    open_channel(send);
    send->holds++; /* until the reply */
  }
  memcpy(&label, &(hy_block_envelope){send->envelope, send, send->channel}, sizeof label);
  hy_trace(HY_PATH_UCX_RENDEZVOUS, peer->world_rank, send->length, NULL);
  send->stage = HY_STAGE_OFFERED;
  send->step.run = on_block_sent;
  hy_backlog_remove(&send->outgoing);
  bool hold = send->synchronous || peer->throttled || send->length >= HY_HELD_BLOCK_BYTES;
  hy_completion_follow(&send->step,
                       peer->transport->blocks->send(peer, &label, &from, send->length, hold, &send->step));
}

/* Returns the size of what follows the offer. Without a path, path_state keeps the reason for the log. */
static size_t describe(hy_transfer *send, hy_offer *offer, void *rest) {
  if (may_go_unasked(&send->buffer, send->peer, HY_OFFER_BYTES)) {
    offer->enclosed = true;
    hy_buffer_read(&send->buffer, 0, rest, send->length);
    hy_trace(send->peer->transport->eager_path, send->peer->world_rank, send->length, NULL);
    return send->length;
  }
  const char *reason = NULL;
  bool prompt =
      offer->on_device && send->length <= HY_UNASKED_BYTES && !send->synchronous && !send->peer->throttled;
  for (int slot = 0; slot < HY_SLOTS && send->length > 0; slot++) {
    size_t bytes = hy_paths[slot] != NULL ? hy_paths[slot]->offer(send, rest, &reason) : 0;
    if (bytes == 0) continue;
    offer->slot = slot;
    offer->patience = prompt ? 2 : 0;
    send->path = hy_paths[slot];
    return bytes;
  }
  send->path_state = (void *)reason;
  offer->unasked = prompt;
  return 0;
}

static const char *explain_staging(const hy_transfer *send) {
  const hy_block_calls *blocks = send->peer->transport->blocks;
  if (send->path_state != NULL) return send->path_state;
  if (hy_transfer_is_block(send)) return "the receive buffer cannot take the data as it lies";
  if (!hy_buffer_contiguous(&send->buffer)) return "the data is not contiguous";
  if (blocks == NULL) return NULL;
  return blocks->reaches_devices ? "a stream is waiting for other ranks" : "this UCX has no CUDA support";
}

static void send_unasked(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_TAKEN); }
static void send_staged(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_PIPELINE); }
static void send_whole(hy_transfer *send) { hy_pipeline_start(send, true, HY_REPLY_WHOLE); }

static bool send_offer(hy_transfer *send) {
  hy_peer *peer = send->peer;
  if (peer->transport->reserve(peer, HY_PACKET_BYTES) == NULL) return false;
  open_channel(send);
  hy_offer offer = {.envelope = send->envelope,
                    .bytes = send->length,
                    .send = send,
                    .channel = send->channel,
                    .slot = HY_SLOTS,
                    .deferred = is_deferred(send),
                    .on_device = hy_memory_on_device(send->buffer.memory),
                    .whole = hy_transfer_is_block(send)};
  uint64_t rest[HY_OFFER_BYTES / sizeof(uint64_t)];
  size_t rest_bytes = describe(send, &offer, rest);
  if (offer.unasked) offer.send = NULL;
  if (send->cancellable && !offer.unasked) offer.ticket = send->ticket = hy_ticket_issue(send);
  hy_offer *packet = peer->transport->reserve(peer, sizeof offer + rest_bytes);
  memcpy(packet + 1, rest, rest_bytes);
  *packet = offer;
  hy_packet_commit(peer, HY_PACKET_OFFER, sizeof offer + rest_bytes);
  hy_backlog_remove(&send->outgoing);
  send->stage = offer.unasked ? HY_STAGE_MOVING : HY_STAGE_OFFERED;
  if (offer.unasked) {
    hy_trace(HY_PATH_PIPELINE, peer->world_rank, send->length, "the message is short");
    hy_transfer_when_ready(send, send_unasked);
  }
  return true;
}

/* The protocol is chosen at the head of the line, where the latest word on throttling is known. */
static bool send_first(hy_outgoing *outgoing, hy_peer *peer) {
  hy_transfer *send = HY_CONTAINER(outgoing, hy_transfer, outgoing);
  if (!send->synchronous && may_go_unasked(&send->buffer, peer, peer->transport->eager_bytes)) {
    if (!send_eager(&send->buffer, peer, send->envelope)) return false;
    finish_outgoing(outgoing, peer);
    return true;
  }
  if (suits_push(send)) {
    outgoing->send = push;
    return push(outgoing, peer);
  }
  if (!suits_block(send)) return send_offer(send);
  if (peer->transport->reserve(peer, 0) == NULL) return false;
  send_block(send);
  return true;
}

static HY_NOINLINE int enqueue(hy_transfer *send, const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  int err = hy_transfer_begin(send, data);
  if (err != MPI_SUCCESS) return err;
  send->stage = HY_STAGE_QUEUED;
  send->peer = to;
  send->envelope = envelope;
  send->unwanted = false;
  send->ticket = 0;
  send->partner = 0;
  send->length = data->bytes;
  send->moved = 0;
  send->path = NULL;
  send->path_state = NULL;
  send->outgoing.send = send_first;
  bool unasked = data->bytes <= hy_max(to->transport->push_bytes, to->transport->eager_bytes);
  bool now = may_send_now(to, unasked ? data->bytes : 0);
  hy_backlog_append(to, &send->outgoing);
  if (now) send_first(&send->outgoing, to);
  return hy_transfer_begun(send);
}

int hy_transfer_send(hy_transfer *transfer, const hy_buffer *data, hy_peer *to, hy_envelope envelope,
                     int manner) {
  if ((manner & HY_SEND_SYNCHRONOUS) == 0 && hy_transfer_try_send(data, to, envelope)) return MPI_SUCCESS;
  transfer->synchronous = (manner & HY_SEND_SYNCHRONOUS) != 0;
  transfer->cancellable = (manner & HY_SEND_CANCELLABLE) != 0;
  transfer->whole = false;
  return enqueue(transfer, data, to, envelope);
}

int hy_transfer_send_piece(hy_transfer *transfer, const hy_buffer *data, hy_peer *to, hy_envelope envelope) {
  transfer->synchronous = transfer->cancellable = false;
  transfer->whole = true;
  return enqueue(transfer, data, to, envelope);
}

void hy_send_close_offer(hy_transfer *send) {
  send->stage = HY_STAGE_MOVING;
  if (!send->ready) send->resume = NULL;
  if (send->path != NULL && send->path->close != NULL) send->path->close(send);
}

/* The side that ruled the faster paths out tells the log why. */
static void fall_back(hy_transfer *send, const hy_reply *reply) {
  bool offered = send->path != NULL;
  send->partner = (uint64_t)reply->receive;
  send->length = reply->length;
  if (reply->kind == HY_REPLY_STREAM) {
    if (!offered) hy_trace(fragment_path(send->peer), send->peer->world_rank, send->length, send->path_state);
    send->moved = reply->moved;
    send->outgoing.send = stream;
    send->stage = HY_STAGE_STREAMING;
    hy_backlog_append(send->peer, &send->outgoing);
    if (send->unwanted) hy_send_let_go(send);
  } else if (reply->kind == HY_REPLY_PIPELINE) {
    if (!offered) hy_trace(HY_PATH_PIPELINE, send->peer->world_rank, send->length, explain_staging(send));
    hy_transfer_when_ready(send, send_staged);
  } else {
    hy_transfer_when_ready(send, send_whole);
  }
}

void hy_on_reply(hy_peer *from, const void *data, size_t bytes) {
  (void)bytes;
  const hy_reply *reply = data;
  hy_transfer *send = reply->send;
  if (reply->kind == HY_REPLY_TOO_LATE) {
    hy_transfer_end(send, MPI_SUCCESS);
    return;
  }
  hy_send_close_offer(send);
  if (reply->kind == HY_REPLY_CANCELLED) {
    send->status.cancelled = true;
    send->holds -=
        reply->length; /* a refused block ends by itself; an offer, and the offer in a long block, end here */
    hy_transfer_end(send, MPI_SUCCESS);
  } else if (reply->kind == HY_REPLY_TAKEN) {
    int err = reply->err;
    hy_transfer_end(
        send, err == MPI_SUCCESS ? err : hy_fail(err, "rank %d failed to take the data", from->world_rank));
  } else if (reply->kind == HY_REPLY_UNASKED) {
    hy_trace(HY_PATH_PIPELINE, from->world_rank, send->length, "its receive was not posted in time");
    hy_transfer_when_ready(send, send_unasked);
  } else {
    fall_back(send, reply);
  }
}

void hy_on_throttle(hy_peer *from, const void *data, size_t bytes) {
  (void)bytes;
  from->throttled = *(const bool *)data;
}
