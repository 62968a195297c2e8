#include "runtime/base/memory/copy.h"

#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

enum {
  ENHANCED_STRINGS_LEAF = 7,
  ENHANCED_STRINGS_BIT = 1 << 9,
  /* Past this length the C library knows best, since the copy may no longer fit in the caches. */
  STRING_COPY_LIMIT_BYTES = 1 << 20,
  /* Some processors' string copies are several times slower when the target lies this little further into its
   * page than the source. */
  ALIAS_BYTES = 32,
  ALIAS_PERIOD_BYTES = 4096,
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { IS_SANITIZED = true };
#else
enum { IS_SANITIZED = false };
#endif

static bool has_fast_strings;

__attribute__((constructor)) static void detect_fast_strings(void) {
  unsigned a = 0, features = 0, c = 0, d = 0;
  __builtin_cpu_init();
  has_fast_strings = __get_cpuid_count(ENHANCED_STRINGS_LEAF, 0, &a, &features, &c, &d) &&
                     (features & ENHANCED_STRINGS_BIT) != 0 && __builtin_cpu_supports("avx2");
}

__attribute__((target("avx2"))) static inline void move_line(char *to, const char *from) {
  __m256i low = ((const __m256i_u *)from)[0], high = ((const __m256i_u *)from)[1];
  ((__m256i_u *)to)[0] = low;
  ((__m256i_u *)to)[1] = high;
}

__attribute__((target("avx2"))) static void copy_with_vectors(char *to, const char *from, size_t bytes) {
  size_t last = bytes - HY_CACHE_LINE;
  move_line(to, from);
  for (size_t at = HY_CACHE_LINE - (uintptr_t)to % HY_CACHE_LINE; at < last; at += HY_CACHE_LINE)
    move_line(to + at, from + at);
  move_line(to + last, from + last);
}

/* A string copy overwrites whole lines without first fetching them from the core that last read them. The
 * sanitizers would not see it. */
HY_NOINLINE void hy_copy_long(void *to, const void *from, size_t bytes) {
  if (!has_fast_strings || bytes > STRING_COPY_LIMIT_BYTES || IS_SANITIZED)
    memcpy(to, from, bytes);
  else if (((uintptr_t)to - (uintptr_t)from - 1) % ALIAS_PERIOD_BYTES < ALIAS_BYTES - 1)
    copy_with_vectors(to, from, bytes);
  else
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}
#else
HY_NOINLINE void hy_copy_long(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }
#endif
