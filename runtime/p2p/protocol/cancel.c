/* Cancelling. Inside a node, a send's fate is settled without the receiver. Its rendezvous has a ticket, a
 * word that both processes can reach, and the match and the cancellation race to clear it. Elsewhere the
 * receiver is asked. Whenever the end of a cancelled transfer is up to the other process, that process's
 * progress thread keeps watch, because the wait must return whatever the application there does
 * (MPI-5.0 3.8.4). */
#include <stdlib.h>

#include "runtime/engine/progress_thread.h"
#include "runtime/p2p/protocol/protocol.h"

/* Tickets are mostly cleared in the order of their issue, so a short search finds a free word. */
enum { WORDS_TRIED = 16 };

/* A word holds its message's piece_context, which is unique, or 0 while it is free. It orders no other
 * memory. */
static bool clear(uint64_t *word, uint64_t context) {
  return __atomic_compare_exchange_n(word, &context, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static uint64_t *word_of(hy_endpoint *endpoint, bool outgoing, uint16_t ticket) {
  return endpoint->transport->shared_words(endpoint, outgoing) + (ticket - 1);
}

uint16_t hy_ticket_issue(const hy_transfer *send) {
  hy_endpoint *endpoint = send->endpoint;
  for (int tries = 0; tries < WORDS_TRIED && endpoint->transport->shared_words != NULL; tries++) {
    endpoint->last_ticket = endpoint->last_ticket % HY_SHARED_WORDS + 1;
    uint64_t *word = word_of(endpoint, true, endpoint->last_ticket);
    if (__atomic_load_n(word, __ATOMIC_RELAXED) != 0) continue;
    /* The READY_TO_SEND packet publishes this store. */
    __atomic_store_n(word, send->piece_context, __ATOMIC_RELAXED);
    return endpoint->last_ticket;
  }
  return 0;
}

bool hy_ticket_redeem(hy_message *message) {
  hy_header *header = &message->header;
  if (header->ticket != 0 && !clear(word_of(message->endpoint, false, header->ticket), header->piece_context))
    return false;
  header->ticket = 0;
  return true;
}

static void drop(hy_message *message) {
  hy_message_dequeue(message);
  hy_message_destroy(message);
}

HY_NOINLINE hy_message *hy_message_skip_cancelled(hy_message *found, hy_envelope pattern, bool taking) {
  for (; found != NULL && found->header.ticket != 0; found = hy_message_oldest(pattern)) {
    const uint64_t *word = word_of(found->endpoint, false, found->header.ticket);
    if (taking ? hy_ticket_redeem(found)
               : __atomic_load_n(word, __ATOMIC_RELAXED) == found->header.piece_context)
      break;
    drop(found);
  }
  return found;
}

void hy_message_set_aside(hy_message *message) {
  hy_message_dequeue(message);
  hy_list_append(&hy_messaging_of(message->endpoint->worker)->probed, &message->queued.arrival);
}

static hy_message *find_announced(const hy_link *list, const hy_endpoint *from, const hy_transfer *send) {
  for (hy_link *link = list->prev; link != list; link = link->prev) {
    hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
    if (message->endpoint == from && message->header.send == send) return message;
  }
  return NULL;
}

typedef struct cancellation {
  hy_transfer *send;
  bool settled; /* a ticket has decided, so the send waits for no answer */
} cancellation;

void hy_on_cancel(hy_endpoint *from, const void *data, size_t bytes) {
  (void)bytes;
  const cancellation *asked = data;
  hy_reply reply = {.send = asked->send, .kind = HY_REPLY_TOO_LATE};
  hy_message *message = find_announced(&hy_matcher_at(from)->arrivals, from, asked->send);
  if (message != NULL) {
    reply.kind = HY_REPLY_CANCELLED;
    reply.length = message->token == NULL || message->header.bytes > HY_LONG_BLOCK_BYTES;
    if (message->token != NULL) from->transport->blocks->refuse(from, message->token);
    drop(message);
  } else if ((message = find_announced(&hy_messaging_of(from->worker)->probed, from, asked->send)) != NULL) {
    hy_message_fetch(message); /* it can no longer be cancelled */
  }
  if (!asked->settled) hy_packet_send(from, HY_PACKET_REPLY, &reply, sizeof reply, NULL, 0);
}

static void end_cancelled(hy_transfer *transfer) {
  transfer->stage = HY_STAGE_CANCELLED;
  transfer->status = HY_STATUS_EMPTY;
  transfer->status.cancelled = true;
  hy_transfer_end(transfer, MPI_SUCCESS);
}

/* Processes that talk across nodes are always watched. */
static void rely_on(const hy_endpoint *endpoint) {
  if (hy_peer_is_local(endpoint->peer) && endpoint->peer != hy_peers.self)
    hy_progress_thread_watch(endpoint->peer->doorbell);
}

static void cancel_rendezvous(hy_transfer *send) {
  bool settled = send->ticket != 0;
  bool withdrawn = settled && clear(word_of(send->endpoint, true, send->ticket), send->piece_context);
  send->stage = HY_STAGE_MOVING;
  hy_packet_send(send->endpoint, HY_PACKET_CANCEL, &(cancellation){send, settled}, sizeof(cancellation), NULL,
                 0);
  if (withdrawn) {
    hy_send_end_rendezvous(send);
    end_cancelled(send);
    return;
  }
  if (!settled) send->holds++; /* until the answer */
  rely_on(send->endpoint);
}

static void free_copy(hy_completion *done, int err) {
  (void)err;
  free(HY_CONTAINER(done, hy_transfer, done));
}

/* Without memory for a copy, the send stays as it is. */
void hy_send_let_go(hy_transfer *send) {
  int64_t left = send->length - send->moved;
  hy_transfer *copy = malloc(sizeof *copy + left);
  if (copy == NULL) {
    rely_on(send->endpoint);
    return;
  }
  hy_buffer_read(&send->buffer, send->moved, copy + 1, left);
  *copy = *send;
  copy->buffer = hy_buffer_of_bytes(copy + 1, left);
  copy->buffer.skip = -send->moved;
  copy->done.run = free_copy;
  copy->holds = 1;
  hy_list_append(&send->outgoing.link, &copy->outgoing.link);
  hy_backlog_remove(&send->outgoing);
  send->stage = HY_STAGE_MOVING;
  hy_transfer_end(send, MPI_SUCCESS);
}

void hy_transfer_cancel(hy_transfer *transfer) {
  transfer->unwanted = true;
  if (transfer->stage == HY_STAGE_ANNOUNCED) {
    cancel_rendezvous(transfer);
  } else if (transfer->stage == HY_STAGE_STREAMING) {
    hy_send_let_go(transfer);
  } else if (transfer->stage == HY_STAGE_POSTED) {
    hy_match_withdraw(hy_matcher_for(transfer->posted.entry.key), &transfer->posted);
    end_cancelled(transfer);
  } else if (transfer->stage == HY_STAGE_QUEUED) {
    hy_backlog_remove(&transfer->outgoing);
    end_cancelled(transfer);
  } else if (transfer->stage == HY_STAGE_MOVING) {
    rely_on(transfer->endpoint);
  }
}
