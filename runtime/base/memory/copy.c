#include "runtime/base/memory/copy.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>

/* glibc copies up to a level-2 cache's worth with `rep movsb`. On AMD Zen 3 that takes five times as long
 * when the target lies a few bytes further into its page than the source, as malloc's blocks do against ours.
 */
enum { STRING_COPY_LIMIT_BYTES = 1 << 20, STEP_BYTES = 128, CACHE_WAY_BYTES = 4096 };

__attribute__((target("avx2"))) static inline void move_step(char *to, const char *from) {
  const __m256i_u *in = (const __m256i_u *)from;
  __m256i_u *out = (__m256i_u *)to;
  __m256i a = in[0], b = in[1], c = in[2], d = in[3];
  out[0] = a;
  out[1] = b;
  out[2] = c;
  out[3] = d;
}

/* Two halves at once keep more misses in flight: a tenth faster from another core's cache, and a fifth from
 * main memory (halyard-bench coll/alltoall and p2p/latency). They lie in different sets of the cache. */
__attribute__((target("avx2"))) static void copy_with_vectors(char *to, const char *from, size_t bytes) {
  size_t last = bytes - STEP_BYTES, at = STEP_BYTES - (uintptr_t)to % HY_CACHE_LINE;
  size_t half = (bytes - at) / 2 & -(size_t)STEP_BYTES;
  if (half > 2 * CACHE_WAY_BYTES) half -= (half - CACHE_WAY_BYTES / 2) % CACHE_WAY_BYTES;
  move_step(to, from);
  for (size_t end = at + half; at < end; at += STEP_BYTES) {
    move_step(to + at, from + at);
    move_step(to + half + at, from + half + at);
  }
  for (at += half; at < last; at += STEP_BYTES) move_step(to + at, from + at);
  move_step(to + last, from + last);
}
#endif

HY_NOINLINE void hy_copy_long(void *to, const void *from, size_t bytes) {
#ifdef __x86_64__
  if (bytes <= STRING_COPY_LIMIT_BYTES && __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2")) {
    copy_with_vectors(to, from, bytes);
    return;
  }
#endif
  memcpy(to, from, bytes);
}
