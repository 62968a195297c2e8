/* runtime/memory/memory.h: copies between any two kinds of memory, and buffers for staging them.
 * Threads: the caller is inside a call. For device memory, these call hy_lock_merge. */
#pragma once
#include "runtime/base/memory/copy.h"
#include "runtime/memory/device.h"

/* Always inline, so that where the caller knows of no layouts, a few instructions remain. */
static inline __attribute__((always_inline)) void hy_copy_on_host(const hy_span *to, const hy_span *from,
                                                                  int64_t bytes) {
  if (HY_LIKELY(to->layout == NULL && from->layout == NULL))
    hy_copy_bytes(hy_span_address(to), hy_span_address(from), (size_t)bytes);
  else if (to->layout == NULL)
    hy_layout_pack(hy_span_address(to), from->base, from->layout, from->offset, bytes);
  else if (from->layout == NULL)
    hy_layout_unpack(to->base, to->layout, to->offset, hy_span_address(from), bytes);
  else
    hy_layout_copy(to->base, to->layout, to->offset, from->base, from->layout, from->offset, bytes);
}

static inline hy_memory hy_memory_classify(const void *address) {
  hy_memory host = {HY_MEMORY_HOST, 0};
  if (HY_LIKELY(hy_device == NULL)) return host;
  hy_memory memory = hy_device->classify(address);
  if (hy_memory_on_device(memory)) hy_lock_merge();
  return memory;
}

static inline int hy_memory_order(hy_memory memory, hy_completion *done) {
  if (!hy_memory_on_device(memory)) return 0;
  hy_lock_merge();
  return hy_device->order(memory, done);
}

/* The same for a call that may block. */
static inline int hy_memory_order_now(hy_memory memory) {
  if (!hy_memory_on_device(memory)) return 0;
  hy_blocker blocker;
  return hy_block(&blocker, hy_memory_order(memory, hy_blocker_init(&blocker)));
}

/* Between host memory it finishes at once. */
int hy_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);

/* The same for a call that may block. */
static inline int hy_copy_now(const hy_span *to, const hy_span *from, int64_t bytes) {
  hy_blocker blocker;
  return hy_block(&blocker, hy_copy(to, from, bytes, hy_blocker_init(&blocker)));
}

/* Host buffers of at most HY_STAGING_BYTES for data on its way to or from `near`: pinned if that is device
 * memory. They are kept for reuse. Both calls take the same size. Any thread may use them for host data. */
enum { HY_STAGING_BYTES = 512 * 1024 };
int hy_staging_acquire(hy_memory near, int64_t bytes, hy_span *out);
void hy_staging_release(const hy_span *staging, int64_t bytes);
