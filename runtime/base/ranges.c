/* A treap: a search tree by address, and a heap by a hash of the address, which keeps it balanced. */
#include "runtime/base/ranges.h"

static uint64_t rank_of(const hy_range_node *node) { return hy_hash(0, node->start); }

static hy_range_node **step_towards(hy_range_node *from, const hy_range_node *to) {
  return to->start < from->start ? &from->below : &from->above;
}

void hy_ranges_insert(hy_ranges *set, hy_range_node *node, int64_t start, int64_t end) {
  node->start = start;
  node->end = end;
  hy_range_node **link = &set->root;
  while (*link != NULL && rank_of(*link) > rank_of(node)) link = step_towards(*link, node);
  /* What hung there is split between the new node's two sides. */
  hy_range_node *rest = *link, **below = &node->below, **above = &node->above;
  *link = node;
  for (; rest != NULL; rest = *step_towards(rest, node)) {
    if (rest->start < start) {
      *below = rest;
      below = &rest->above;
    } else {
      *above = rest;
      above = &rest->below;
    }
  }
  *below = *above = NULL;
}

void hy_ranges_remove(hy_ranges *set, hy_range_node *node) {
  hy_range_node **link = &set->root, *below = node->below, *above = node->above;
  while (*link != node) link = step_towards(*link, node);
  while (below != NULL && above != NULL) {
    if (rank_of(below) > rank_of(above)) {
      *link = below;
      link = &below->above;
      below = below->above;
    } else {
      *link = above;
      link = &above->below;
      above = above->below;
    }
  }
  *link = below != NULL ? below : above;
}

void *hy_ranges_take(hy_ranges *set) {
  hy_range_node *node = set->root;
  if (node != NULL) hy_ranges_remove(set, node);
  return node;
}

void hy_ranges_visit(const hy_ranges *set, void (*visit)(hy_range_node *node)) {
  for (hy_range_node *node = set->root; node != NULL; node = node->above) {
    hy_ranges_visit(&(hy_ranges){node->below}, visit);
    visit(node);
  }
}
