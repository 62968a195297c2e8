/* runtime/base/system/clock.h: the monotonic clock. */
#pragma once
#include <stdint.h>
#include <time.h>

static inline int64_t hy_clock_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t hy_clock_ms(void) { return hy_clock_ns() / 1000000; }
