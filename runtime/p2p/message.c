#include "runtime/p2p/message.h"

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/p2p/flow.h"

/* Short messages come in floods, and the C library would give their memory back to the kernel after each. A
 * pool never does, so messages past the limit on waiting ones are not pooled. */
static hy_pool pools[] = {HY_POOL_INIT(HY_SMALLEST_MESSAGE_BYTES), HY_POOL_INIT(768), HY_POOL_INIT(1344),
                          HY_POOL_INIT(2368)};

static inline hy_pool *pool_for(int64_t capacity) {
  for (hy_pool *pool = pools; pool < pools + HY_LENGTH(pools); pool++)
    if (sizeof(hy_message) + capacity <= pool->block_bytes) return pool;
  return NULL;
}

hy_message *hy_message_create(hy_peer *from, hy_envelope envelope, int64_t bytes, int64_t capacity) {
  hy_pool *pool = HY_UNLIKELY(hy_flow_is_over_limit()) ? NULL : pool_for(capacity);
  hy_message *message = pool != NULL ? hy_pool_acquire(pool) : hy_recycle_acquire(sizeof *message + capacity);
  if (message == NULL)
    hy_fatal("out of memory for a message of %lld bytes from rank %d", (long long)bytes, from->world_rank);
  message->pool = pool;
  message->peer = from;
  message->copy = NULL;
  message->offer = (hy_offer){.envelope = envelope, .bytes = bytes};
  message->token = NULL;
  message->receive = NULL;
  message->capacity = capacity;
  message->filled = 0;
  return message;
}

void hy_message_destroy(hy_message *message) {
  if (message->pool != NULL)
    hy_pool_release(message->pool, message);
  else
    hy_recycle_release(message, sizeof *message + message->capacity);
}
