#include "transports/shm/bulk.h"

#include <string.h>
#include <sys/resource.h>

#include "runtime/base/error.h"
#include "runtime/base/system/memcheck.h"
#include "transports/shm/segment.h"

enum {
  BUFFERS = HY_BULK_BUFFERS,
  ADDRESS_SPACE_DIVISOR = 16,
  MEDIUM_BUFFERS = 2,
  MOST_KEPT = BUFFERS / 2, /* so that one receiver leaves a sender enough for the others */
  POPULATING_BYTES = 16 * 1024,
  PREFETCHED_BYTES = 16 * HY_CACHE_LINE
};

typedef struct hy_bulk_buffer {
  uint32_t claimed; /* the reader's release frees it for the acquire in claim */
  uint32_t padding;
  char packet[HY_BULK_PACKET_BYTES];
} buffer;

enum { POOL_BYTES = BUFFERS * sizeof(buffer) };

static bool claim(buffer *candidate) {
  uint32_t free = 0;
  return __atomic_compare_exchange_n(&candidate->claimed, &free, 1, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED);
}

/* A receiver must map the pool of each rank that sends to it, and could not do without. */
static bool fits_address_space(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_AS, &limit) != 0 ||
         (uint64_t)hy_peers.local_count * hy_tuning.workers * POOL_BYTES <=
             limit.rlim_cur / ADDRESS_SPACE_DIVISOR;
}

static HY_COLD bool create(hy_bulk_pool *pool) {
  hy_segment segment;
  pool->unavailable =
      pool->unavailable || !fits_address_space() || !hy_segment_try_create(POOL_BYTES, &segment);
  if (pool->unavailable) return false;
  pool->address = segment.address;
  pool->key = segment.key;
  return true;
}

static HY_COLD void populate(hy_bulk_pool *pool, unsigned index, size_t bytes) {
  pool->populated[index] = (uint32_t)hy_min(hy_round_up((int64_t)bytes, POPULATING_BYTES), sizeof(buffer));
  hy_segment_populate(pool->address + index * sizeof(buffer), pool->populated[index]);
}

/* Takes the first that is free, so that few stay in the caches. A burst of medium packets is better off in
 * the ring, where they lie side by side. */
static buffer *claim_own(hy_bulk_pool *pool, size_t bytes) {
  if (pool->address == NULL && !create(pool)) return NULL;
  buffer *buffers = (buffer *)(void *)pool->address;
  for (unsigned i = 0; i < (bytes <= HY_BULK_MEDIUM_BYTES ? MEDIUM_BUFFERS : BUFFERS); i++) {
    if (__atomic_load_n(&buffers[i].claimed, __ATOMIC_RELAXED) != 0 || !claim(&buffers[i])) continue;
    if (HY_UNLIKELY(bytes > pool->populated[i]) && bytes >= POPULATING_BYTES) populate(pool, i, bytes);
    return &buffers[i];
  }
  return NULL;
}

void *hy_bulk_reserve(hy_bulk_link *link, size_t bytes) {
  HY_ASSERT(bytes <= HY_BULK_PACKET_BYTES);
  while (link->reserved == NULL && link->recent_count > 0) {
    buffer *latest = link->recent[--link->recent_count];
    if (claim(latest)) link->reserved = latest;
  }
  if (link->reserved == NULL) link->reserved = claim_own(link->own, bytes);
  return link->reserved != NULL ? link->reserved->packet : NULL;
}

hy_bulk_name hy_bulk_commit(hy_bulk_link *link, hy_packet_type type, size_t bytes) {
  buffer *full = link->reserved;
  uintptr_t offset = (uintptr_t)full - (uintptr_t)link->own->address;
  bool own = link->own->address != NULL && offset < POOL_BYTES;
  /* The peer may write this buffer next, and Valgrind would go on seeing what this process wrote. */
  hy_memcheck_define(full->packet, bytes);
  link->reserved = NULL;
  return (hy_bulk_name){own ? link->own->key : 0,
                        (uint32_t)(own ? offset : (uintptr_t)((char *)full - link->peer_address)),
                        (uint32_t)bytes, type};
}

static void free_buffer(hy_bulk_link *link, buffer *read) {
  __atomic_store_n(&read->claimed, 0, __ATOMIC_RELEASE);
  if (link->recent_count == HY_BULK_RECENT)
    memmove(link->recent, link->recent + 1, --link->recent_count * sizeof link->recent[0]);
  link->recent[link->recent_count++] = read;
}

void hy_bulk_receive(hy_bulk_link *link, hy_endpoint *from, const hy_bulk_name *name) {
  if (name->key != 0 && link->peer_address == NULL)
    link->peer_address = hy_segment_share(from->peer, &(uint64_t){name->key}, POOL_BYTES);
  buffer *full =
      (buffer *)(void *)((name->key != 0 ? link->peer_address : link->own->address) + name->offset);
  /* The data need not wait for the header. */
  for (size_t at = HY_CACHE_LINE; at < PREFETCHED_BYTES && at < name->bytes; at += HY_CACHE_LINE)
    __builtin_prefetch((char *)full + at);
  link->arriving = full;
  hy_packet_handlers[name->type](from, full->packet, name->bytes);
  if (link->arriving != NULL) free_buffer(link, full);
  link->arriving = NULL;
}

void *hy_bulk_keep(hy_bulk_link *link) {
  buffer *full = link->arriving;
  if (full == NULL || link->own->kept == MOST_KEPT) return NULL;
  link->arriving = NULL;
  link->own->kept++;
  return full;
}

void hy_bulk_release(hy_bulk_link *link, void *kept) {
  link->own->kept--;
  free_buffer(link, kept);
}
