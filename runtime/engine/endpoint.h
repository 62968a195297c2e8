/* runtime/engine/endpoint.h: the ordered stream of packets between a worker and the same worker of one peer,
 * and what a transport provides for it. Ownership: an endpoint is made on first use, and lives as long as the
 * process. Threads:   the caller holds the worker's lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/memory/writer.h"

typedef struct hy_transport hy_transport;

typedef struct hy_endpoint {
  const hy_transport *transport;
  void *connection; /* the transport's */
  hy_peer *peer;
  hy_worker *worker;
  hy_link backlog;        /* hy_outgoing entries that wait for room */
  bool throttled;         /* the peer has asked us to hold data back until it posts receives */
  bool throttling;        /* we have asked that of it */
  uint16_t last_ticket;   /* of our rendezvous with it; see p2p/protocol/cancel.c */
  uint32_t device_offers; /* of the peer's, that CUDA IPC has taken up here */
  void *incoming;         /* what the next fragment of a pushed message belongs to */
  hy_writer writer;       /* of long packets inside a node */
  hy_link backlogged_link, throttling_link;
} hy_endpoint;

/* Sizes the worker's table for the known peers: when it starts, and after each new peer. */
int hy_endpoints_make_room(hy_worker *worker);
HY_COLD hy_endpoint *hy_endpoint_create(hy_worker *worker, hy_peer *peer);

static inline hy_endpoint *hy_endpoint_to(hy_worker *worker, hy_peer *peer) {
  hy_endpoint *endpoint = worker->endpoints[peer->index];
  return HY_LIKELY(endpoint != NULL) ? endpoint : hy_endpoint_create(worker, peer);
}

/* For packets about things that exist once in a process. The caller holds the process lock. */
static inline hy_endpoint *hy_main_endpoint(hy_peer *peer) { return hy_endpoint_to(hy_main_worker(), peer); }

/* What the other end shows of itself. The peer is on this node. */
static inline const hy_activity *hy_endpoint_activity(const hy_endpoint *endpoint) {
  return &endpoint->peer->doorbell->workers[endpoint->worker->index];
}

typedef enum hy_packet_type {
  HY_PACKET_SKIP, /* fills space; has no handler */
  HY_PACKET_BULK, /* names a long packet that lies elsewhere */
  HY_PACKET_EAGER,
  HY_PACKET_PUSH,
  HY_PACKET_READY_TO_SEND,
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
  HY_PACKET_ADDRESS,
  HY_PACKET_STALLS,
  HY_PACKET_SIGNATURE,
  HY_PACKET_TYPES
} hy_packet_type;

/* Every transport carries packets of this size. */
enum { HY_PACKET_BYTES = 4096 + 128 };

/* `data` is aligned to 8 bytes and lasts until the handler returns. */
typedef void hy_packet_handler(hy_endpoint *from, const void *data, size_t bytes);
extern hy_packet_handler *hy_packet_handlers[HY_PACKET_TYPES];

/* A block is a piece of contiguous memory that a transport moves by itself, with a label, in order with
 * packets. */
typedef struct hy_block_label {
  uint64_t words[4];
} hy_block_label;
/* With `held`, the bytes are still at the sender, and `data` is a token for one `accept` or `refuse`. */
typedef void hy_block_handler(hy_endpoint *from, const hy_block_label *label, void *data, int64_t bytes,
                              bool held);
extern hy_block_handler *hy_block_arrived;

/* From here a round trip costs less than the copies of a message that is sent eagerly. */
enum { HY_HELD_BLOCK_BYTES = 256 * 1024 };

/* A span in host memory may have any layout. */
typedef struct hy_block_calls {
  /* Call it when there is room for a packet. With `hold`, it completes only after the receiver has accepted
   * or refused. */
  int (*send)(hy_endpoint *endpoint, const hy_block_label *label, const hy_span *from, int64_t bytes,
              bool hold, hy_completion *done);
  int (*accept)(hy_endpoint *endpoint, void *token, const hy_span *to, int64_t bytes, hy_completion *done);
  void (*refuse)(hy_endpoint *endpoint, void *token);
  /* Whether it can take the GPU's memory now. While a stream waits for us, it cannot start to use a GPU. */
  bool (*takes_device)(int device);
  /* Starts that use ahead of time, which may wait for the whole GPU. */
  void (*start_device)(int device);
  bool reaches_devices; /* it can move device memory at all */
  bool has_gpudirect;   /* and network cards may do so, without a copy on the host */
} hy_block_calls;

enum { HY_SHARED_WORDS = 480 };

struct hy_transport {
  /* Only for the transport that reaches this process itself: prepares a worker for the packets of this node.
   */
  int (*start_worker)(hy_worker *worker);
  /* Sets up a new endpoint's `connection`. It involves no other process. */
  void (*open)(hy_endpoint *endpoint);
  /* Returns room for one packet, or NULL while there is none. The room may be left unused. */
  void *(*reserve)(hy_endpoint *endpoint, size_t bytes);
  /* Sends the latest reservation, whole. Nothing else may use the transport in between. */
  void (*commit)(hy_endpoint *endpoint, hy_packet_type type, size_t bytes);
  /* Optional. For a handler: makes its packet last until `release` gets the result, or returns NULL. */
  void *(*keep)(hy_endpoint *endpoint);
  void (*release)(hy_endpoint *endpoint, void *kept);
  /* Optional. Whether the latest packet is queued in this process, and needs further polls to leave it. */
  bool (*is_holding)(const hy_endpoint *endpoint);
  /* Optional. HY_SHARED_WORDS that both ends of one direction can reach, once it has had a packet or room for
   * one. */
  uint64_t *(*shared_words)(hy_endpoint *endpoint, bool outgoing);
  size_t max_packet_bytes;
  size_t spare_packet_bytes;    /* there may also be room for this much, but that is not worth waiting for */
  int64_t eager_bytes;          /* the longest payload that travels with its envelope */
  int64_t instant_bytes;        /* the same, or -1 if the transport may hold a packet */
  int64_t push_bytes;           /* the longest that follows its envelope in further packets, eagerly */
  int eager_path;               /* a hy_path_id */
  const hy_block_calls *blocks; /* NULL if long data is best streamed in packets */
  const struct hy_rma_calls
      *rma; /* runtime/engine/rma.h; NULL inside a node, where memory is mapped instead */
};

static inline void *hy_packet_reserve(hy_endpoint *endpoint, size_t bytes) {
  return HY_LIKELY(hy_list_empty(&endpoint->backlog)) ? endpoint->transport->reserve(endpoint, bytes) : NULL;
}

static inline void hy_packet_commit(hy_endpoint *endpoint, hy_packet_type type, size_t bytes) {
  endpoint->transport->commit(endpoint, type, bytes);
}

/* Fills part of a long packet from host memory. */
static inline void hy_packet_fill(hy_endpoint *endpoint, void *room, const hy_span *from, int64_t bytes) {
  hy_span to = hy_span_of_host(room);
  if (hy_peer_is_local(endpoint->peer))
    hy_writer_pack(&endpoint->writer, room, from, bytes);
  else
    hy_copy_on_host(&to, from, bytes);
}

/* Sends head and body as one packet. If there is no room, a copy waits in the backlog. */
void hy_packet_send(hy_endpoint *endpoint, hy_packet_type type, const void *head, size_t head_bytes,
                    const void *body, size_t body_bytes);

/* Work that waits for room, in order with all other packets of its endpoint. */
typedef struct hy_outgoing {
  hy_link link;
  /* Called while first in line. It reserves from the transport directly, and returns whether it sent
   * anything. With its last packet sent it calls hy_backlog_remove, before any callback. */
  bool (*send)(struct hy_outgoing *self, hy_endpoint *endpoint);
} hy_outgoing;
void hy_backlog_append(hy_endpoint *endpoint, hy_outgoing *outgoing);
static inline void hy_backlog_remove(hy_outgoing *outgoing) { hy_list_remove(&outgoing->link); }
/* Of all workers. The caller holds all locks. */
bool hy_backlogs_are_empty(void);
