/* The ways to move bytes between two processes. */
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "floor.h"

enum { SLOTS = 8, LARGEST_PIECE = 128 << 10, LINES = 64, LINE_DATA = FLOOR_LINE - sizeof(uint64_t) };

/* One process writes it, but for `taken`. */
typedef struct outlet {
  floor_counter posted, taken, steps, refusals;
  floor_counter lines[LINES]; /* each has its data after its counter */
  _Alignas(4096) char ring[SLOTS * LARGEST_PIECE];
} outlet;

static outlet *outlets;

void floor_ways_prepare(int ranks) { outlets = floor_map(ranks * sizeof *outlets, MAP_SHARED); }

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

void floor_copy_own(const floor_move *move, size_t done, size_t bytes) {
  if (done < move->own_bytes)
    memcpy(team.receive + move->receive_offset + move->bytes + done,
           team.send + move->send_offset + move->bytes + done, bytes);
}

static void meet_partner(void) {
  static uint64_t steps;
  floor_set(&outlets[team.rank].steps, ++steps);
  floor_await(&outlets[team.partner].steps, steps);
}

static void by_lines(const floor_move *move, size_t piece_bytes) {
  static uint64_t sent, received;
  (void)piece_bytes;
  if (move->from != NULL) {
    floor_counter *line = &outlets[team.rank].lines[++sent % LINES];
    memcpy((char *)line + sizeof line->value, move->from, move->bytes);
    floor_set(line, sent);
  }
  floor_copy_own(move, 0, move->bytes);
  if (move->to != NULL) {
    floor_counter *line = &outlets[team.partner].lines[++received % LINES];
    floor_await(line, received);
    memcpy(move->to, (char *)line + sizeof line->value, move->bytes);
  }
}

/* Stores that bypass the cache, which is quicker between cores that share none. `to` is aligned. */
static void *stream(void *to, const void *from, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i))
    _mm_stream_si128((void *)((char *)to + done), _mm_loadu_si128((const void *)((const char *)from + done)));
  _mm_sfence();
#endif
  return memcpy((char *)to + done, (const char *)from + done, bytes - done);
}

static void use_ring(const floor_move *move, size_t piece_bytes,
                     void *(*fill)(void *, const void *, size_t)) {
  static uint64_t sent, received, known_taken;
  outlet *out = &outlets[team.rank], *in = &outlets[team.partner];
  for (size_t done = 0; done < move->bytes; done += piece_bytes) {
    size_t bytes = least(move->bytes - done, piece_bytes);
    if (move->from != NULL) {
      if (++sent > known_taken + SLOTS) {
        floor_await(&out->taken, sent - SLOTS);
        known_taken = out->taken.value;
      }
      fill(out->ring + sent % SLOTS * piece_bytes, move->from + done, bytes);
      floor_set(&out->posted, sent);
    }
    if (move->to != NULL) {
      floor_copy_own(move, done, bytes);
      floor_await(&in->posted, ++received);
      memcpy(move->to + done, in->ring + received % SLOTS * piece_bytes, bytes);
      floor_set(&in->taken, received);
    }
  }
  if (move->to == NULL) floor_copy_own(move, 0, move->bytes);
}

static void by_ring(const floor_move *move, size_t piece_bytes) { use_ring(move, piece_bytes, memcpy); }
static void by_streaming(const floor_move *move, size_t piece_bytes) { use_ring(move, piece_bytes, stream); }

/* Each side writes the slot that it has just read. */
static void by_trading(const floor_move *move, size_t piece_bytes) {
  static int turn;
  for (size_t done = 0; done < move->bytes; done += piece_bytes, turn = !turn) {
    size_t bytes = least(move->bytes - done, piece_bytes);
    memcpy(outlets[turn ? team.partner : team.rank].ring, move->from + done, bytes);
    floor_copy_own(move, done, bytes);
    meet_partner();
    memcpy(move->to + done, outlets[turn ? team.rank : team.partner].ring, bytes);
  }
}

void floor_ways_reject(void) { outlets[0].refusals.value++; }

/* Each side reads all that it receives, or, where data goes one way, half is written and half is read. */
static void by_kernel(const floor_move *move, size_t piece_bytes) {
  (void)piece_bytes;
  size_t written = move->from != NULL && move->to != NULL ? 0 : move->bytes / 2;
  size_t start = move->to != NULL ? written : 0, bytes = move->to != NULL ? move->bytes - written : written;
  struct iovec from = {team.send + move->send_offset + start, bytes};
  struct iovec to = {team.receive + move->receive_offset + start, bytes};
  meet_partner();
  ssize_t moved = move->to != NULL ? process_vm_readv(team.partner_pid, &to, 1, &from, 1, 0)
                                   : process_vm_writev(team.partner_pid, &from, 1, &to, 1, 0);
  if (moved != (ssize_t)bytes) floor_ways_reject();
  floor_copy_own(move, 0, move->bytes);
  meet_partner();
}

bool floor_ways_refused(void) {
  floor_meet();
  return floor_broadcast(team.rank == 0 ? atomic_exchange(&outlets[0].refusals.value, 0) : 0) > 0;
}

enum { EITHER = FLOOR_ONE_WAY | FLOOR_BOTH_WAYS };
const floor_way floor_ways[] = {
    {"a line each way", by_lines, 0, 0, LINE_DATA, EITHER},
    {"ring of 2K", by_ring, 2 << 10, LINE_DATA + 1, 64 << 10, EITHER},
    {"ring of 8K", by_ring, 8 << 10, 2 << 10, 1 << 20, EITHER},
    {"ring of 32K", by_ring, 32 << 10, 8 << 10, SIZE_MAX, EITHER},
    {"ring of 128K", by_ring, LARGEST_PIECE, 32 << 10, SIZE_MAX, EITHER},
    {"streamed ring of 8K", by_streaming, 8 << 10, LINE_DATA + 1, 1 << 20, EITHER},
    {"streamed ring of 32K", by_streaming, 32 << 10, 8 << 10, SIZE_MAX, EITHER},
    {"streamed ring of 128K", by_streaming, LARGEST_PIECE, 32 << 10, SIZE_MAX, EITHER},
    {"traded slots", by_trading, LARGEST_PIECE, LINE_DATA + 1, SIZE_MAX, FLOOR_BOTH_WAYS},
    {"copies by the kernel", by_kernel, 0, 2 << 10, SIZE_MAX, EITHER},
    {"UCX", floor_by_ucx, 0, 0, SIZE_MAX, EITHER | FLOOR_UCX},
    {NULL, NULL, 0, 0, 0, 0}};
