/* runtime/memory/span.h: kinds of memory, and positions in data that may lie in any of them.
 * Threads: any. */
#pragma once
#include "runtime/datatype/layout.h"

typedef enum hy_memory_kind {
  HY_MEMORY_HOST,    /* a user's host memory, pinned or not */
  HY_MEMORY_STAGING, /* host memory from hy_staging_acquire, which the GPU can reach */
  HY_MEMORY_DEVICE,
  HY_MEMORY_MANAGED,
} hy_memory_kind;

/* Zeroed means host memory. */
typedef struct hy_memory {
  uint8_t kind;   /* a hy_memory_kind */
  uint8_t device; /* the CUDA ordinal in this process */
} hy_memory;

static inline bool hy_memory_on_device(hy_memory memory) { return memory.kind >= HY_MEMORY_DEVICE; }

/* A position in some data: `offset` packed bytes into the elements that start at `base`. */
typedef struct hy_span {
  char *base;
  const hy_layout *layout; /* NULL for contiguous bytes */
  int64_t offset;
  hy_memory memory;
} hy_span;

static inline hy_span hy_span_of_host(const void *address) {
  hy_span span = {(char *)address, NULL, 0, {HY_MEMORY_HOST, 0}};
  return span;
}

static inline char *hy_span_address(const hy_span *contiguous) {
  return contiguous->base + contiguous->offset;
}
