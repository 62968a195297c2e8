#include "runtime/base/memory/recycle.h"

#include <stdlib.h>

#include "runtime/base/compiler.h"

enum { KEPT = 4, SMALLEST_BYTES = 64 * 1024, LARGEST_BYTES = 5 << 20 };

/* A kept block starts with its size. Whoever exchanges one out of its place owns it. */
static size_t *kept[KEPT];

static size_t *exchange(int place, size_t *block) {
  return __atomic_exchange_n(&kept[place], block, __ATOMIC_ACQ_REL);
}

/* Blocks that may be kept have a few sizes only, so that one serves the next although lengths change. */
static size_t rounded(size_t bytes) {
  if (bytes < SMALLEST_BYTES || bytes > LARGEST_BYTES) return bytes;
  return (size_t)hy_min((int64_t)2 << (63 - __builtin_clzll(bytes - 1)), LARGEST_BYTES);
}

void *hy_recycle_acquire(size_t bytes) {
  bytes = rounded(bytes);
  for (int place = 0; place < KEPT && bytes >= SMALLEST_BYTES; place++) {
    size_t *block = exchange(place, NULL);
    if (block != NULL && *block == bytes) return block;
    if (block != NULL) free(exchange(place, block));
  }
  return malloc(bytes);
}

/* The others move up a place as far as they must, and the oldest may fall out. */
void hy_recycle_release(void *block, size_t bytes) {
  size_t *moving = block;
  if (moving != NULL && bytes >= SMALLEST_BYTES && bytes <= LARGEST_BYTES) {
    *moving = rounded(bytes);
    for (int place = 0; place < KEPT && moving != NULL; place++) moving = exchange(place, moving);
  }
  free(moving);
}
