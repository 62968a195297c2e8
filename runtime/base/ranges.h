/* runtime/base/ranges.h: a set of disjoint address ranges, with logarithmic insertion, removal and search.
 * Ownership: a node is embedded in its owner, as the first member; the set only links it.
 * Threads:   one at a time for each set. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_range {
  int64_t start, end;
} hy_range;

typedef struct hy_range_node {
  int64_t start, end; /* start < end */
  struct hy_range_node *below, *above;
} hy_range_node;

/* Zeroed means empty. */
typedef struct hy_ranges {
  hy_range_node *root;
} hy_ranges;

/* Returns a node that overlaps the range, or NULL. */
static inline void *hy_ranges_overlap(const hy_ranges *set, int64_t first, int64_t last) {
  hy_range_node *node = set->root;
  while (node != NULL && HY_UNLIKELY(last < node->start || first >= node->end))
    node = last < node->start ? node->below : node->above;
  return node;
}

/* Returns the node that holds the address, or NULL. */
static inline void *hy_ranges_find(const hy_ranges *set, int64_t address) {
  return hy_ranges_overlap(set, address, address);
}

/* The range overlaps none in the set. */
void hy_ranges_insert(hy_ranges *set, hy_range_node *node, int64_t start, int64_t end);
void hy_ranges_remove(hy_ranges *set, hy_range_node *node);
/* Removes and returns any node, or NULL. */
void *hy_ranges_take(hy_ranges *set);
/* Calls `visit` for each node. It must not change the set. */
void hy_ranges_visit(const hy_ranges *set, void (*visit)(hy_range_node *node));

static inline int64_t hy_range_bytes(const hy_range_node *node) { return node->end - node->start; }
