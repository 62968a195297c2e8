/* A packet starts a cache line with its mark, so a short one reaches the receiver in one transfer. The mark
 * holds the packet's position in the stream, which tells it from what earlier laps left in the line. */
#include "transports/shm/ring.h"

#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/base/trace.h"
#include "runtime/memory/lookout.h"
#include "transports/shm/host.h"
#include "transports/shm/segment.h"

enum {
  SMALLEST_RING_BYTES = 32 * 1024,
  LARGEST_RING_BYTES = 1024 * 1024,
  RINGS_BUDGET_BYTES = 4 << 20, /* of one receiver, once every rank of the node has written to it */
  EAGER_BYTES = 2048,
  /* While the receiver keeps up, short packets stay in this much of a ring, and so in the cache. */
  SHORT_LAP_BYTES = 32 * 1024,
  /* The sender takes lines over this far ahead. Nearer ones would be taken back by the receiver's polling. */
  LOOKAHEAD_BYTES = 8 * HY_CACHE_LINE,
  POLLED_BYTES = 2 * HY_CACHE_LINE,
  BATCH_BYTES = 32 * HY_CACHE_LINE,
  LOOKS_PER_POLL = 4,
  ALWAYS_WATCHED = 4,
  POLLS_PER_REVIEW = 2048, /* far longer than a store stays buffered */
  REVIEWS_PER_SWEEP = 256,
};

/* Follows a ring's data. */
typedef struct control {
  HY_CACHE_ALIGNED uint64_t consumed; /* the receiver's release frees the space for the sender's acquire */
  HY_CACHE_ALIGNED bool watched;      /* the sender knocks while this is false */
  HY_CACHE_ALIGNED uint64_t words[HY_SHARED_WORDS];
} control;

typedef struct ring_end {
  char *data; /* NULL until mapped */
  uint64_t position;
} ring_end;

/* After a packet has left, an answer like the last one is likely. */
typedef enum turn { HEARD, SPOKE, SPOKE_AGAIN, LOOKED_FOR_ANSWER } turn;

typedef struct connection {
  ring_end out, in;
  uint64_t out_limit;  /* the position up to which there is known to be room */
  size_t answer_bytes; /* the footprint of the last packet sent, or 0 if that was long */
  size_t heard_bytes;  /* the footprint of the last one received */
  turn turn;
  hy_peer *peer;
  uint64_t reviewed_position;
  bool listed, populated;
} connection;

static size_t ring_bytes, pair_bytes;
static connection *connections; /* indexed by local rank */
static connection **watched;
static int watched_count;
static hy_shm_record *own_record;

static control *control_of(const ring_end *end) { return (control *)(void *)(end->data + ring_bytes); }
static uint64_t *mark_at(const ring_end *end, uint64_t position) {
  return (uint64_t *)(void *)(end->data + (position & (ring_bytes - 1)));
}
static uint32_t stamp_of(uint64_t position) { return (uint32_t)(position / HY_CACHE_LINE) + 1; }
static size_t bytes_of(uint64_t mark) { return mark & 0xffffff; }
static size_t footprint(size_t bytes) {
  return (sizeof(uint64_t) + bytes + HY_CACHE_LINE - 1) & -(size_t)HY_CACHE_LINE;
}

static bool is_short(size_t bytes) { return bytes <= EAGER_BYTES + 2 * HY_CACHE_LINE; }

static HY_COLD char *map_ring(int from, int to) {
  uint64_t key = hy_shm_host.records[0].rings_key + ((uint64_t)to * hy_peers.local_count + from) * pair_bytes;
  hy_segment segment;
  if (hy_segment_map(key, pair_bytes, &segment) != MPI_SUCCESS)
    hy_fatal("cannot map %zu bytes of shared memory to reach another rank; is ulimit -v too low?",
             pair_bytes);
  return segment.address;
}

static HY_NOINLINE void knock(const hy_peer *peer) {
  hy_shm_record *record = &hy_shm_host.records[peer->local_rank];
  int own = hy_peers.self->local_rank;
  /* Both release to the exchanges in answer_knocks. A plain store would cut off another sender's release. */
  __atomic_fetch_or(&record->knocks[own / 64], (uint64_t)1 << (own % 64), __ATOMIC_RELEASE);
  __atomic_exchange_n(&record->knocked, 1, __ATOMIC_RELEASE);
}

static void commit(hy_peer *peer, hy_packet_type type, size_t bytes) {
  connection *link = peer->connection;
  ring_end *out = &link->out;
  uint64_t position = out->position;
  uint64_t next = position + footprint(bytes);
  /* Old payload could pass for the next mark. Only we write the ring, so we can rule that out. */
  if (HY_UNLIKELY(*mark_at(out, next) >> 32 == stamp_of(next))) *mark_at(out, next) ^= (uint64_t)1 << 32;
  /* Releases the packet to the acquire in peek. */
  uint64_t mark = (uint64_t)stamp_of(position) << 32 | (uint64_t)type << 24 | bytes;
  __atomic_store_n(mark_at(out, position), mark, __ATOMIC_RELEASE);
  out->position = next;
  link->answer_bytes = is_short(bytes) ? next - position : 0;
  /* A burst begins. The idle receiver's prefetcher has taken the lines that were claimed for it. */
  if (link->turn == SPOKE) hy_claim_lines(mark_at(out, next), LOOKAHEAD_BYTES);
  link->turn = link->turn == SPOKE || link->turn == SPOKE_AGAIN ? SPOKE_AGAIN : SPOKE;
  hy_claim_lines(mark_at(out, next + LOOKAHEAD_BYTES), link->answer_bytes);
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (HY_UNLIKELY(!__atomic_load_n(&control_of(out)->watched, __ATOMIC_RELAXED))) knock(peer);
  hy_bell_ring(peer->bell);
  hy_expected_bell = peer->bell;
}

/* Old payload may be uninitialised, and commit looks at it. */
static void commit_under_memcheck(hy_peer *peer, hy_packet_type type, size_t bytes) {
  const ring_end *out = &((connection *)peer->connection)->out;
  hy_memcheck_define(mark_at(out, out->position + footprint(bytes)), sizeof(uint64_t));
  commit(peer, type, bytes);
}

/* Maps the ring, learns what the receiver has consumed, and wraps. out_limit never passes the end of a lap.
 */
static HY_NOINLINE bool make_room(connection *link, size_t needed) {
  ring_end *out = &link->out;
  if (out->data == NULL) out->data = map_ring(hy_peers.self->local_rank, link->peer->local_rank);
  uint64_t consumed = __atomic_load_n(&control_of(out)->consumed, __ATOMIC_ACQUIRE);
  uint64_t lap_start = out->position & ~(uint64_t)(ring_bytes - 1);
  bool cut_short = is_short(needed) && out->position + needed > lap_start + SHORT_LAP_BYTES &&
                   consumed + SHORT_LAP_BYTES / 4 >= out->position;
  if (cut_short || out->position + needed > lap_start + ring_bytes) {
    if (consumed < lap_start) return false;
    lap_start += ring_bytes;
    commit(link->peer, HY_PACKET_SKIP, lap_start - out->position - sizeof(uint64_t));
  }
  /* Long packets will use the whole ring. */
  if (!is_short(needed) && !link->populated) hy_segment_populate(out->data, ring_bytes);
  link->populated |= !is_short(needed);
  uint64_t free_until = (consumed < lap_start ? consumed : lap_start) + ring_bytes;
  uint64_t next_look = ((out->position + needed - 1) | (SHORT_LAP_BYTES - 1)) + 1;
  link->out_limit = free_until < next_look ? free_until : next_look;
  return out->position + needed <= link->out_limit;
}

static void *reserve(hy_peer *peer, size_t bytes) {
  connection *link = peer->connection;
  if (HY_UNLIKELY(link->out.position + footprint(bytes) > link->out_limit) &&
      !make_room(link, footprint(bytes)))
    return NULL;
  return mark_at(&link->out, link->out.position) + 1;
}

static uint64_t if_fresh(const ring_end *in, uint64_t mark) {
  return mark >> 32 == stamp_of(in->position) ? mark : 0;
}

/* Returns the next packet's mark, or 0. */
static uint64_t peek(const ring_end *in) {
  return if_fresh(in, __atomic_load_n(mark_at(in, in->position), __ATOMIC_ACQUIRE));
}

static void receive(connection *link, uint64_t mark, size_t batch_bytes) {
  ring_end *in = &link->in;
  uint64_t turn_ends = in->position + batch_bytes;
  do {
    size_t bytes = bytes_of(mark);
    hy_packet_type type = (mark >> 24) & 0xff;
    link->heard_bytes = footprint(bytes);
    link->turn = HEARD;
    if (type != HY_PACKET_SKIP) hy_packet_handlers[type](link->peer, mark_at(in, in->position) + 1, bytes);
    in->position += footprint(bytes);
  } while (in->position < turn_ends && (mark = peek(in)) != 0);
  __atomic_store_n(&control_of(in)->consumed, in->position, __ATOMIC_RELEASE);
  hy_bell_ring(link->peer->bell); /* it may be waiting for room */
}

static void watch(connection *link) {
  if (link->in.data == NULL) link->in.data = map_ring(link->peer->local_rank, hy_peers.self->local_rank);
  __atomic_store_n(&control_of(&link->in)->watched, true, __ATOMIC_RELAXED);
  link->reviewed_position = UINT64_MAX;
  if (!link->listed) watched[watched_count++] = link;
  link->listed = true;
}

static HY_NOINLINE void answer_knocks(void) {
  __atomic_exchange_n(&own_record->knocked, 0, __ATOMIC_ACQ_REL);
  for (int word = 0; word * 64 < hy_peers.local_count; word++) {
    uint64_t bits = __atomic_exchange_n(&own_record->knocks[word], 0, __ATOMIC_ACQUIRE);
    for (; bits != 0; bits &= bits - 1) watch(&connections[word * 64 + __builtin_ctzll(bits)]);
  }
}

/* Senders read `watched` with no fence, so in theory one could miss its change. This catches that. */
static bool sweep_unwatched(void) {
  bool quiet = true;
  for (int rank = 0; rank < hy_peers.local_count; rank++) {
    connection *link = &connections[rank];
    if (link->listed || link->in.data == NULL || peek(&link->in) == 0) continue;
    watch(link);
    quiet = false;
  }
  return quiet;
}

/* A ring that stays quiet is first told to knock, and one review later no longer polled. */
static HY_NOINLINE void review(unsigned number) {
  for (int i = watched_count - 1; i >= 0 && watched_count > ALWAYS_WATCHED; i--) {
    connection *link = watched[i];
    bool *flag = &control_of(&link->in)->watched;
    if (link->reviewed_position != link->in.position) {
      link->reviewed_position = link->in.position;
    } else if (*flag) {
      __atomic_store_n(flag, false, __ATOMIC_SEQ_CST);
    } else if (peek(&link->in) == 0) {
      link->listed = false;
      watched[i] = watched[--watched_count];
    }
  }
  if (number % REVIEWS_PER_SWEEP == 0) sweep_unwatched();
}

/* A packet that ends a wait is likely to get an answer like the last one. Taking its lines back from the peer
 * hides the work in between. Those that the peer polls are taken once the packet's own lines are here. */
static void prepare_answer(const connection *link, bool packet_is_here) {
  bool quick = packet_is_here && link->answer_bytes <= HY_QUICK_ANSWER_BYTES;
  size_t left = quick ? 0 : POLLED_BYTES;
  if (link->answer_bytes > left)
    hy_claim_lines(mark_at(&link->out, link->out.position + left), link->answer_bytes - left);
}

/* As peek, but further lines come with the first: those of a long answer, or else one. The former costs too
 * much to do for more than the latest peer. */
static uint64_t look(connection *link) {
  const ring_end *in = &link->in;
  const uint64_t *first = mark_at(in, in->position), *second = mark_at(in, in->position + HY_CACHE_LINE);
  uint64_t mark = peek(in);
  if (link->turn == HEARD || link->heard_bytes <= HY_QUICK_ANSWER_BYTES ||
      link->peer->bell != hy_expected_bell) {
    if (mark == 0) __builtin_prefetch(second);
    return mark;
  }
  for (int i = 0; link->turn == LOOKED_FOR_ANSWER && i < LOOKS_PER_POLL && mark == 0; i++)
    mark = if_fresh(in, hy_look_out(first, second, link->heard_bytes - HY_CACHE_LINE));
  link->turn = LOOKED_FOR_ANSWER;
  return mark;
}

static bool poll_rings(void) {
  static unsigned polls;
  if (HY_UNLIKELY(++polls % POLLS_PER_REVIEW == 0)) review(polls / POLLS_PER_REVIEW);
  if (HY_UNLIKELY(__atomic_load_n(&own_record->knocked, __ATOMIC_RELAXED) != 0)) answer_knocks();
  /* A packet that ends a wait is taken alone: a look at the line after it would delay the answer by a miss.
   */
  static bool moved;
  bool streaming = moved;
  moved = false;
  for (int i = 0; i < watched_count; i++) {
    uint64_t mark = look(watched[i]);
    if (mark == 0) continue;
    bool is_here = footprint(bytes_of(mark)) <= POLLED_BYTES;
    if (!streaming) prepare_answer(watched[i], is_here);
    receive(watched[i], mark, streaming || hy_oversubscribed ? BATCH_BYTES : 0);
    if (!streaming && !is_here && watched[i]->answer_bytes <= HY_QUICK_ANSWER_BYTES)
      prepare_answer(watched[i], true);
    moved = true;
  }
  return moved;
}

static uint64_t *shared_words(hy_peer *peer, bool outgoing) {
  const connection *link = peer->connection;
  return control_of(outgoing ? &link->out : &link->in)->words;
}

static hy_poller poller = {.poll = poll_rings, .arm = sweep_unwatched};
static hy_transport transport = {
    .reserve = reserve, .commit = commit, .shared_words = shared_words, .eager_path = HY_PATH_SHM_EAGER};

int hy_shm_start(void) {
  int count = hy_peers.local_count;
  ring_bytes = LARGEST_RING_BYTES;
  while (ring_bytes > SMALLEST_RING_BYTES && ring_bytes * count > RINGS_BUDGET_BYTES) ring_bytes /= 2;
  pair_bytes = hy_round_up((int64_t)(ring_bytes + sizeof(control)), getpagesize());
  transport.max_packet_bytes = ring_bytes / 4 - sizeof(uint64_t);
  if (hy_memcheck_running()) transport.commit = commit_under_memcheck;
  transport.eager_bytes = transport.instant_bytes = EAGER_BYTES;
  transport.push_bytes = hy_max(64 * 1024, (int64_t)ring_bytes / 8);

  int err = hy_shm_host_join(pair_bytes);
  if (err != MPI_SUCCESS) return err;
  own_record = &hy_shm_host.records[hy_peers.self->local_rank];
  connections = calloc(count, sizeof *connections);
  watched = calloc(count, sizeof *watched);
  if (connections == NULL || watched == NULL) return hy_fail_memory("the table of rings");
  for (int rank = 0; rank < count; rank++) {
    hy_peer *peer = hy_peers.local[rank];
    connections[rank].peer = peer;
    peer->connection = &connections[rank];
    peer->transport = &transport;
  }
  hy_poller_add(&poller);
  return MPI_SUCCESS;
}
