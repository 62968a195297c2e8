/* A ring carries the packets of one worker from one process to another. A packet starts a cache line with its
 * mark, so a short one reaches the receiver in one transfer. The mark holds the packet's position in the
 * stream, which tells it from what earlier laps left in the line. A receiver polls only the rings that have
 * been busy. The sender on any other flags it in the receiver's record. */
#include "transports/shm/ring.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/memcheck.h"
#include "transports/shm/bulk.h"
#include "transports/shm/host.h"
#include "transports/shm/segment.h"

enum {
  SMALLEST_RING_BYTES = 32 * 1024,
  LARGEST_RING_BYTES = 1024 * 1024,
  RINGS_BUDGET_BYTES = 4 << 20, /* of one receiver, once every rank of the node has written to it */
  EAGER_BYTES = SMALLEST_RING_BYTES / 4 - HY_CACHE_LINE,
  SHORT_PACKET_BYTES = 8 * HY_CACHE_LINE, /* longer ones prefer a buffer of bulk.h */
  /* While the receiver keeps up, short packets stay in this much of a ring, and so in the cache. */
  SHORT_LAP_BYTES = 32 * 1024,
  /* The sender prefetches lines this far ahead. Nearer ones would be taken back by the receiver's polling. */
  LOOKAHEAD_BYTES = 8 * HY_CACHE_LINE,
  BATCH_BYTES = 32 * HY_CACHE_LINE, /* of one ring in one poll */
  ALWAYS_POLLED = 4,                /* rings */
  POLLS_PER_REVIEW = 2048,
  REVIEWS_PER_SWEEP = 256,
};

/* Follows a ring's data. */
typedef struct control {
  HY_CACHE_ALIGNED uint64_t consumed; /* the receiver's release frees the space for the sender's acquire */
  HY_CACHE_ALIGNED bool polled;       /* while this is false, the sender flags each packet */
  HY_CACHE_ALIGNED uint64_t words[HY_SHARED_WORDS];
} control;

typedef struct ring_end {
  char *data; /* NULL until mapped */
  uint64_t position;
} ring_end;

typedef struct connection {
  ring_end out, in;
  uint64_t out_limit; /* the position up to which there is known to be room */
  hy_endpoint *endpoint;
  hy_doorbell *doorbell; /* the peer's */
  uint64_t reviewed_position;
  bool listed;
  hy_bulk_link bulk;
} connection;

/* A worker's part. */
typedef struct rings {
  hy_poller poller;
  hy_shm_flags *flags;
  unsigned polls;
  bool streaming; /* the last poll found a packet */
  hy_bulk_pool bulk;
  int polled_count;
  connection *polled[]; /* room for each rank of the node */
} rings;

static size_t ring_bytes;

static control *control_of(const ring_end *end) { return (control *)(void *)(end->data + ring_bytes); }
static uint64_t *mark_at(const ring_end *end, uint64_t position) {
  return (uint64_t *)(void *)(end->data + (position & (ring_bytes - 1)));
}
static uint32_t stamp_of(uint64_t position) { return (uint32_t)(position / HY_CACHE_LINE) + 1; }
static size_t footprint(size_t bytes) {
  return (sizeof(uint64_t) + bytes + HY_CACHE_LINE - 1) & -(size_t)HY_CACHE_LINE;
}

/* HY_PACKET_BYTES are reserved to learn whether there is room, and then left unused. That must not take a
 * buffer. */
static bool suits_bulk(size_t bytes) { return bytes > SHORT_PACKET_BYTES && bytes != HY_PACKET_BYTES; }
static bool is_short(size_t bytes) { return bytes <= SHORT_PACKET_BYTES; }

/* The sender makes a ring, and the flag for its first packet publishes the key. */
static HY_COLD char *map_ring(const hy_endpoint *endpoint, bool outgoing) {
  int own = hy_peers.self->local_rank, other = endpoint->peer->local_rank;
  uint64_t *key = hy_shm_ring_key(endpoint->worker, outgoing ? own : other, outgoing ? other : own);
  return hy_segment_share(endpoint->peer, key, ring_bytes + sizeof(control));
}

static HY_NOINLINE void raise_flag(const hy_endpoint *to) {
  hy_shm_flags *flags = &hy_shm_host.records[to->peer->local_rank].flags[to->worker->index];
  int own = hy_peers.self->local_rank;
  /* Both release to the exchanges in read_flags. A plain store would cut off another sender's release. */
  __atomic_fetch_or(&flags->senders[own / 64], (uint64_t)1 << (own % 64), __ATOMIC_RELEASE);
  __atomic_exchange_n(&flags->any, 1, __ATOMIC_RELEASE);
}

static inline void commit_to_ring(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  connection *link = to->connection;
  const ring_end out = link->out;
  uint64_t next = out.position + footprint(bytes);
  uint64_t *following = mark_at(&out, next), *ahead = mark_at(&out, next + LOOKAHEAD_BYTES);
  const bool *polled = &control_of(&out)->polled;
  /* Old payload could pass for the next mark. Only we write the ring, so we can rule that out. */
  if (HY_UNLIKELY(*following >> 32 == stamp_of(next))) *following ^= (uint64_t)1 << 32;
  /* Releases the packet to the acquire in peek. */
  uint64_t mark = (uint64_t)stamp_of(out.position) << 32 | (uint64_t)type << 24 | bytes;
  __atomic_store_n(mark_at(&out, out.position), mark, __ATOMIC_RELEASE);
  link->out.position = next;
  if (bytes <= HY_BULK_MEDIUM_BYTES) hy_prefetch_lines_for_store(ahead, footprint(bytes));
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (HY_UNLIKELY(!__atomic_load_n(polled, __ATOMIC_RELAXED))) raise_flag(to);
  hy_doorbell_ring(link->doorbell);
}

static HY_NOINLINE void commit_long(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  connection *link = to->connection;
  if (suits_bulk(bytes) && link->bulk.reserved != NULL) {
    *(hy_bulk_name *)(mark_at(&link->out, link->out.position) + 1) = hy_bulk_commit(&link->bulk, type, bytes);
    type = HY_PACKET_BULK;
    bytes = sizeof(hy_bulk_name);
  }
  commit_to_ring(to, type, bytes);
}

static void commit(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  if (HY_LIKELY(is_short(bytes)))
    commit_to_ring(to, type, bytes);
  else
    commit_long(to, type, bytes);
}

/* Old payload may be uninitialised, and commit looks at it. */
static void commit_under_memcheck(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  const connection *link = to->connection;
  size_t in_ring = suits_bulk(bytes) && link->bulk.reserved != NULL ? sizeof(hy_bulk_name) : bytes;
  hy_memcheck_define(mark_at(&link->out, link->out.position + footprint(in_ring)), sizeof(uint64_t));
  commit(to, type, bytes);
}

/* Maps the ring, learns what the receiver has consumed, and wraps. out_limit never passes the end of a lap.
 */
static HY_NOINLINE bool make_room(connection *link, size_t needed) {
  ring_end *out = &link->out;
  if (out->data == NULL) out->data = map_ring(link->endpoint, true);
  uint64_t consumed = __atomic_load_n(&control_of(out)->consumed, __ATOMIC_ACQUIRE);
  uint64_t lap_start = out->position & ~(uint64_t)(ring_bytes - 1);
  bool cut_short = needed <= footprint(HY_PACKET_BYTES) &&
                   out->position + needed > lap_start + SHORT_LAP_BYTES &&
                   consumed + SHORT_LAP_BYTES / 4 >= out->position;
  if (cut_short || out->position + needed > lap_start + ring_bytes) {
    if (consumed < lap_start) return false;
    lap_start += ring_bytes;
    hy_memcheck_define(mark_at(out, lap_start), sizeof(uint64_t));
    commit_to_ring(link->endpoint, HY_PACKET_SKIP, lap_start - out->position - sizeof(uint64_t));
  }
  uint64_t free_until = (consumed < lap_start ? consumed : lap_start) + ring_bytes;
  uint64_t next_look = ((out->position + needed - 1) | (SHORT_LAP_BYTES - 1)) + 1;
  link->out_limit = free_until < next_look ? free_until : next_look;
  return out->position + needed <= link->out_limit;
}

static inline void *reserve_in_ring(connection *link, size_t bytes) {
  if (HY_UNLIKELY(link->out.position + footprint(bytes) > link->out_limit) &&
      !make_room(link, footprint(bytes)))
    return NULL;
  return mark_at(&link->out, link->out.position) + 1;
}

/* Without a free buffer the ring must do, because other receivers may hold them all for as long as they
 * compute. */
static HY_NOINLINE void *reserve_long(connection *link, size_t bytes) {
  if (!suits_bulk(bytes)) return reserve_in_ring(link, bytes);
  if (reserve_in_ring(link, sizeof(hy_bulk_name)) == NULL) return NULL;
  void *room = hy_bulk_reserve(&link->bulk, bytes);
  return room != NULL || bytes > link->endpoint->transport->max_packet_bytes ? room
                                                                             : reserve_in_ring(link, bytes);
}

static void *reserve(hy_endpoint *to, size_t bytes) {
  return HY_LIKELY(is_short(bytes)) ? reserve_in_ring(to->connection, bytes)
                                    : reserve_long(to->connection, bytes);
}

static hy_bulk_link *bulk_of(const hy_endpoint *endpoint) {
  return &((connection *)endpoint->connection)->bulk;
}
static void *keep(hy_endpoint *from) { return hy_bulk_keep(bulk_of(from)); }
static void release(hy_endpoint *from, void *kept) { hy_bulk_release(bulk_of(from), kept); }

static void on_bulk(hy_endpoint *from, const void *data, size_t bytes) {
  (void)bytes;
  hy_bulk_receive(bulk_of(from), from, data);
}

/* Returns the next packet's mark, or 0. */
static uint64_t peek(const ring_end *in) {
  uint64_t mark = __atomic_load_n(mark_at(in, in->position), __ATOMIC_ACQUIRE);
  return mark >> 32 == stamp_of(in->position) ? mark : 0;
}

static void receive(connection *link, uint64_t mark, size_t batch_bytes) {
  ring_end *in = &link->in;
  uint64_t batch_end = in->position + batch_bytes;
  do {
    size_t bytes = mark & 0xffffff;
    hy_packet_type type = (mark >> 24) & 0xff;
    if (type != HY_PACKET_SKIP)
      hy_packet_handlers[type](link->endpoint, mark_at(in, in->position) + 1, bytes);
    in->position += footprint(bytes);
    /* In an exchange, the backlog's next fragment should go into this buffer while it is still in the cache.
     */
    if (type == HY_PACKET_BULK && !hy_tuning.oversubscribed) break;
  } while (in->position < batch_end && (mark = peek(in)) != 0);
  __atomic_store_n(&control_of(in)->consumed, in->position, __ATOMIC_RELEASE);
  hy_doorbell_ring(link->doorbell); /* the sender may be waiting for room */
}

static void start_polling(rings *own, connection *link) {
  if (link->in.data == NULL) link->in.data = map_ring(link->endpoint, false);
  __atomic_store_n(&control_of(&link->in)->polled, true, __ATOMIC_RELAXED);
  link->reviewed_position = UINT64_MAX;
  if (!link->listed) own->polled[own->polled_count++] = link;
  link->listed = true;
}

static HY_NOINLINE void read_flags(rings *own) {
  __atomic_exchange_n(&own->flags->any, 0, __ATOMIC_ACQ_REL);
  for (int word = 0; word * 64 < hy_peers.local_count; word++) {
    uint64_t bits = __atomic_exchange_n(&own->flags->senders[word], 0, __ATOMIC_ACQUIRE);
    for (; bits != 0; bits &= bits - 1) {
      hy_peer *sender = hy_peers.local[word * 64 + __builtin_ctzll(bits)];
      start_polling(own, hy_endpoint_to(own->poller.worker, sender)->connection);
    }
  }
}

/* Senders read `polled` with no fence, so one can miss its change. This finds such a packet, now and then and
 * before each sleep. Returns whether there was none. */
static bool sweep(hy_poller *poller) {
  bool quiet = true;
  for (int rank = 0; rank < hy_peers.local_count; rank++) {
    const hy_endpoint *endpoint = poller->worker->endpoints[hy_peers.local[rank]->index];
    connection *link = endpoint != NULL ? endpoint->connection : NULL;
    if (link == NULL || link->listed || link->in.data == NULL || peek(&link->in) == 0) continue;
    start_polling((rings *)poller, link);
    quiet = false;
  }
  return quiet;
}

/* The sender on a ring that stays quiet is first told to flag its packets. One review later, the ring is
 * dropped. */
static HY_NOINLINE void review(rings *own) {
  for (int i = own->polled_count - 1; i >= 0 && own->polled_count > ALWAYS_POLLED; i--) {
    connection *link = own->polled[i];
    bool *polled = &control_of(&link->in)->polled;
    if (link->reviewed_position != link->in.position) {
      link->reviewed_position = link->in.position;
    } else if (*polled) {
      __atomic_store_n(polled, false, __ATOMIC_SEQ_CST);
    } else if (peek(&link->in) == 0) {
      link->listed = false;
      own->polled[i] = own->polled[--own->polled_count];
    }
  }
  if (own->polls % (POLLS_PER_REVIEW * REVIEWS_PER_SWEEP) == 0) sweep(&own->poller);
}

static bool poll_rings(hy_poller *poller) {
  rings *own = (rings *)poller;
  if (HY_UNLIKELY(++own->polls % POLLS_PER_REVIEW == 0)) review(own);
  if (HY_UNLIKELY(__atomic_load_n(&own->flags->any, __ATOMIC_RELAXED) != 0)) read_flags(own);
  bool moved = false;
  for (int i = 0; i < own->polled_count; i++) {
    uint64_t mark = peek(&own->polled[i]->in);
    if (mark == 0) continue;
    /* A packet that ends a wait is taken alone: a look at the line after it would delay the caller by a cache
     * miss. */
    receive(own->polled[i], mark, own->streaming || hy_tuning.oversubscribed ? BATCH_BYTES : 0);
    moved = true;
  }
  return own->streaming = moved;
}

static int start_worker(hy_worker *worker) {
  rings *own = hy_allocate_lines(sizeof *own + hy_peers.local_count * sizeof own->polled[0]);
  if (own == NULL) return hy_fail_memory("the table of rings");
  own->poller = (hy_poller){.poll = poll_rings, .arm = sweep};
  worker->parts[HY_PART_NODE] = own;
  own->flags = &hy_shm_host.records[hy_peers.self->local_rank].flags[worker->index];
  hy_worker_add_poller(worker, &own->poller);
  return MPI_SUCCESS;
}

static void open_endpoint(hy_endpoint *endpoint) {
  connection *link = endpoint->connection = hy_allocate_lines_or_abort(sizeof *link);
  link->endpoint = endpoint;
  link->bulk.own = &((rings *)endpoint->worker->parts[HY_PART_NODE])->bulk;
  link->doorbell = endpoint->peer->doorbell;
}

static uint64_t *shared_words(hy_endpoint *endpoint, bool outgoing) {
  const connection *link = endpoint->connection;
  return control_of(outgoing ? &link->out : &link->in)->words;
}

static hy_transport transport = {.start_worker = start_worker,
                                 .open = open_endpoint,
                                 .reserve = reserve,
                                 .commit = commit,
                                 .keep = keep,
                                 .release = release,
                                 .shared_words = shared_words,
                                 .spare_packet_bytes = HY_BULK_PACKET_BYTES,
                                 .push_bytes = HY_HELD_BLOCK_BYTES - 1,
                                 .eager_bytes = EAGER_BYTES,
                                 .instant_bytes = EAGER_BYTES,
                                 .eager_path = HY_PATH_SHM_EAGER};

int hy_shm_start(void) {
  ring_bytes = LARGEST_RING_BYTES;
  while (ring_bytes > SMALLEST_RING_BYTES && ring_bytes * hy_peers.local_count > RINGS_BUDGET_BYTES)
    ring_bytes /= 2;
  transport.max_packet_bytes = hy_min(ring_bytes / 4 - sizeof(uint64_t), HY_BULK_PACKET_BYTES);
  hy_packet_handlers[HY_PACKET_BULK] = on_bulk;
  if (hy_memcheck_running()) transport.commit = commit_under_memcheck;
  for (int rank = 0; rank < hy_peers.local_count; rank++) hy_peers.local[rank]->transport = &transport;
  return hy_shm_host_join();
}
