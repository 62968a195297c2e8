/* transports/ucx/worker.h: a UCX worker with all its state, and its connection to each peer.
 * There is one for each hy_worker that reaches other nodes. Only the files of this folder include this.
 * Ownership: a worker lasts as long as the process, and so do its connections.
 * Threads:   the caller holds the lock of that hy_worker. */
#pragma once
#include "runtime/base/memory/pool.h"
#include "transports/ucx/connect/liveness.h"

enum {
  HY_UCX_MESSAGE_ID = 0,          /* of the one active message that carries everything */
  HY_UCX_BLOCK = HY_PACKET_TYPES, /* the frame type of a block */
  HY_UCX_SEQUENCE_MASK = (1 << 24) - 1,
  HY_UCX_SEGMENT_BYTES = 64 << 10,
  /* The longest packet over TCP, where it is one segment and one system call. */
  HY_UCX_LONG_PACKET_BYTES = HY_UCX_SEGMENT_BYTES - 256,
};

/* Starts each message. UCX promises no order, so the receiver restores it from the sequence numbers. */
typedef struct hy_ucx_frame {
  uint64_t job;
  int world_rank;
  uint32_t sequence : 24, type : 8;
} hy_ucx_frame;

/* A packet travels as UCX data: a frame and then its bytes. A block has this as its UCX header. */
typedef struct hy_ucx_block_header {
  hy_ucx_frame frame;
  hy_block_label label;
} hy_ucx_block_header;

typedef struct hy_ucx_worker {
  ucp_worker_h handle;
  hy_poller poller;
  bool polling; /* it is inside ucp_worker_progress, so our code runs in UCX's callbacks */
  int event_fd; /* -1 until it first sleeps */

  hy_pool packets, blocks;
  struct hy_ucx_packet *reserved; /* the latest reservation, until it is committed */
  void *arriving;    /* the token of the block that UCX's callback is delivering, unless it was refused */
  hy_link unflushed; /* connections that have sent something since their last flush */
  uint64_t flush_calls;
  hy_link reordering; /* connections that hold messages which came early */

  hy_contact contact; /* at which its host answers probes */
  hy_ucx_monitor monitor;
  ucp_ep_h *node_endpoints; /* by local rank, for one-sided operations through the network card */

  hy_link foreign, failed; /* peers of other jobs; and those whose endpoints have just failed */
  bool leaving;            /* this process needs none of them any more */

  uint64_t aligned[HY_UCX_LONG_PACKET_BYTES / sizeof(uint64_t)]; /* for packets that UCX delivers unaligned */
} hy_ucx_worker;

/* hy_endpoint.connection. A link's `next` is NULL while it is in no list. */
typedef struct hy_ucx_connection {
  hy_ucx_worker *worker;
  hy_endpoint *endpoint;
  hy_peer *peer;
  ucp_ep_h handle;         /* NULL until first use */
  uint32_t sent, received; /* the next sequence numbers */
  hy_bytes address;        /* see connect/exchange.c */
  bool sent_address, has_address;
  bool greeted; /* the empty first packet has been sent */
  bool holding; /* UCX has accepted a packet that it has not yet sent */
  bool flushing;
  uint32_t flushed_up_to; /* `sent` when the latest flush began */
  uint64_t flush_call;    /* the worker's `flush_calls` then */
  uint64_t flushed_call;  /* the same for the latest flush that has ended */
  hy_completion flushed;
  hy_link early; /* messages that came before their turn, by sequence number */
  hy_link unflushed_link, reordering_link;
  hy_ucx_route route;
} hy_ucx_connection;

/* worker.c */
/* The main worker's, which alone reaches other jobs. NULL before the start. */
static inline hy_ucx_worker *hy_ucx_main_worker(void) { return hy_main_worker()->parts[HY_PART_NETWORK]; }
/* Starts it on first use, or ends the job. */
hy_ucx_worker *hy_ucx_worker_of(hy_worker *owner);

/* connect/exchange.c. Returns whether the peer's address is known, and otherwise asks for it. */
bool hy_ucx_knows_address(hy_ucx_connection *connection);
hy_packet_handler hy_ucx_on_address;

/* connect/connection.c */
void hy_ucx_open_connection(hy_endpoint *endpoint);
static inline hy_ucx_connection *hy_ucx_main_connection(hy_peer *peer) {
  return hy_main_endpoint(peer)->connection;
}
/* Makes the endpoint, or ends the job. Not while the worker is polling. */
HY_COLD void hy_ucx_connect(hy_ucx_connection *connection);
void hy_ucx_flush(hy_ucx_worker *worker);
/* Drops what remains to be flushed. */
void hy_ucx_abandon_flushes(hy_ucx_worker *worker);

/* connect/foreign.c */
hy_peer *hy_ucx_foreign_create(hy_ucx_worker *worker, const void *address, size_t bytes);
/* Gives a copy of the peer's address, which the caller frees, and adds what its endpoint needs. */
int hy_ucx_foreign_describe(hy_peer *peer, ucp_ep_params_t *parameters, void **address, size_t *bytes);
/* Counts its endpoint as failed. It ignores the peers in this job. */
void hy_ucx_foreign_note_exit(const hy_peer *peer);
/* Whether it belongs to another job, and its endpoint has failed. */
bool hy_ucx_has_failed(const hy_peer *peer);
/* Whether this process may have to wait for it. Always true of the peers in its own job. */
bool hy_ucx_is_needed(const hy_peer *peer);
/* Ends the job if a failed peer is still needed. Call it when UCX has nothing more to deliver, because the
 * peer's farewell may be among that. Returns whether anything moved. */
bool hy_ucx_foreign_judge(hy_ucx_worker *worker);
void hy_ucx_foreign_leave(hy_ucx_worker *worker);

/* send.c; these are entries of hy_transport and hy_block_calls. */
void hy_ucx_packets_start(hy_ucx_worker *worker);
void *hy_ucx_reserve(hy_endpoint *to, size_t bytes);
void hy_ucx_commit(hy_endpoint *to, hy_packet_type type, size_t bytes);
bool hy_ucx_is_holding(const hy_endpoint *to);
/* Numbers the next message, and notes that the connection needs a flush. */
hy_ucx_frame hy_ucx_next_frame(hy_ucx_connection *connection, unsigned type);

/* blocks.c */
void hy_ucx_blocks_start(hy_ucx_worker *worker);
extern hy_block_calls hy_ucx_block_calls;

/* receive.c */
int hy_ucx_receive_start(hy_ucx_worker *worker);
/* Delivers the early messages whose turn has come. Returns whether there were any. */
bool hy_ucx_deliver_early(hy_ucx_worker *worker);
