#include "runtime/p2p/message.h"

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/base/settings.h"

/* Short messages come in floods, and the C library would give their memory back to the kernel after each. A
 * pool never does, so messages past the limit on waiting ones are not pooled. */
static inline hy_pool *pool_for(hy_messaging *state, int64_t capacity) {
  if (HY_UNLIKELY(state->flow.waiting_bytes > hy_settings.unexpected_limit)) return NULL;
  for (hy_pool *pool = state->messages; pool < state->messages + HY_MESSAGE_POOLS; pool++)
    if (sizeof(hy_message) + capacity <= pool->block_bytes) return pool;
  return NULL;
}

hy_message *hy_message_create(hy_endpoint *from, hy_envelope envelope, int64_t bytes, int64_t capacity) {
  hy_pool *pool = pool_for(hy_messaging_of(from->worker), capacity);
  hy_message *message = pool != NULL ? hy_pool_acquire(pool) : hy_recycle_acquire(sizeof *message + capacity);
  if (message == NULL)
    hy_fatal("out of memory for a message of %lld bytes from rank %d", (long long)bytes,
             from->peer->world_rank);
  message->pool = pool;
  message->endpoint = from;
  message->copy = NULL;
  message->header = (hy_header){.envelope = envelope, .bytes = bytes};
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
