#include "runtime/base/pool.h"

#include <stdlib.h>

enum { SLAB_BYTES = 16 * 1024 };

bool hy_pool_grow(hy_pool *pool) {
  int64_t stride = hy_round_up((int64_t)pool->block_bytes, HY_CACHE_LINE);
  int64_t count = hy_max(SLAB_BYTES / stride, 1);
  void **slab = aligned_alloc(HY_CACHE_LINE, HY_CACHE_LINE + count * stride);
  if (slab == NULL) return false;
  *slab = pool->slabs;
  pool->slabs = slab;
  while (count-- > 0) hy_pool_release(pool, (char *)slab + HY_CACHE_LINE + count * stride);
  return true;
}
