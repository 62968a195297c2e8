/* runtime/base/counts.h: a user's array of counts or displacements, which is int in one form of a call and
 * 64 bits wide in the other. The view borrows the array. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_counts {
  const void *values;
  bool wide;
} hy_counts;

static inline int64_t hy_counts_at(hy_counts counts, int64_t index) {
  return counts.wide ? ((const int64_t *)counts.values)[index] : ((const int *)counts.values)[index];
}
