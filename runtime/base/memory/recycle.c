#include "runtime/base/memory/recycle.h"

#include <stdlib.h>

enum { KEPT = 4, SMALLEST_BYTES = 64 * 1024, LARGEST_BYTES = 5 << 20 };

static struct {
  void *block;
  size_t bytes;
} kept[KEPT];

void *hy_recycle_acquire(size_t bytes) {
  for (int i = 0; i < KEPT && bytes >= SMALLEST_BYTES; i++) {
    if (kept[i].bytes != bytes) continue;
    kept[i].bytes = 0;
    return kept[i].block;
  }
  return malloc(bytes);
}

void hy_recycle_release(void *block, size_t bytes) {
  static int turn;
  if (block == NULL || bytes < SMALLEST_BYTES || bytes > LARGEST_BYTES) {
    free(block);
    return;
  }
  int slot = 0;
  while (slot < KEPT && kept[slot].bytes != 0) slot++;
  if (slot == KEPT) {
    slot = turn = (turn + 1) % KEPT;
    free(kept[slot].block);
  }
  kept[slot].block = block;
  kept[slot].bytes = bytes;
}
