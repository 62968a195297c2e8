/* runtime/p2p/message.h: a message that has arrived and is not yet delivered. It is also what an MPI_Message
 * stands for.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/p2p/transfer.h"

/* What is known of a message before its data. It starts a READY_TO_SEND packet, and a path's offer or the
 * enclosed data follows. */
typedef struct hy_header {
  hy_envelope envelope;
  int64_t bytes;
  hy_transfer *send; /* NULL if the sender waits for no reply */
  uint64_t piece_context;
  uint16_t ticket;      /* see protocol/cancel.c; 0 if the sender cannot withdraw the message alone */
  uint8_t slot;         /* the hy_path_slot that made the offer, or HY_SLOTS */
  uint8_t linger_looks; /* see protocol/linger.c; 0 if the sender may wait for good */
  bool enclosed;        /* the data is in the message itself */
  bool eager;           /* short device data follows as a piece, without waiting for a reply */
  bool on_device;
  bool whole;    /* the sender can give the data as one block */
  bool deferred; /* the data would have been sent eagerly, but for throttling */
  bool fetched;  /* see protocol/fetch.c: the enclosed data comes by a transfer of its own */
} hy_header;

typedef struct hy_message {
  hy_object object; /* these two are set only for the user's handle */
  hy_scope *scope;
  hy_unexpected queued;
  hy_endpoint *endpoint;
  hy_header header;     /* for a message that came with its data, `enclosed` is set */
  void *token;          /* for a block that is still at its sender */
  hy_transfer *receive; /* once matched */
  hy_completion step;
  struct hy_message *copy;  /* what will be received in its place, or NULL; see protocol/fetch.c */
  struct hy_pool *pool;     /* that it came from, or NULL */
  int64_t capacity, filled; /* of `data` */
  int64_t kept_bytes;       /* so much of the start is still in the transport's packets, which `room` lists */
  char *data;               /* `room`; or with kept packets, NULL until it is needed */
  char room[];
} hy_message;

/* What one with a few bytes of data takes. */
enum { HY_SMALLEST_MESSAGE_BYTES = 448 };

/* Only `endpoint`, `capacity` and the envelope and size in `header` are set; the rest is empty. */
hy_message *hy_message_create(hy_endpoint *from, hy_envelope envelope, int64_t bytes, int64_t capacity);
void hy_message_destroy(hy_message *message);

/* These two are for the handlers of a message's first and later packets. They keep the packet if they can,
 * which saves a copy. */
hy_message *hy_message_enclose(hy_endpoint *from, hy_envelope envelope, int64_t bytes, const void *data,
                               int64_t filled);
void hy_message_append(hy_message *message, const void *data, int64_t bytes);
/* Copies the first `bytes` of what has been appended to host memory. */
void hy_message_read(const hy_message *message, hy_span to, int64_t bytes);
/* Brings all that has been appended into `data`. */
void hy_message_gather(hy_message *message);

static inline hy_matcher *hy_matcher_for(hy_envelope envelope) {
  return &hy_messaging_of(hy_context_worker(envelope.context))->matcher;
}

static inline hy_matcher *hy_matcher_at(const hy_endpoint *endpoint) {
  return &hy_messaging_of(endpoint->worker)->matcher;
}

static inline hy_message *hy_message_oldest(hy_envelope pattern) {
  hy_unexpected *queued = hy_match_find_unexpected(hy_matcher_for(pattern), pattern);
  return queued != NULL ? HY_CONTAINER(queued, hy_message, queued) : NULL;
}

hy_message *hy_message_skip_cancelled(hy_message *found, hy_envelope pattern, bool taking);

/* The oldest waiting message that the pattern accepts. With `taking`, it can no longer be cancelled. */
static inline hy_message *hy_message_find(hy_envelope pattern, bool taking) {
  hy_message *found = hy_message_oldest(pattern);
  return found != NULL && HY_UNLIKELY(found->header.ticket != 0)
             ? hy_message_skip_cancelled(found, pattern, taking)
             : found;
}

/* For a matched probe: takes a message out of the queue until its receive takes it up. */
void hy_message_set_aside(hy_message *message);
static inline void hy_message_take_up(hy_message *message) { hy_list_remove(&message->queued.arrival); }

/* Receives a message that is in no queue, and destroys it. */
int hy_transfer_receive_message(hy_transfer *transfer, const hy_buffer *data, hy_message *message);
