/* runtime/engine/peer.h: the other processes, and the ordered stream of packets to each.
 * Ownership: peers live as long as the process.
 * Threads:   the caller holds the engine lock. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/engine/progress.h"
#include "runtime/memory/writer.h"

typedef struct hy_transport hy_transport;

typedef struct hy_peer {
  const hy_transport *transport;
  void *connection;       /* the transport's; NULL until first use */
  hy_link backlog;        /* hy_outgoing entries that wait for room */
  hy_bell *bell;          /* NULL unless the peer is on this node */
  bool throttled;         /* it has asked us to hold payload back until it posts receives */
  bool throttling;        /* we have asked that of it */
  uint16_t last_ticket;   /* of our offers to it */
  void *incoming;         /* what its next continuation packet belongs to */
  int world_rank;         /* in its own job */
  int node;               /* equal for peers that can share memory; simulated nodes count as nodes */
  int local_rank;         /* its position on this node, or -1 */
  uint64_t job;           /* hy_job.id of its job */
  int communicators;      /* that hold it; counted for peers of other jobs only */
  bool disconnected;      /* by MPI_Comm_disconnect, since it was last connected */
  uint32_t device_offers; /* of its own, that CUDA IPC has taken up here */
  hy_writer writer;       /* of long packets to it */
  hy_link backlogged_link, throttling_link;
} hy_peer;

typedef struct hy_peer_table {
  hy_peer *world; /* indexed by world rank */
  hy_peer *self;
  hy_peer **local; /* indexed by local rank */
  int local_count;
  int node_count;   /* nodes of this job are numbered from 0 */
  bool has_foreign; /* some peer of another job is known */
} hy_peer_table;
extern hy_peer_table hy_peers;

/* Fills hy_peers from hy_job and the settings. */
int hy_peers_create(void);
/* Fills a zeroed peer of another job, except for its transport. `node` is the number that its own job uses.
 */
void hy_peer_add(hy_peer *peer, uint64_t job, int world_rank, int node);
/* In any job. NULL if it is unknown. */
hy_peer *hy_peer_find(uint64_t job, int world_rank);

static inline bool hy_peer_is_local(const hy_peer *peer) { return peer->local_rank >= 0; }

typedef enum hy_packet_type {
  HY_PACKET_SKIP, /* fills space; has no handler */
  HY_PACKET_EAGER,
  HY_PACKET_PUSH,
  HY_PACKET_OFFER,
  HY_PACKET_REPLY,
  HY_PACKET_FRAGMENT,
  HY_PACKET_CANCEL,
  HY_PACKET_THROTTLE,
  HY_PACKET_CUDA_IPC,
  HY_PACKET_DEVICE_FREED,
  HY_PACKET_NOTICE,
  HY_PACKET_RMA,
  HY_PACKET_FILE_POINTER,
  HY_PACKET_NCCL_FAILURE,
  HY_PACKET_FAREWELL,
  HY_PACKET_TYPES
} hy_packet_type;

/* Every transport carries packets of this size. */
enum { HY_PACKET_BYTES = 4096 + 128 };

/* `data` is aligned to 8 bytes and lasts until the handler returns. */
typedef void hy_packet_handler(hy_peer *from, const void *data, size_t bytes);
extern hy_packet_handler *hy_packet_handlers[HY_PACKET_TYPES];

/* A block is a piece of contiguous memory that a transport moves by itself, with a label, in order with
 * packets. */
typedef struct hy_block_label {
  uint64_t words[4];
} hy_block_label;
/* With `held`, the bytes are still at the sender, and `data` is a token for one `accept` or `refuse`. */
typedef void hy_block_handler(hy_peer *from, const hy_block_label *label, void *data, int64_t bytes,
                              bool held);
extern hy_block_handler *hy_block_arrived;

/* From here a round trip costs less than the copies of a message that comes unasked. */
enum { HY_HELD_BLOCK_BYTES = 256 * 1024 };

/* A span in host memory may have any layout. */
typedef struct hy_block_calls {
  /* Call it when there is room for a packet. With `hold`, it completes only after the receiver has accepted
   * or refused. */
  int (*send)(hy_peer *peer, const hy_block_label *label, const hy_span *from, int64_t bytes, bool hold,
              hy_completion *done);
  int (*accept)(hy_peer *peer, void *token, const hy_span *to, int64_t bytes, hy_completion *done);
  void (*refuse)(hy_peer *peer, void *token);
  bool reaches_devices;
} hy_block_calls;

enum { HY_SHARED_WORDS = 480 };

struct hy_transport {
  /* Returns room for one packet, or NULL while there is none. The room may be left unused. */
  void *(*reserve)(hy_peer *peer, size_t bytes);
  /* Sends the latest reservation, whole. Nothing else may use the transport in between. */
  void (*commit)(hy_peer *peer, hy_packet_type type, size_t bytes);
  /* Optional. Whether the latest packet is queued in this process, and needs further polls to leave it. */
  bool (*is_holding)(const hy_peer *peer);
  /* Optional. HY_SHARED_WORDS that both ends of one direction can reach, once it has had a packet or room for
   * one. */
  uint64_t *(*shared_words)(hy_peer *peer, bool outgoing);
  size_t max_packet_bytes;
  int64_t eager_bytes;          /* the longest payload that travels with its envelope */
  int64_t instant_bytes;        /* the same, or -1 if the transport may hold a packet */
  int64_t push_bytes;           /* the longest that follows its envelope in further packets, unasked */
  int eager_path;               /* a hy_path_id */
  const hy_block_calls *blocks; /* NULL if long data is best streamed in packets */
  const struct hy_rma_calls
      *rma; /* runtime/engine/rma.h; NULL inside a node, where memory is mapped instead */
};

static inline void *hy_packet_reserve(hy_peer *peer, size_t bytes) {
  return HY_LIKELY(hy_list_empty(&peer->backlog)) ? peer->transport->reserve(peer, bytes) : NULL;
}

static inline void hy_packet_commit(hy_peer *peer, hy_packet_type type, size_t bytes) {
  peer->transport->commit(peer, type, bytes);
}

/* Fills part of a long packet from host memory. */
static inline void hy_packet_fill(hy_peer *peer, void *room, const hy_span *from, int64_t bytes) {
  hy_span to = hy_span_of_host(room);
  if (hy_peer_is_local(peer))
    hy_writer_pack(&peer->writer, room, from, bytes);
  else
    hy_copy_on_host(&to, from, bytes);
}

/* Sends head and body as one packet. If there is no room, a copy waits in the backlog. */
void hy_packet_send(hy_peer *peer, hy_packet_type type, const void *head, size_t head_bytes, const void *body,
                    size_t body_bytes);

/* Work that waits for room, in order with all other packets to its peer. */
typedef struct hy_outgoing {
  hy_link link;
  /* Called while first in line. It reserves from the transport directly, and returns whether it sent
   * anything. With its last packet sent it calls hy_backlog_remove, before any callback. */
  bool (*send)(struct hy_outgoing *self, hy_peer *peer);
} hy_outgoing;
void hy_backlog_append(hy_peer *peer, hy_outgoing *outgoing);
static inline void hy_backlog_remove(hy_outgoing *outgoing) { hy_list_remove(&outgoing->link); }
bool hy_backlog_empty(void);
