/* runtime/p2p/protocol/protocol.h: what the two sides of a transfer say to each other, and what the files of
 * this folder share. A message's first packet is one of:
 *   EAGER          the envelope and all the data;
 *   PUSH           the envelope and some data, with FRAGMENTs following at once;
 *   a block        the envelope and data that the transport moves by itself;
 *   READY_TO_SEND  the envelope alone, which begins a rendezvous. After the match, a REPLY says that the
 * receiver has taken the data, or clears the sender to send it. docs/internals/architecture.md has a
 * diagram of the stages. Threads: the caller holds the worker's lock. */
#pragma once
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/copy.h"
#include "runtime/p2p/flow.h"
#include "runtime/p2p/path.h"

/* A send is STREAMING while it waits in the backlog with fragments left, or for its last packet to leave. A
 * CANCELLED transfer may still wait for the GPU work that was queued before it. */
enum {
  HY_STAGE_POSTED,
  HY_STAGE_QUEUED,
  HY_STAGE_ANNOUNCED,
  HY_STAGE_STREAMING,
  HY_STAGE_MOVING,
  HY_STAGE_CANCELLED
};

/* Heads PUSH and FRAGMENT packets. Its size starts their data on a cache line of a ring. */
typedef struct hy_fragment {
  hy_transfer *receive; /* NULL for the parts of a PUSH */
  hy_envelope envelope; /* these two in a PUSH only */
  int64_t bytes;
  char padding[24];
} hy_fragment;

typedef enum hy_reply_kind {
  HY_REPLY_FINISHED,
  HY_REPLY_CLEAR_TO_STREAM, /* as FRAGMENTs */
  HY_REPLY_CLEAR_TO_STAGE,  /* as the pieces of a pipeline */
  HY_REPLY_CLEAR_TO_SEND,   /* a pipeline of one piece, with no staging */
  HY_REPLY_SEND_EAGERLY,    /* before any match: send the data as if no path had been offered */
  HY_REPLY_CANCELLED,
  HY_REPLY_TOO_LATE, /* to cancel */
} hy_reply_kind;

typedef struct hy_reply {
  hy_transfer *send, *receive;
  int64_t length, moved; /* a stream starts after what the receiver has moved by itself */
  hy_reply_kind kind;
  int err;
} hy_reply;

typedef struct hy_block_envelope {
  hy_envelope envelope;
  hy_transfer *send;
  uint64_t piece_context; /* for long blocks only */
} hy_block_envelope;

/* A receiver that cannot take a block as it is must copy it whole. A longer block than this also begins a
 * rendezvous: a REPLY says that it is being taken, or that it was refused and how to send the data instead.
 */
enum { HY_LONG_BLOCK_BYTES = 4 << 20 };

/* The most device data that is sent eagerly, so that a short send need not wait for its receive. */
enum { HY_DEVICE_EAGER_BYTES = 4096 };

/* Gives the transfer two holds: its own end, and the return of the call that starts it. */
int hy_transfer_order(hy_transfer *transfer);
static inline int hy_transfer_begin(hy_transfer *transfer, const hy_buffer *data) {
  if (data != &transfer->buffer) hy_buffer_assign(&transfer->buffer, data);
  transfer->status.error = MPI_SUCCESS;
  transfer->status.cancelled = false;
  transfer->holds = 2;
  transfer->ready = !hy_memory_on_device(data->memory) || data->ordered;
  return HY_LIKELY(transfer->ready) ? MPI_SUCCESS : hy_transfer_order(transfer);
}

/* What that call returns. */
static inline int hy_transfer_begun(hy_transfer *transfer) {
  return --transfer->holds == 0 ? hy_transfer_outcome(transfer) : HY_PENDING;
}

/* Drops a hold. The first error stays. */
static inline void hy_transfer_end(hy_transfer *transfer, int err) {
  hy_error_note(&transfer->status.error, &transfer->cause, err);
  if (--transfer->holds == 0) transfer->done.run(&transfer->done, hy_transfer_outcome(transfer));
}

/* For transfer->step. */
void hy_transfer_end_step(hy_completion *step, int err);

/* Both take a buffer in host memory. */
static inline void hy_buffer_read(const hy_buffer *data, int64_t offset, void *packed, int64_t bytes) {
  hy_span to = hy_span_of_host(packed), from = hy_buffer_span(data, offset);
  hy_copy_on_host(&to, &from, bytes);
}

static inline void hy_buffer_write(const hy_buffer *data, int64_t offset, const void *packed, int64_t bytes) {
  hy_span to = hy_buffer_span(data, offset), from = hy_span_of_host(packed);
  hy_copy_on_host(&to, &from, bytes);
}

/* Whether the transport can move the buffer by itself. */
static inline bool hy_transfer_is_block(const hy_transfer *transfer) {
  const hy_block_calls *blocks = transfer->endpoint->transport->blocks;
  if (blocks == NULL || !hy_memory_on_device(transfer->buffer.memory)) return blocks != NULL;
  return hy_buffer_contiguous(&transfer->buffer) && blocks->takes_device(transfer->buffer.memory.device);
}

/* Whether data that is not a block should be packed on its GPU, for network cards to move from there. A
 * shorter message would be copied on arrival. */
static inline bool hy_transfer_stays_on_device(const hy_transfer *transfer) {
  return hy_memory_on_device(transfer->buffer.memory) &&
         hy_transfer_has_gpudirect(transfer->endpoint->peer, transfer->buffer.memory.device,
                                   transfer->length);
}

/* send.c */
int hy_transfer_send_piece(hy_transfer *transfer, const hy_buffer *data, hy_endpoint *to,
                           hy_envelope envelope);
void hy_send_end_rendezvous(hy_transfer *send);
hy_packet_handler hy_on_reply, hy_on_throttle;

/* arrival.c */
hy_packet_handler hy_on_eager, hy_on_push, hy_on_fragment, hy_on_ready_to_send;
hy_block_handler hy_on_block;
/* Lets the rest of a PUSH that has begun to fill the message go straight into a host buffer. */
void hy_receive_redirect(hy_transfer *receive, hy_message *message);

/* receive.c. Matching fills the status and `length`; taking also delivers the message and frees it. */
void hy_receive_match(hy_transfer *receive, hy_endpoint *from, hy_envelope envelope, int64_t bytes);
void hy_receive_take(hy_transfer *receive, hy_message *message);
/* Matches, fills and ends a receive in host memory. */
void hy_receive_whole(hy_transfer *receive, hy_endpoint *from, hy_envelope envelope, const void *data,
                      int64_t bytes);
void hy_receive_deliver(hy_transfer *receive);
void hy_reply_send(const hy_transfer *receive, hy_reply_kind kind, int err);

/* pipeline.c. `kind` is HY_REPLY_CLEAR_TO_STAGE, HY_REPLY_CLEAR_TO_SEND, or HY_REPLY_FINISHED for data that
 * is sent eagerly.
 */
void hy_pipeline_start(hy_transfer *transfer, bool sending, hy_reply_kind kind);

/* cancel.c. Issuing returns 0 if there is no ticket to give. Redeeming fails if the sender has cancelled. */
uint16_t hy_ticket_issue(const hy_transfer *send);
bool hy_ticket_redeem(hy_message *message);
/* Ends a send that is STREAMING. The rest of its data leaves from a copy. */
void hy_send_let_go(hy_transfer *send);
hy_packet_handler hy_on_cancel;

/* fetch.c. The message is a rendezvous or a held block, and its ticket has been redeemed. */
void hy_message_fetch(hy_message *message);

/* linger.c. Call when a message with `linger_looks` has been queued. */
void hy_linger_watch(hy_worker *worker);

/* self.c */
extern const hy_path hy_path_self;
