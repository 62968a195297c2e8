/* The receiving side of a transfer, from the match on. */
#include <inttypes.h>

#include "runtime/base/trace.h"
#include "runtime/p2p/protocol/protocol.h"

static HY_COLD void truncate_to_fit(hy_transfer *receive) {
  int err = hy_fail(MPI_ERR_TRUNCATE,
                    "the message from rank %d with tag %d has %" PRId64
                    " bytes, and the receive buffer holds %" PRId64,
                    receive->status.source, receive->status.tag, receive->length, receive->buffer.bytes);
  hy_error_note(&receive->status.error, &receive->cause, err);
  receive->length = receive->status.bytes = receive->buffer.bytes;
}

void hy_receive_match(hy_transfer *receive, hy_endpoint *from, hy_envelope envelope, int64_t bytes) {
  receive->stage = HY_STAGE_MOVING;
  receive->endpoint = from;
  receive->status.source = envelope.source;
  receive->status.tag = envelope.tag;
  receive->length = receive->status.bytes = bytes;
  receive->moved = 0;
  if (HY_UNLIKELY(bytes > receive->buffer.bytes)) truncate_to_fit(receive);
}

void hy_receive_whole(hy_transfer *receive, hy_endpoint *from, hy_envelope envelope, const void *data,
                      int64_t bytes) {
  hy_receive_match(receive, from, envelope, bytes);
  hy_buffer_write(&receive->buffer, 0, data, receive->length);
  hy_transfer_end(receive, MPI_SUCCESS);
}

void hy_reply_send(const hy_transfer *receive, hy_reply_kind kind, int err) {
  hy_reply reply = {
      (hy_transfer *)receive->partner, (hy_transfer *)receive, receive->length, receive->moved, kind, err};
  hy_packet_send(receive->endpoint, HY_PACKET_REPLY, &reply, sizeof reply, NULL, 0);
}

void hy_rendezvous_taken(hy_transfer *receive, int err) {
  if (receive->partner != 0) hy_reply_send(receive, HY_REPLY_FINISHED, err);
  hy_transfer_end(receive, err);
}

/* Returns the path that will carry the data. */
static hy_path_id fall_back(hy_transfer *receive) {
  const hy_transport *transport = receive->endpoint->transport;
  bool on_host = !receive->from_device && !hy_memory_on_device(receive->buffer.memory);
  if (on_host && (transport->blocks == NULL || receive->length <= transport->eager_bytes)) {
    hy_reply_send(receive, HY_REPLY_CLEAR_TO_STREAM, MPI_SUCCESS);
    return HY_PATH_SHM_RING;
  }
  hy_pipeline_start(
      receive, false,
      receive->whole && hy_transfer_is_block(receive) ? HY_REPLY_CLEAR_TO_SEND : HY_REPLY_CLEAR_TO_STAGE);
  return HY_PATH_PIPELINE;
}

void hy_rendezvous_decline(hy_transfer *receive, const char *reason) {
  int peer_index = receive->endpoint->peer->index;
  int64_t length = receive->length;
  hy_trace(fall_back(receive), peer_index, length, reason);
}

static void on_copied(hy_completion *step, int err) {
  hy_message *message = HY_CONTAINER(step, hy_message, step);
  hy_transfer *receive = message->receive;
  hy_message_destroy(message);
  hy_rendezvous_taken(receive, err);
}

static void copy_enclosed(hy_completion *step, int err) {
  hy_message *message = HY_CONTAINER(step, hy_message, step);
  hy_span to = hy_buffer_span(&message->receive->buffer, 0);
  if (err == MPI_SUCCESS && !hy_memory_on_device(to.memory)) {
    hy_message_read(message, to, message->receive->length);
    on_copied(step, err);
    return;
  }
  hy_message_gather(message);
  hy_span from = hy_span_of_host(message->data);
  step->run = on_copied;
  hy_completion_follow(step, err == MPI_SUCCESS ? hy_copy(&to, &from, message->receive->length, step) : err);
}

/* A block that has landed in scratch memory on the receive buffer's GPU has its address in path_state. */
static hy_span landing_place(const hy_transfer *receive) {
  return (hy_span){.base = receive->path_state, .memory = hy_gpu_memory(receive->buffer.memory.device)};
}

static void on_unpacked(hy_completion *step, int err) {
  hy_span packed = landing_place(HY_CONTAINER(step, hy_transfer, step));
  hy_device->scratch_release(&packed);
  hy_transfer_end_step(step, err);
}

static void unpack_on_device(hy_completion *step, int err) {
  const hy_transfer *receive = HY_CONTAINER(step, hy_transfer, step);
  hy_span to = hy_buffer_span(&receive->buffer, 0), packed = landing_place(receive);
  step->run = on_unpacked;
  hy_completion_follow(step, err == MPI_SUCCESS ? hy_copy(&to, &packed, receive->length, step) : err);
}

static bool takes_block(const hy_transfer *receive, const hy_message *held) {
  return held->header.bytes == receive->length && hy_transfer_is_block(receive);
}

/* A block arrives whole, so one that is too long or cannot reach the buffer goes through a copy. */
static void accept_block(hy_transfer *receive, const hy_message *held) {
  int64_t bytes = held->header.bytes;
  hy_span to = hy_buffer_span(&receive->buffer, 0);
  hy_completion *done = &receive->step;
  done->run = hy_transfer_end_step;
  if (bytes > HY_LONG_BLOCK_BYTES) hy_reply_send(receive, HY_REPLY_FINISHED, MPI_SUCCESS);
  receive->partner = 0;
  if (!takes_block(receive, held) && hy_transfer_stays_on_device(receive) &&
      hy_device->scratch_acquire(to.memory.device, bytes, &to) == MPI_SUCCESS) {
    receive->path_state = to.base;
    done->run = unpack_on_device;
  } else if (!takes_block(receive, held)) {
    hy_message *copy = hy_message_create(held->endpoint, held->header.envelope, bytes, bytes);
    copy->receive = receive;
    to = hy_span_of_host(copy->data);
    done = &copy->step;
    done->run = copy_enclosed;
  } else if (to.memory.kind == HY_MEMORY_STAGING && hy_transfer_divert != NULL) {
    hy_transfer_divert(receive->endpoint->peer, bytes, &to);
  }
  hy_completion_follow(
      done, receive->endpoint->transport->blocks->accept(receive->endpoint, held->token, &to, bytes, done));
}

static void answer_ready_to_send(hy_transfer *receive, const hy_message *message) {
  const hy_header *header = &message->header;
  receive->piece_context = header->piece_context;
  receive->whole = header->whole;
  receive->from_device = header->on_device;
  if (header->eager)
    hy_pipeline_start(receive, false, HY_REPLY_FINISHED);
  else if (receive->length == 0)
    hy_rendezvous_taken(receive, MPI_SUCCESS);
  else if (header->slot == HY_SLOTS)
    fall_back(receive);
  else if (hy_paths[header->slot] == NULL)
    hy_rendezvous_decline(receive, "this process cannot use the sender's path");
  else
    hy_paths[header->slot]->take(receive, message->data, message->filled);
}

void hy_receive_deliver(hy_transfer *receive) {
  hy_message *message = receive->path_state;
  if (!message->header.enclosed) {
    if (message->token != NULL && message->header.bytes > HY_LONG_BLOCK_BYTES &&
        !takes_block(receive, message)) {
      receive->endpoint->transport->blocks->refuse(receive->endpoint, message->token);
      message->token = NULL;
    }
    if (message->token != NULL)
      accept_block(receive, message);
    else
      answer_ready_to_send(receive, message);
    hy_message_destroy(message);
  } else if (message->filled == message->header.bytes) {
    copy_enclosed(&message->step, MPI_SUCCESS);
  } else if (!hy_memory_on_device(receive->buffer.memory) && !message->header.fetched) {
    hy_receive_redirect(receive, message);
  }
}

HY_NOINLINE void hy_receive_take(hy_transfer *receive, hy_message *message) {
  hy_message *copy = message->copy;
  if (copy != NULL) {
    hy_message_destroy(message);
    message = copy;
  }
  hy_receive_match(receive, message->endpoint, message->header.envelope, message->header.bytes);
  receive->partner = (uint64_t)message->header.send;
  receive->path_state = message;
  message->receive = receive;
  hy_transfer_when_ready(receive, hy_receive_deliver);
}

int hy_transfer_receive_message(hy_transfer *transfer, const hy_buffer *data, hy_message *message) {
  /* The sender must be answered whatever has gone wrong here. */
  int err = hy_transfer_begin(transfer, data);
  hy_error_note(&transfer->status.error, &transfer->cause, err);
  hy_receive_take(transfer, message);
  return hy_transfer_begun(transfer);
}

/* Most have come whole, and their senders wait for nothing. */
static HY_NOINLINE HY_FLATTEN void take_waiting(hy_transfer *receive, hy_message *message) {
  const hy_header *header = &message->header;
  hy_message_dequeue(message);
  if (header->enclosed && header->send == NULL && message->filled == header->bytes &&
      !hy_memory_on_device(receive->buffer.memory)) {
    hy_receive_match(receive, message->endpoint, header->envelope, header->bytes);
    hy_message_read(message, hy_buffer_span(&receive->buffer, 0), receive->length);
    hy_message_destroy(message);
    hy_transfer_end(receive, MPI_SUCCESS);
  } else {
    hy_receive_take(receive, message);
  }
}

int hy_transfer_receive(hy_transfer *transfer, const hy_buffer *data, hy_envelope envelope) {
  int err = hy_transfer_begin(transfer, data);
  if (HY_UNLIKELY(err != MPI_SUCCESS)) {
    transfer->status = HY_STATUS_EMPTY;
    return err;
  }
  hy_message *message = hy_message_find(envelope, true);
  if (message == NULL) {
    transfer->stage = HY_STAGE_POSTED;
    hy_match_post(hy_matcher_for(envelope), &transfer->posted, envelope);
  } else {
    take_waiting(transfer, message);
  }
  return hy_transfer_begun(transfer);
}
