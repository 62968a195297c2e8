#include "runtime/memory/writer.h"

#include <string.h>

#include "runtime/base/system/clock.h"

static void pack_plainly(char *to, const hy_span *from, int64_t bytes) {
  hy_layout_pack(to, from->base, from->layout, from->offset, bytes);
}

#ifdef __x86_64__
#include <immintrin.h>

enum {
  /* Plain stores are at their speed only on lines last written so, which takes a lap of any ring. */
  WARM_UP_BYTES = 1280 << 10,
  /* A trial times one write of each way. Single timings are noisy, so bypassing needs a lead. */
  FIRST_TRIALS = 8,
  WRITES_PER_TRIAL = 256, /* after those, unless it has a lead */
  DECIDING_VOTES = 4,
  /* In picoseconds a byte, on AMD Zen 3: what bypassing adds by sending the reader to main memory, and the
   * most that plain stores take within one cache. */
  READER_COST = 24,
  SHARED_CACHE_COST = 90,
  /* After either, plain stores get another chance. Where they lose, that costs about 1%. */
  MOST_BYPASSING_BYTES = 128 << 20,
  MOST_BYPASSING_WRITES = 8192,
  BOUNCE_BYTES = 8192,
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

static void pack_bypassing(char *to, const hy_span *from, int64_t bytes) {
  if (from->layout == NULL) stream(to, hy_span_address(from), bytes);
  for (int64_t at = 0; at < bytes && from->layout != NULL; at += BOUNCE_BYTES) {
    HY_CACHE_ALIGNED char bounce[BOUNCE_BYTES];
    int64_t step = hy_min(BOUNCE_BYTES, bytes - at);
    hy_layout_pack(bounce, from->base, from->layout, from->offset + at, step);
    stream(to + at, bounce, step);
  }
  _mm_sfence(); /* a release store does not order these stores */
}

static void time_write(hy_writer *writer, bool bypassing, char *to, const hy_span *from, int64_t bytes) {
  int64_t began = hy_clock_ns();
  (bypassing ? pack_bypassing : pack_plainly)(to, from, bytes);
  int64_t cost = (hy_clock_ns() - began) * 1000 / bytes; /* picoseconds a byte */
  if (!bypassing) {
    writer->plain_cost = (uint32_t)cost;
  } else if (writer->plain_cost <= hy_max(cost + READER_COST, SHARED_CACHE_COST)) {
    writer->votes -= writer->votes > 0;
  } else if (++writer->votes == DECIDING_VOTES) {
    *writer = (hy_writer){.bypasses = true};
  }
}

void hy_writer_pack(hy_writer *writer, void *to, const hy_span *from, int64_t bytes) {
  if (bytes < HY_WRITER_SMALLEST_BYTES) {
    pack_plainly(to, from, bytes);
  } else if (writer->bypasses) {
    pack_bypassing(to, from, bytes);
    writer->bytes += bytes;
    if (++writer->writes > MOST_BYPASSING_WRITES || writer->bytes > MOST_BYPASSING_BYTES)
      *writer = (hy_writer){0};
  } else if (writer->bytes < WARM_UP_BYTES) {
    pack_plainly(to, from, bytes);
    writer->bytes += bytes;
  } else {
    uint32_t write = writer->writes++;
    if (writer->votes > 0 || write < 2 * FIRST_TRIALS || write % WRITES_PER_TRIAL < 2)
      time_write(writer, write % 2 == 1, to, from, bytes);
    else
      pack_plainly(to, from, bytes);
  }
}
#else
void hy_writer_pack(hy_writer *writer, void *to, const hy_span *from, int64_t bytes) {
  (void)writer; /* Arm cores notice a run of whole lines, and bypass by themselves */
  pack_plainly(to, from, bytes);
}
#endif
