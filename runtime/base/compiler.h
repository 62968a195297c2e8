/* runtime/base/compiler.h: compiler hints and one-line arithmetic.
 * Headers also compile as C++, for the tests, so atomics use the __atomic built-ins on plain fields. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HY_LIKELY(x) __builtin_expect(!!(x), 1)
#define HY_UNLIKELY(x) __builtin_expect(!!(x), 0)
#define HY_COLD __attribute__((cold, noinline))
#define HY_NOINLINE __attribute__((noinline))
#define HY_FLATTEN __attribute__((flatten)) /* inlines all that it calls, down to HY_NOINLINE functions */
#define HY_EXPORT __attribute__((visibility("default")))
#define HY_PRINTF(format_index) __attribute__((format(printf, format_index, format_index + 1)))
#define HY_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define HY_CACHE_LINE 64
#define HY_CACHE_ALIGNED __attribute__((aligned(HY_CACHE_LINE)))
#define HY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define HY_CONTAINER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

static inline int64_t hy_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t hy_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t hy_round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

static inline void hy_prefetch_for_store(const void *address) {
#ifdef __x86_64__
  __asm__("prefetchw %0" : : "m"(*(const char *)address)); /* compilers use it only with -mprfchw */
#else
  __builtin_prefetch(address, 1);
#endif
}

/* `first` starts a cache line. */
static inline void hy_prefetch_lines_for_store(const void *first, size_t bytes) {
  for (size_t at = 0; at < bytes; at += HY_CACHE_LINE) hy_prefetch_for_store((const char *)first + at);
}

/* Later loads do not even start until earlier stores are visible. */
static inline void hy_full_fence(void) {
#ifdef __x86_64__
  __builtin_ia32_mfence(); /* compilers use a locked instruction, which loads may run ahead of */
#else
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/* Mixes `value` into `seed`. For one seed, different values give different results. */
static inline uint64_t hy_hash(uint64_t seed, uint64_t value) {
  uint64_t x = seed + (value + 1) * 0x9e3779b97f4a7c15U;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
  return x ^ (x >> 31);
}
