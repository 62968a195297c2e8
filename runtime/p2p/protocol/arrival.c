/* What arrives at a receiver. Data goes straight into a posted host buffer; all else becomes a hy_message. */
#include "runtime/p2p/protocol/protocol.h"

static hy_transfer *take_posted(const hy_endpoint *from, hy_envelope envelope) {
  hy_posted *posted = hy_match_take_posted(hy_matcher_at(from), envelope);
  return posted != NULL ? HY_CONTAINER(posted, hy_transfer, posted) : NULL;
}

static bool takes_packets(const hy_transfer *receive) {
  return receive != NULL && !hy_memory_on_device(receive->buffer.memory);
}

static void hand_over(hy_message *message, hy_transfer *receive) {
  if (receive != NULL)
    hy_receive_take(receive, message);
  else
    hy_message_enqueue(message);
}

static inline void arrive_whole(hy_endpoint *from, hy_envelope envelope, const void *data, int64_t bytes) {
  hy_transfer *receive = take_posted(from, envelope);
  if (HY_LIKELY(takes_packets(receive)))
    hy_receive_whole(receive, from, envelope, data, bytes);
  else
    hand_over(hy_message_enclose(from, envelope, bytes, data, bytes), receive);
}

HY_FLATTEN void hy_on_eager(hy_endpoint *from, const void *data, size_t bytes) {
  const hy_envelope *envelope = data;
  arrive_whole(from, *envelope, envelope + 1, (int64_t)(bytes - sizeof *envelope));
}

/* endpoint->incoming is a hy_transfer, or a hy_message with this bit set. */
enum { INCOMING_MESSAGE = 1 };

static void fill_receive(hy_transfer *receive, const hy_fragment *fragment, int64_t bytes) {
  int64_t wanted = hy_min(bytes, receive->length - receive->moved); /* less in a truncated PUSH */
  if (wanted > 0) hy_buffer_write(&receive->buffer, receive->moved, fragment + 1, wanted);
  receive->moved += bytes;
  if (receive->moved == fragment->bytes) hy_transfer_end(receive, MPI_SUCCESS);
}

void hy_on_push(hy_endpoint *from, const void *data, size_t bytes) {
  const hy_fragment *fragment = data;
  int64_t filled = (int64_t)(bytes - sizeof *fragment);
  hy_transfer *receive = take_posted(from, fragment->envelope);
  if (takes_packets(receive)) {
    from->incoming = receive;
    hy_receive_match(receive, from, fragment->envelope, fragment->bytes);
    fill_receive(receive, fragment, filled);
  } else {
    hy_message *message = hy_message_enclose(from, fragment->envelope, fragment->bytes, fragment + 1, filled);
    from->incoming = (char *)message + INCOMING_MESSAGE;
    hand_over(message, receive);
  }
}

void hy_on_fragment(hy_endpoint *from, const void *data, size_t bytes) {
  const hy_fragment *fragment = data;
  int64_t filled = (int64_t)(bytes - sizeof *fragment);
  char *target = fragment->receive != NULL ? (char *)fragment->receive : from->incoming;
  if (((uintptr_t)target & INCOMING_MESSAGE) == 0) {
    fill_receive((hy_transfer *)(void *)target, fragment, filled);
    return;
  }
  hy_message *message = (hy_message *)(void *)(target - INCOMING_MESSAGE);
  hy_message_append(message, fragment + 1, filled);
  if (message->receive != NULL) hy_transfer_when_ready(message->receive, hy_receive_deliver);
}

void hy_receive_redirect(hy_transfer *receive, hy_message *message) {
  hy_message_read(message, hy_buffer_span(&receive->buffer, 0), hy_min(message->filled, receive->length));
  receive->moved = message->filled;
  message->endpoint->incoming = receive;
  hy_message_destroy(message);
}

void hy_on_ready_to_send(hy_endpoint *from, const void *data, size_t bytes) {
  const hy_header *header = data;
  hy_message *message =
      hy_message_create(from, header->envelope, header->bytes, (int64_t)(bytes - sizeof *header));
  message->header = *header;
  message->filled = message->capacity;
  hy_copy_bytes(message->data, (const char *)(header + 1), message->filled);
  if (header->ticket != 0 && hy_match_is_awaited(hy_matcher_at(from), header->envelope) &&
      !hy_ticket_redeem(message)) {
    hy_message_destroy(message);
    return;
  }
  hy_transfer *receive = take_posted(from, header->envelope);
  if (receive == NULL && header->linger_looks > 0) hy_linger_watch(from->worker);
  hand_over(message, receive);
}

void hy_on_block(hy_endpoint *from, const hy_block_label *label, void *data, int64_t bytes, bool held) {
  hy_block_envelope block;
  memcpy(&block, label, sizeof block);
  if (!held) {
    arrive_whole(from, block.envelope, data, bytes);
    return;
  }
  hy_message *message = hy_message_create(from, block.envelope, bytes, 0);
  message->token = data;
  message->header.send = block.send;
  message->header.piece_context = block.piece_context;
  message->header.slot = HY_SLOTS;
  hand_over(message, take_posted(from, block.envelope));
}
