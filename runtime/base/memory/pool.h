/* runtime/base/memory/pool.h: a free list of equal blocks, for objects made on fast paths.
 * Ownership: released blocks stay in the pool, so a stale handle reads memory that is still ours.
 * Threads:   the caller holds the lock of the pool's owner. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_pool {
  size_t block_bytes;
  void *free;  /* linked through each block's second word, which leaves an object's kind readable */
  void *slabs; /* keeps every allocation reachable */
} hy_pool;

#define HY_POOL_INIT(bytes) \
  { (bytes), NULL, NULL }

HY_COLD bool hy_pool_grow(hy_pool *pool);

/* Returns an uninitialised block that starts a cache line, or NULL when memory has run out. */
static inline void *hy_pool_acquire(hy_pool *pool) {
  if (HY_UNLIKELY(pool->free == NULL) && !hy_pool_grow(pool)) return NULL;
  void *block = pool->free;
  __builtin_memcpy(&pool->free, (char *)block + sizeof(void *), sizeof(void *));
  return block;
}

static inline void hy_pool_release(hy_pool *pool, void *block) {
  __builtin_memcpy((char *)block + sizeof(void *), &pool->free, sizeof(void *));
  pool->free = block;
}

/* For objects that any thread may make at any time (MPI-5.0 11.4.1), even while the engine has no lock. */
void *hy_pool_acquire_any_time(hy_pool *pool);
void hy_pool_release_any_time(hy_pool *pool, void *block);
