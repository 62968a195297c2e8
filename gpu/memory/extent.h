/* gpu/memory/extent.h: search trees of address ranges that do not overlap. An empty tree is a NULL pointer.
 */
#pragma once
#include <search.h>

#include "runtime/base/error.h"

/* Embed it as the first member. */
typedef struct hy_extent {
  char *start;
  int64_t bytes;
} hy_extent;

/* Extents that overlap are equal. */
static inline int hy_extent_compare(const void *a, const void *b) {
  const hy_extent *left = a, *right = b;
  int64_t distance = (intptr_t)left->start - (intptr_t)right->start;
  return (distance >= right->bytes) - (-distance >= left->bytes);
}

/* Returns a member of the tree that overlaps the range, or NULL. */
static inline void *hy_extent_find(void *const *tree, const void *start, int64_t bytes) {
  void **node = tfind(&(hy_extent){(char *)start, bytes}, tree, hy_extent_compare);
  return node != NULL ? *node : NULL;
}

static inline void hy_extent_insert(void **tree, hy_extent *extent) {
  if (tsearch(extent, tree, hy_extent_compare) == NULL)
    hy_fatal("out of memory for a list of device buffers");
}

static inline void hy_extent_remove(void **tree, const hy_extent *extent) {
  tdelete(extent, tree, hy_extent_compare);
}
