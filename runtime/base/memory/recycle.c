#include "runtime/base/memory/recycle.h"

#include <stdlib.h>

enum { KEPT = 4, SMALLEST_BYTES = 64 * 1024, LARGEST_BYTES = 5 << 20 };

/* A kept block starts with its size. Whoever exchanges one out of its place owns it. */
static size_t *kept[KEPT];

static size_t *exchange(int place, size_t *block) {
  return __atomic_exchange_n(&kept[place], block, __ATOMIC_ACQ_REL);
}

void *hy_recycle_acquire(size_t bytes) {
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
    *moving = bytes;
    for (int place = 0; place < KEPT && moving != NULL; place++) moving = exchange(place, moving);
  }
  free(moving);
}
