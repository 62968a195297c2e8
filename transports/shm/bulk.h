/* transports/shm/bulk.h: shared buffers for long packets, so that a ring carries only their names.
 * Each worker has one pool for all its peers, so the memory does not grow with the ranks of the node. Whoever
 * has read a buffer may fill it with its next long packet to that peer, and so writes to lines that are
 * already in its cache.
 * Ownership: pools and their mappings live as long as the process. A buffer belongs to whoever has claimed
 * it, and from the commit on to the receiver. Threads:   the caller holds the worker's lock. */
#pragma once
#include "runtime/engine/endpoint.h"

enum {
  /* 128 KiB of data, and a header that starts them on a cache line. */
  HY_BULK_PACKET_BYTES = 128 * 1024 + HY_CACHE_LINE - sizeof(uint64_t),
  HY_BULK_MEDIUM_BYTES = 2048 + 2 * HY_CACHE_LINE, /* up to this length, a packet tries few buffers */
  HY_BULK_BUFFERS = 32,                            /* in a pool */
  HY_BULK_RECENT = 8,
};

/* These two start zeroed. */
typedef struct hy_bulk_pool {
  char *address; /* NULL until first use */
  uint64_t key;
  uint32_t populated[HY_BULK_BUFFERS]; /* the bytes of each whose pages have been faulted in at once */
  unsigned kept;                       /* buffers of any pool that this worker keeps */
  bool unavailable;                    /* there was no memory for it */
} hy_bulk_pool;

/* What an endpoint keeps. */
typedef struct hy_bulk_link {
  hy_bulk_pool *own;
  char *peer_address; /* of the peer's pool; NULL until first use */
  struct hy_bulk_buffer *reserved, *arriving;
  struct hy_bulk_buffer *recent[HY_BULK_RECENT]; /* that it has read, the latest last */
  unsigned recent_count;
} hy_bulk_link;

/* What the ring carries, as a HY_PACKET_BULK. */
typedef struct hy_bulk_name {
  uint64_t key; /* of the sender's pool, or 0 for the receiver's */
  uint32_t offset, bytes;
  hy_packet_type type;
} hy_bulk_name;

/* Returns room for HY_BULK_PACKET_BYTES, or NULL if no buffer is free for it. Unused room serves the next
 * call.
 */
void *hy_bulk_reserve(hy_bulk_link *link, size_t bytes);
/* Gives the reserved buffer up. A release store of the name publishes it. */
hy_bulk_name hy_bulk_commit(hy_bulk_link *link, hy_packet_type type, size_t bytes);
/* Runs the packet's handler, and frees its buffer unless the handler keeps it. */
void hy_bulk_receive(hy_bulk_link *link, hy_endpoint *from, const hy_bulk_name *name);
/* As a transport's `keep` and `release`. */
void *hy_bulk_keep(hy_bulk_link *link);
void hy_bulk_release(hy_bulk_link *link, void *kept);
