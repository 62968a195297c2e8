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

static HY_COLD _Noreturn void lack_memory(const hy_endpoint *from, int64_t bytes) {
  hy_fatal("out of memory for a message of %lld bytes from rank %d", (long long)bytes,
           from->peer->world_rank);
}

hy_message *hy_message_create(hy_endpoint *from, hy_envelope envelope, int64_t bytes, int64_t capacity) {
  hy_pool *pool = pool_for(hy_messaging_of(from->worker), capacity);
  hy_message *message = pool != NULL ? hy_pool_acquire(pool) : hy_recycle_acquire(sizeof *message + capacity);
  if (message == NULL) lack_memory(from, bytes);
  message->pool = pool;
  message->data = message->room;
  message->endpoint = from;
  message->copy = NULL;
  message->header = (hy_header){.envelope = envelope, .bytes = bytes};
  message->token = NULL;
  message->receive = NULL;
  message->capacity = capacity;
  message->filled = message->kept_bytes = 0;
  return message;
}

typedef struct kept_packet {
  void *token;
  const char *data;
  int64_t bytes;
} kept_packet;

enum { MOST_KEPT = 5, LIST_BYTES = MOST_KEPT * sizeof(kept_packet), LONGEST_COPIED_BYTES = 2048 };

static kept_packet *kept_packets(const hy_message *message) { return (kept_packet *)(void *)message->room; }

static int count_kept(const hy_message *message) {
  int count = 0;
  for (int64_t bytes = 0; bytes < message->kept_bytes; count++) bytes += kept_packets(message)[count].bytes;
  return count;
}

static void *keep(hy_endpoint *from, int64_t bytes) {
  return bytes > LONGEST_COPIED_BYTES && from->transport->keep != NULL ? from->transport->keep(from) : NULL;
}

static void list_packet(hy_message *message, kept_packet packet) {
  kept_packets(message)[count_kept(message)] = packet;
  message->filled = message->kept_bytes += packet.bytes;
}

static char *data_of(hy_message *message) {
  if (message->data == NULL && (message->data = hy_recycle_acquire(message->capacity)) == NULL)
    lack_memory(message->endpoint, message->capacity);
  return message->data;
}

HY_NOINLINE HY_FLATTEN hy_message *hy_message_enclose(hy_endpoint *from, hy_envelope envelope, int64_t bytes,
                                                      const void *data, int64_t filled) {
  void *token = keep(from, filled);
  hy_message *message = hy_message_create(from, envelope, bytes, token != NULL ? LIST_BYTES : bytes);
  message->header.enclosed = true;
  if (token != NULL) {
    message->data = NULL;
    message->capacity = bytes;
    list_packet(message, (kept_packet){token, data, filled});
  } else {
    hy_copy_bytes(message->data, data, filled);
    message->filled = filled;
  }
  return message;
}

void hy_message_append(hy_message *message, const void *data, int64_t bytes) {
  void *token =
      message->data == NULL && count_kept(message) < MOST_KEPT ? keep(message->endpoint, bytes) : NULL;
  if (token != NULL) {
    list_packet(message, (kept_packet){token, data, bytes});
  } else {
    hy_copy_bytes(data_of(message) + message->filled, data, bytes);
    message->filled += bytes;
  }
}

void hy_message_read(const hy_message *message, hy_span to, int64_t bytes) {
  int64_t done = 0;
  for (const kept_packet *kept = kept_packets(message); done < bytes; kept++) {
    bool in_packet = done < message->kept_bytes;
    hy_span from = hy_span_of_host(in_packet ? kept->data : message->data + done);
    int64_t step = in_packet ? hy_min(kept->bytes, bytes - done) : bytes - done;
    hy_copy_on_host(&to, &from, step);
    to.offset += step;
    done += step;
  }
}

static void release_kept(hy_message *message) {
  for (int i = 0, count = count_kept(message); i < count; i++)
    message->endpoint->transport->release(message->endpoint, kept_packets(message)[i].token);
  message->kept_bytes = 0;
}

void hy_message_gather(hy_message *message) {
  hy_message_read(message, hy_span_of_host(data_of(message)), message->kept_bytes);
  release_kept(message);
}

void hy_message_destroy(hy_message *message) {
  int64_t room_bytes = message->capacity;
  if (message->data != message->room) {
    release_kept(message);
    hy_recycle_release(message->data, message->capacity);
    room_bytes = LIST_BYTES;
  }
  if (message->pool != NULL)
    hy_pool_release(message->pool, message);
  else
    hy_recycle_release(message, sizeof *message + room_bytes);
}
