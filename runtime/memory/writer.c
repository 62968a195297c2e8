#include "runtime/memory/writer.h"

#include <string.h>

#include "runtime/base/system/clock.h"

#ifdef __x86_64__
#include <immintrin.h>

enum {
  SHORTEST_BYTES = 2048 + 2 * HY_CACHE_LINE, /* the fence would cost more than shorter data gains */
  BOUNCE_BYTES = 8192,
  /* The stages of a trial, by the bytes written. Plain stores show their cost only on lines that were last
   * written the same way, so the trial first goes round the shared buffers. */
  WARM_UP_ENDS = 1280 << 10,
  PLAIN_ENDS = WARM_UP_ENDS + (256 << 10),
  TRIAL_ENDS = PLAIN_ENDS + (256 << 10),
  NEXT_TRIAL_BEGINS = 256 << 20,
  /* Bypassing sends the reader to main memory, which may cost as much again as the writing. */
  NEEDED_LEAD = 2,
};

static void stream(char *to, const char *from, int64_t bytes) {
  int64_t head = hy_min((int64_t)(-(uintptr_t)to % HY_CACHE_LINE), bytes);
  int64_t whole = head + ((bytes - head) & -HY_CACHE_LINE);
  memcpy(to, from, head);
  for (int64_t at = head; at < whole; at += HY_CACHE_LINE) {
    const __m128i_u *in = (const __m128i_u *)(from + at);
    __m128i *out = (__m128i *)(void *)(to + at);
    __m128i a = in[0], b = in[1], c = in[2], d = in[3];
    _mm_stream_si128(out, a);
    _mm_stream_si128(out + 1, b);
    _mm_stream_si128(out + 2, c);
    _mm_stream_si128(out + 3, d);
  }
  memcpy(to + whole, from + whole, bytes - whole);
}

static void write_lines(bool bypassing, char *to, const char *from, int64_t bytes) {
  if (bypassing)
    stream(to, from, bytes);
  else
    hy_copy_bytes(to, from, (size_t)bytes);
}

/* Data with gaps is first packed in the cache, so that it too is written in whole lines. */
static void pack(bool bypassing, char *to, const hy_span *from, int64_t bytes) {
  if (from->layout == NULL) write_lines(bypassing, to, hy_span_address(from), bytes);
  for (int64_t at = 0; at < bytes && from->layout != NULL; at += BOUNCE_BYTES) {
    HY_CACHE_ALIGNED char bounce[BOUNCE_BYTES];
    int64_t step = hy_min(BOUNCE_BYTES, bytes - at);
    hy_layout_pack(bounce, from->base, from->layout, from->offset + at, step);
    write_lines(bypassing, to + at, bounce, step);
  }
  if (bypassing) _mm_sfence(); /* a release store does not order those stores */
}

/* Interruptions only ever add time, so the quickest write of each kind counts. */
static void pack_in_trial(hy_writer *writer, char *to, const hy_span *from, int64_t bytes) {
  bool bypassing = writer->bytes >= PLAIN_ENDS;
  int64_t began_ns = hy_clock_ns();
  pack(bypassing, to, from, bytes);
  int64_t cost = 1 + (hy_clock_ns() - began_ns) * 1000 / bytes, *least = writer->least_cost;
  if (writer->bytes >= WARM_UP_ENDS && (least[bypassing] == 0 || cost < least[bypassing]))
    least[bypassing] = cost;
  writer->bypasses = bypassing && least[false] > NEEDED_LEAD * least[true];
}

void hy_writer_pack(hy_writer *writer, void *to, const hy_span *from, int64_t bytes) {
  if (bytes < SHORTEST_BYTES) {
    hy_layout_pack(to, from->base, from->layout, from->offset, bytes);
    return;
  }
  if (writer->bytes < TRIAL_ENDS)
    pack_in_trial(writer, to, from, bytes);
  else
    pack(writer->bypasses, to, from, bytes);
  /* No write is so long that it could skip a stage. */
  writer->bytes += hy_min(bytes, (PLAIN_ENDS - WARM_UP_ENDS) / 2);
  if (writer->bytes >= NEXT_TRIAL_BEGINS) *writer = (hy_writer){0};
}
#else
void hy_writer_pack(hy_writer *writer, void *to, const hy_span *from, int64_t bytes) {
  (void)writer; /* Arm cores notice a run of whole lines, and bypass by themselves */
  hy_layout_pack(to, from->base, from->layout, from->offset, bytes);
}
#endif
