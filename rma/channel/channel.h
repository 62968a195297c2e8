/* rma/channel/channel.h: the ordered conversation with one member of a window.
 * A packet is a head and then records. Requests are served one at a time, in order, and acknowledged by the
 * running total of their costs, which every head carries; so a flush sends nothing of its own. A request
 * leaves at once if none is under way, and otherwise shares the next packet. Notices act on arrival.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "rma/access/operation.h"

typedef enum hy_record_kind {
  /* Requests. The kinds below HY_ACCESS_KINDS are accesses to `bytes` at a window address. */
  HY_RECORD_MORE = HY_ACCESS_KINDS, /* the next piece of that access's operand; `address` is its offset */
  HY_RECORD_LAYOUT,                 /* a piece, at that offset, of the layout of `bytes` for later accesses */
  HY_RECORD_WRITE_HALF, /* the target copies `bytes` from, or to, the origin's address in the payload */
  HY_RECORD_READ_HALF,
  HY_RECORD_ASK,  /* for a grant */
  HY_RECORD_LOCK, /* these two have a hy_epoch for an address */
  HY_RECORD_UNLOCK,
  HY_RECORD_COMPLETE, /* keeps its place among the requests, and is not acknowledged */
  /* Notices. */
  HY_RECORD_POST,
  HY_RECORD_RESULT,  /* the next piece for the oldest access that awaits one */
  HY_RECORD_REFUSAL, /* `bytes` is an error class, the payload its cause, and the flags are the access's */
  HY_RECORD_HALF_FAILED,
  HY_RECORD_GRANT,
  HY_RECORD_REVOKE,
  HY_RECORD_RETURN,
} hy_record_kind;

/* Where an access's data travels. Without a flag, the operand is the payload. */
enum { HY_USES_LAYOUT = 1, HY_OPERAND_APART = 2, HY_RESULT_APART = 4, HY_RESULT_IN_RECORDS = 8 };
enum { HY_APART = HY_OPERAND_APART | HY_RESULT_APART };
enum { HY_RECORD_PAYLOAD = 4096 };

/* The payload follows, padded to 8 bytes. */
typedef struct hy_record {
  uint8_t kind, flags;
  uint16_t op, basic; /* the values of predefined handles */
  uint16_t payload_bytes;
  int64_t address, bytes;
} hy_record;

static inline size_t hy_record_size(const hy_record *record) {
  return sizeof *record + ((record->payload_bytes + 7U) & ~7U);
}

/* What a request counts against its origin's credit: all that the target may have to hold for it. A long
 * operand that travels apart stays at the origin until the target receives it. */
static inline size_t hy_record_cost(const hy_record *record) {
  bool holds_operand = record->flags & HY_OPERAND_APART && record->bytes < HY_HELD_BLOCK_BYTES;
  bool holds_result = record->flags & HY_RESULT_IN_RECORDS && record->payload_bytes == 0;
  return hy_record_size(record) + (holds_operand || holds_result ? record->bytes : 0);
}

/* Data that travels apart is cut into pieces of this size, each a transfer. The target takes them in turn, so
 * its memory does not grow with the access. An accumulate's piece passes through a staging buffer. */
static inline int64_t hy_piece_bytes(const hy_access *access) {
  enum { IN_PLACE_BYTES = 4 << 20 };
  return hy_access_atomic(access->kind) ? HY_STAGING_BYTES - HY_STAGING_BYTES % access->basic->size
                                        : IN_PLACE_BYTES;
}

typedef struct hy_channel {
  hy_member *member;
  char *outbox; /* the packet that is being filled, or NULL */
  size_t filled;

  /* This process as the origin. The marks are values of `requested`. */
  uint64_t requested, acknowledged;
  uint64_t flushed_at, updated_at, locked_at, asked_at;
  hy_link operations, fetches;
  hy_link busy_link;
  bool busy;
  bool unflushed; /* UCX has puts that it has not confirmed */
  bool streaming; /* a thread is between the records of one access */
  bool halves_fail;
  unsigned misses;
  unsigned accesses_apart; /* so far: those with data that travels apart */
  hy_type *described;      /* a reference to the type whose layout the target has */

  /* This process as the target. */
  uint64_t served, reported;
  struct hy_server *server;
} hy_channel;

HY_COLD hy_channel *hy_channel_create(hy_member *member);
void hy_channel_destroy(hy_member *member);
hy_packet_handler hy_channel_receive;

static inline hy_channel *hy_channel_of(hy_member *member) {
  return HY_LIKELY(member->channel != NULL) ? member->channel : hy_channel_create(member);
}

static inline void hy_channel_mark_busy(hy_channel *channel) {
  if (!channel->busy) hy_list_append(&channel->member->win->busy, &channel->busy_link);
  channel->busy = true;
}

/* Whether the target may still have accumulates of ours to apply. `channel` may be NULL. */
static inline bool hy_channel_updating(const hy_channel *channel) {
  return channel != NULL && channel->acknowledged < channel->updated_at;
}

/* Returns the place of the record's payload, to be filled before the engine next runs. */
void *hy_channel_append(hy_channel *channel, const hy_record *record);
/* Takes back the record that was just appended. */
static inline void hy_channel_retract(hy_channel *channel, const hy_record *record) {
  channel->filled -= hy_record_size(record);
}
/* Sends a request of any size that the transport takes, with its payload packed straight from `from`. Returns
 * false while there is no room. */
bool hy_channel_stream(hy_channel *channel, const hy_record *record, const hy_span *from);
/* Sends whatever records and acknowledgement are waiting. */
void hy_channel_push(hy_channel *channel);
/* Sends a record that has only an address, and is not acknowledged. */
void hy_channel_tell(hy_member *member, hy_record_kind kind, int64_t address);
/* Sends a request that has only an address, and returns its mark. */
uint64_t hy_channel_request(hy_channel *channel, hy_record_kind kind, int64_t address);
/* Waits until the target has served everything up to the mark. */
void hy_channel_await(hy_channel *channel, uint64_t mark);
/* Opens that epoch towards a member on another node. Later requests wait there until the lock is held. */
void hy_channel_lock(hy_member *member, hy_epoch epoch);

/* The envelope of an operand or a result that travels apart, from that rank. Origin and target both count
 * such accesses, and the number keeps the pieces of different ones apart. */
static inline hy_envelope hy_channel_envelope(const hy_win *win, int rank, unsigned number, int flag) {
  int tag = (int)(number % (1U << 28) * 2 + (flag == HY_RESULT_APART));
  hy_envelope envelope = {win->comm->context | HY_STREAM_WINDOW, rank, tag};
  return envelope;
}

/* The origin's side of an access, in request.c. `reason` says why it is a request. */
int hy_request_access(const hy_rma_call *call, bool to_device, const char *reason);
void hy_request_take_result(hy_channel *channel, const hy_record *record);
void hy_request_take_refusal(hy_channel *channel, const hy_record *record);

/* Puts and gets that the kernel copies between two processes, in direct.c. The first returns NULL when the
 * access is complete, or else the reason why it should be a request. */
const char *hy_direct_access(const hy_rma_call *call, char *buffer, int64_t owner_shift);
void hy_direct_serve_half(hy_channel *channel, const hy_record *record);

/* The target's side, in serve.c. The record lasts only for the call. */
void hy_serve(hy_channel *channel, const hy_record *record);
void hy_server_destroy(struct hy_server *server);
