#include "runtime/p2p/message.h"

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/base/settings.h"

/* Short messages come in floods. The C library would give their memory back to the kernel after each. */
enum { POOLED_BYTES = 448 };
static hy_pool pools[] = {HY_POOL_INIT(POOLED_BYTES), HY_POOL_INIT(768), HY_POOL_INIT(1344),
                          HY_POOL_INIT(2368)};
static int64_t waiting_bytes;
static hy_link throttled_peers = HY_LIST_INIT(throttled_peers);

static inline hy_pool *pool_for(int64_t capacity) {
  for (hy_pool *pool = pools; pool < pools + HY_LENGTH(pools); pool++)
    if (sizeof(hy_message) + capacity <= pool->block_bytes) return pool;
  return NULL;
}

hy_message *hy_message_create(hy_peer *from, hy_envelope envelope, int64_t bytes, int64_t capacity) {
  hy_pool *pool = pool_for(capacity);
  hy_message *message = pool != NULL ? hy_pool_acquire(pool) : hy_recycle_acquire(sizeof *message + capacity);
  if (message == NULL)
    hy_fatal("out of memory for a message of %lld bytes from rank %d", (long long)bytes, from->world_rank);
  message->peer = from;
  message->offer = (hy_offer){.envelope = envelope, .bytes = bytes};
  message->token = NULL;
  message->receive = NULL;
  message->capacity = capacity;
  message->filled = 0;
  return message;
}

void hy_message_destroy(hy_message *message) {
  hy_pool *pool = pool_for(message->capacity);
  if (pool != NULL)
    hy_pool_release(pool, message);
  else
    hy_recycle_release(message, sizeof *message + message->capacity);
}

static int64_t footprint(const hy_message *message) {
  return hy_max(POOLED_BYTES, (int64_t)sizeof *message + message->capacity);
}

static HY_COLD void throttle(hy_peer *peer, bool on) {
  peer->throttling = on;
  if (on)
    hy_list_append(&throttled_peers, &peer->throttling_link);
  else
    hy_list_remove(&peer->throttling_link);
  hy_packet_send(peer, HY_PACKET_THROTTLE, &on, sizeof on, NULL, 0);
}

void hy_message_enqueue(hy_message *message) {
  hy_match_store(&message->queued, message->offer.envelope);
  waiting_bytes += footprint(message);
  if (HY_UNLIKELY(waiting_bytes > hy_settings.unexpected_limit) && !message->peer->throttling)
    throttle(message->peer, true);
}

void hy_message_dequeue(hy_message *message) {
  hy_match_remove(&message->queued);
  waiting_bytes -= footprint(message);
  if (HY_LIKELY(hy_list_empty(&throttled_peers)) || waiting_bytes > hy_settings.unexpected_limit / 2) return;
  HY_LIST_EACH (link, &throttled_peers) throttle(HY_CONTAINER(link, hy_peer, throttling_link), false);
}
