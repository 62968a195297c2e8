/* rma/channel/channel.h: the ordered stream of packets between this process and one member of a window.
 * A packet is a header and then records, each a request or a notice. The target serves requests one at a
 * time, in order. It acknowledges them by a position, the running total of their costs, which every header
 * carries, so a flush sends nothing of its own. A request leaves at once if none is under way, and otherwise
 * shares the next packet. A notice takes effect when it arrives, and is not acknowledged.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/access/operation.h"

typedef enum hy_record_kind {
  /* Requests. The kinds below HY_ACCESS_KINDS are accesses to `bytes` at a window address. */
  HY_RECORD_MORE = HY_ACCESS_KINDS, /* the next piece of that access's operand; `address` is its offset */
  HY_RECORD_LAYOUT,     /* a piece, at that offset, of the layout of `bytes` for later accesses; 0 for none */
  HY_RECORD_WRITE_HALF, /* the target copies `bytes` from the origin's address in the payload to its window */
  HY_RECORD_READ_HALF,  /* and the reverse */
  HY_RECORD_ASK_KEYS,   /* to the region that holds the address */
  HY_RECORD_ASK_TABLE_KEY,
  HY_RECORD_LOCK, /* these two have a hy_epoch for an address */
  HY_RECORD_UNLOCK,
  HY_RECORD_COMPLETE, /* keeps its place among the requests, and is not acknowledged */
  /* Notices. */
  HY_RECORD_POST,
  HY_RECORD_RESULT,  /* the next piece for the oldest access that awaits one */
  HY_RECORD_REFUSAL, /* `bytes` is an error class, the payload its cause, and the flags are the access's */
  HY_RECORD_HALF_FAILED,
  HY_RECORD_KEYS, /* the payload is a hy_region_keys */
  HY_RECORD_TABLE_KEY,
  HY_RECORD_TABLE_READ, /* see hy_directory_take_report */
  HY_RECORD_REVOKE,     /* the keys to the region that starts at the address */
  HY_RECORD_REVOKED,    /* the answer, once no access uses them */
} hy_record_kind;

/* How an access's data travels. Separate data is sent as point-to-point messages. Without a flag, the operand
 * is the record's payload. */
enum { HY_USES_LAYOUT = 1, HY_OPERAND_SEPARATE = 2, HY_RESULT_SEPARATE = 4, HY_RESULT_IN_RECORDS = 8 };
enum { HY_SEPARATE = HY_OPERAND_SEPARATE | HY_RESULT_SEPARATE };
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
 * operand that travels separately stays at the origin until the target receives it. */
static inline size_t hy_record_cost(const hy_record *record) {
  /* Such a get needs no acknowledgement, which would be a packet of its own: its result shows that it is
   * served. */
  if (record->kind == HY_GET && record->flags & HY_RESULT_SEPARATE) return 0;
  bool holds_operand = record->flags & HY_OPERAND_SEPARATE && record->bytes < HY_HELD_BLOCK_BYTES;
  bool holds_result = record->flags & HY_RESULT_IN_RECORDS && record->payload_bytes == 0;
  return hy_record_size(record) + (holds_operand || holds_result ? record->bytes : 0);
}

/* Data that travels separately is cut into pieces of this size, each a transfer. The target takes them in
 * turn, so its memory does not grow with the access. An accumulate's piece passes through a staging buffer.
 */
static inline int64_t hy_piece_bytes(const hy_access *access) {
  enum { IN_PLACE_BYTES = 4 << 20 };
  return hy_access_atomic(access->kind) ? HY_STAGING_BYTES - HY_STAGING_BYTES % access->basic->size
                                        : IN_PLACE_BYTES;
}

typedef struct hy_packet_header {
  uint32_t window_id; /* at the receiver */
  int32_t rank;       /* of the sender */
  uint64_t served;    /* the position up to which the sender has served the receiver's requests */
} hy_packet_header;

enum { HY_OUTBOX_BYTES = HY_PACKET_BYTES - sizeof(hy_packet_header) };

typedef struct hy_channel {
  hy_member *member;
  hy_endpoint *endpoint;
  char *outbox; /* the packet that is being filled, or NULL */
  size_t filled;

  /* This process as the origin. All five are positions. The last three are those of the latest request before
   * a flush, and of the latest accumulate and request for keys. */
  uint64_t requested, acknowledged;
  uint64_t flushed_at, updated_at, asked_at;
  hy_link operations, fetches;
  hy_link busy_link;
  bool busy;
  bool unflushed;             /* the network has made puts since its last flush */
  bool streaming;             /* a thread is between the records of one access */
  bool halves_fail;           /* the kernel has refused the target its half of a copy */
  bool uses_flag;             /* a thread holds or wants the mutex in the member's table */
  bool fetching_keys;         /* a thread is getting the keys to a region */
  bool table_was_full;        /* when this process last read it, so the member may have other regions too */
  hy_range accumulating;      /* holds the accumulates that may be under way, if win->network_atomics */
  unsigned misses;            /* accesses that found no keys */
  unsigned separate_accesses; /* so far: those with data that travels separately */
  hy_type *layout_at_target;  /* a reference to the type whose layout the target has */

  /* This process as the target. */
  uint64_t served, reported; /* positions: how far it has served, and how far the origin has been told */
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
void hy_channel_notify(hy_member *member, hy_record_kind kind, int64_t address);
/* Sends a request that has only an address, and returns its position. */
uint64_t hy_channel_request(hy_channel *channel, hy_record_kind kind, int64_t address);
/* Waits until the target has served everything up to the position. */
void hy_channel_await(hy_channel *channel, uint64_t position);

/* The envelope of an operand or a result that travels separately, from that rank. Origin and target both
 * count such accesses, and the number keeps the pieces of different ones apart. */
static inline hy_envelope hy_channel_envelope(const hy_win *win, int rank, unsigned number, int flag) {
  int tag = (int)(number % (1U << 28) * 2 + (flag == HY_RESULT_SEPARATE));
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
/* Whether every request that has come from the member has been served. `channel` may be NULL. */
bool hy_server_is_idle(const hy_channel *channel);
void hy_server_destroy(struct hy_server *server);
