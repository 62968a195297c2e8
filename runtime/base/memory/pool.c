#include "runtime/base/memory/pool.h"

#include <pthread.h>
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

static pthread_mutex_t any_time_mutex = PTHREAD_MUTEX_INITIALIZER;

void *hy_pool_acquire_any_time(hy_pool *pool) {
  pthread_mutex_lock(&any_time_mutex);
  void *block = hy_pool_acquire(pool);
  pthread_mutex_unlock(&any_time_mutex);
  return block;
}

void hy_pool_release_any_time(hy_pool *pool, void *block) {
  pthread_mutex_lock(&any_time_mutex);
  hy_pool_release(pool, block);
  pthread_mutex_unlock(&any_time_mutex);
}
