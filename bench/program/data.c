/* The buffers and their contents. What a rank sends is a function of (rank, offset, generation), so that any
 * rank can work out what it should have received. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

enum { WORD = 8, CACHE_LINE = 64, PAGE = 4096 };

typedef struct arena {
  char *address;
  int64_t bytes;
} arena;

static arena send_arena, receive_arena;
static arena expected, mirror; /* always on the host; `mirror` carries data to and from a device */
static uint64_t generation;
static bool anything_goes;

static void *or_abort(void *address, size_t bytes) {
  if (address != NULL) return address;
  fprintf(stderr, "halyard-bench: out of memory for %zu bytes\n", bytes);
  MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  exit(EXIT_FAILURE);
}

void *bench_allocate(size_t bytes) { return or_abort(calloc(1, bytes + 1), bytes); }

static void release(arena *a, bool device) {
  if (device && a->address != NULL) bench_device_free(a->address);
  if (!device) free(a->address);
  *a = (arena){NULL, 0};
}

static char *reserve(arena *a, int64_t bytes, bool device) {
  if (bytes < a->bytes) return a->address;
  release(a, device);
  a->bytes = (bytes / PAGE + 1) * PAGE;
  a->address = device ? bench_device_allocate(a->bytes) : or_abort(aligned_alloc(PAGE, a->bytes), a->bytes);
  return a->address;
}

void bench_use_buffers(bench *b, int64_t send_bytes, int64_t receive_bytes) {
  b->send = reserve(&send_arena, b->send_bytes = send_bytes, b->device);
  b->receive = reserve(&receive_arena, b->receive_bytes = receive_bytes, b->device);
}

void bench_release_buffers(bool device) {
  release(&send_arena, device);
  release(&receive_arena, device);
  release(&expected, false);
  release(&mirror, false);
}

static uint64_t mix(int rank, int64_t word) {
  uint64_t x = ((uint64_t)word + ((uint64_t)rank << 32) + (generation << 48) + 1) * 0x9e3779b97f4a7c15U;
  return x ^ x >> 29;
}

/* At least 1, so that adding it to a double of untouched bytes, which is tiny, gives itself. */
static double real_at(int rank, int64_t word) { return (double)(int64_t)(1 + (mix(rank, word) >> 44)); }

static uint64_t word_at(const bench *b, int rank, int64_t word) {
  if (!b->reals) return mix(rank, word);
  double real = real_at(rank, word);
  uint64_t bits = 0;
  memcpy(&bits, &real, WORD);
  return bits;
}

static void generate(const bench *b, char *out, int rank, int64_t offset, int64_t bytes) {
  for (int64_t end = offset + bytes, piece = 0; offset < end; offset += piece, out += piece) {
    uint64_t word = word_at(b, rank, offset / WORD);
    piece = bench_clamp(WORD - offset % WORD, 0, end - offset);
    if (piece == WORD)
      memcpy(out, &word, WORD);
    else
      memcpy(out, (char *)&word + offset % WORD, piece);
  }
}

static void set_bytes(const bench *b, char *address, int byte, int64_t bytes) {
  if (b->device && bytes > 0) bench_device_set(address, byte, bytes);
  if (!b->device) memset(address, byte, bytes);
}

void bench_reset_data(bench *b) {
  generation++;
  char *host = b->device ? reserve(&mirror, b->send_bytes, false) : b->send;
  generate(b, host, b->rank, 0, b->send_bytes);
  if (b->device && b->send_bytes > 0) bench_device_write(b->send, host, b->send_bytes);
  set_bytes(b, b->receive, BENCH_UNTOUCHED, b->receive_bytes);
}

/* Both bytes make ordinary doubles. */
void bench_write_send_buffer(const bench *b) {
  static int turn;
  set_bytes(b, b->send, (turn ^= 1) ? 0x3f : 0x40, b->send_bytes);
}

/* Device memory has no cache state to disturb, so it is not read. */
void bench_read_receive_buffer(const bench *b) {
  for (int64_t i = 0; !b->device && i < b->receive_bytes; i += CACHE_LINE)
    (void)((volatile char *)b->receive)[i];
}

void bench_expect(const bench *b, int64_t offset, int source, int64_t source_offset, int64_t bytes) {
  if (source != MPI_PROC_NULL) generate(b, expected.address + offset, source, source_offset, bytes);
}

void bench_expect_sum(int64_t offset, int end_rank, int64_t source_offset, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += WORD) {
    double sum = 0;
    for (int rank = 0; rank < end_rank; rank++) sum += real_at(rank, (source_offset + i) / WORD);
    memcpy(expected.address + offset + i, &sum, WORD);
  }
}

void bench_expect_added(int source) {
  if (source != MPI_PROC_NULL) *(uint64_t *)(void *)expected.address += mix(source, 0);
}

void bench_expect_anything(void) { anything_goes = true; }

bool bench_data_is_right(bench *b) {
  anything_goes = false;
  memset(reserve(&expected, b->receive_bytes, false), BENCH_UNTOUCHED, b->receive_bytes);
  if (b->row->kind->expect != NULL) b->row->kind->expect(b);
  char *host = b->device ? reserve(&mirror, b->receive_bytes, false) : b->receive;
  if (b->device && b->receive_bytes > 0) bench_device_read(host, b->receive, b->receive_bytes);
  return !b->wrong && (anything_goes || memcmp(host, expected.address, b->receive_bytes) == 0);
}
