/* Bounds, validation and the cursor. */
#include "runtime/datatype/layout.h"

_Static_assert(offsetof(hy_layout, root) == HY_LAYOUT_HEADER_WORDS * sizeof(int64_t),
               "hy_layout_node relies on it");

/* Widens [*low, *high) to cover `count` copies of itself, `step` apart. */
static bool spread(int64_t count, int64_t step, int64_t *low, int64_t *high) {
  int64_t last = 0;
  return !__builtin_mul_overflow(count - 1, step, &last) &&
         !__builtin_add_overflow(*low, hy_min(last, 0), low) &&
         !__builtin_add_overflow(*high, hy_max(last, 0), high);
}

static bool shift(int64_t by, int64_t *low, int64_t *high) {
  return !__builtin_add_overflow(*low, by, low) && !__builtin_add_overflow(*high, by, high);
}

bool hy_layout_bounds(const hy_layout *layout, int64_t offset, int64_t bytes, int64_t *low, int64_t *high) {
  int64_t end = 0;
  *low = *high = 0;
  if (offset < 0 || bytes < 0 || __builtin_add_overflow(offset, bytes, &end)) return false;
  if (bytes == 0) return true;
  if (layout == NULL) {
    *low = offset;
    *high = end;
    return true;
  }
  const hy_node *root = &layout->root;
  int64_t element = hy_divide(offset, root->size), skipped = 0;
  *low = root->low;
  *high = root->high;
  return !__builtin_mul_overflow(element, root->extent, &skipped) && shift(skipped, low, high) &&
         spread(hy_divide(end - 1, root->size) - element + 1, root->extent, low, high);
}

/* Adds one part to the node's bounds and depth, and its numbers to `bits`. The node's `first` is left out. */
static inline bool measure_part(const hy_layout *layout, hy_node *node, int64_t part, int64_t *bits) {
  int64_t size = hy_part_start(layout, node, part + 1) - hy_part_start(layout, node, part);
  int64_t index = hy_part_child(layout, node, part), low = 0, high = size;
  int64_t place = node->places != 0 ? hy_layout_table(layout, node->places)[part] : 0;
  if (node->places == 0 && __builtin_mul_overflow(part, node->stride, &place)) return false;
  if (index != 0) {
    const hy_node *child = hy_layout_node(layout, index);
    low = child->low;
    high = child->high;
    if (size % child->size != 0 || !spread(size / child->size, child->extent, &low, &high)) return false;
    *bits |= child->unit;
    node->depth = hy_max(node->depth, child->depth + 1);
  }
  if (!shift(place, &low, &high)) return false;
  *bits |= size | place;
  node->low = hy_min(node->low, low);
  node->high = hy_max(node->high, high);
  return true;
}

/* The same for all parts, if they are runs of one size at listed places. */
static bool measure_placed_runs(const hy_layout *layout, hy_node *node, int64_t *bits) {
  const int64_t *places = hy_layout_table(layout, node->places);
  /* It works from both ends, since each comparison waits for the last of its chain. */
  int64_t lows[] = {INT64_MAX, INT64_MAX}, highs[] = {INT64_MIN, INT64_MIN}, all = node->part_size;
  for (int64_t front = 0, back = node->count - 1; front <= back; front++, back--)
    for (int end = 0; end < 2; end++) {
      int64_t place = places[end == 0 ? front : back];
      lows[end] = hy_min(lows[end], place);
      highs[end] = hy_max(highs[end], place);
      all |= place;
    }
  *bits |= all;
  node->low = hy_min(lows[0], lows[1]);
  return !__builtin_add_overflow(hy_max(highs[0], highs[1]), node->part_size, &node->high);
}

static bool measure_parts(const hy_layout *layout, hy_node *node, int64_t *bits) {
  if (node->places == 0)
    return measure_part(layout, node, 0, bits) && measure_part(layout, node, node->count - 1, bits);
  if ((node->starts | node->children | node->child) == 0) return measure_placed_runs(layout, node, bits);
  for (int64_t part = 0; part < node->count; part++)
    if (!measure_part(layout, node, part, bits)) return false;
  return true;
}

bool hy_node_measure(const hy_layout *layout, hy_node *node) {
  hy_node measured = *node;
  int64_t bits = HY_LAYOUT_MAX_UNIT | node->first | node->extent | node->stride;
  measured.low = INT64_MAX;
  measured.high = INT64_MIN;
  measured.depth = 1;
  if (!measure_parts(layout, &measured, &bits)) return false;
  measured.unit = (uint32_t)1 << __builtin_ctzll(bits);
  *node = measured;
  return node->depth <= HY_LAYOUT_MAX_DEPTH && shift(node->first, &node->low, &node->high);
}

/* Tables may not hold more words in all than the block has, which bounds the validator's time. */
static bool claim_table(const hy_layout *layout, uint32_t table, int64_t length, int64_t *words_left) {
  if (table == 0) return true;
  if (length > *words_left || length > layout->bytes / 8 - table) return false;
  *words_left -= length;
  return true;
}

static bool sizes_valid(const hy_layout *layout, const hy_node *node) {
  if (node->starts == 0) {
    int64_t size = 0;
    return node->part_size > 0 && !__builtin_mul_overflow(node->count, node->part_size, &size) &&
           size == node->size;
  }
  const int64_t *starts = hy_layout_table(layout, node->starts);
  for (int64_t part = 0; part < node->count; part++)
    if (starts[part] >= starts[part + 1]) return false;
  return starts[0] == 0 && starts[node->count] == node->size;
}

/* The nodes from 1 to below `known` are valid. */
static bool node_valid(const hy_layout *layout, const hy_node *node, int64_t known, int64_t *words_left) {
  if (node->count < 1 || node->count == INT64_MAX || node->child >= known) return false;
  if (!claim_table(layout, node->places, node->count, words_left) ||
      !claim_table(layout, node->children, node->count, words_left) ||
      !claim_table(layout, node->starts, node->count + 1, words_left) || !sizes_valid(layout, node))
    return false;
  if (node->places == 0 && (node->starts != 0 || node->children != 0)) return false;
  for (int64_t part = 0; node->children != 0 && part < node->count; part++)
    if ((uint64_t)hy_part_child(layout, node, part) >= (uint64_t)known) return false;
  hy_node measured = *node;
  return hy_node_measure(layout, &measured) && measured.low == node->low && measured.high == node->high &&
         measured.unit == node->unit && measured.depth == node->depth;
}

bool hy_layout_valid(const void *block, size_t bytes) {
  const hy_layout *layout = block;
  if (bytes < sizeof(hy_layout) || (size_t)layout->bytes != bytes || layout->nodes < 1 ||
      (size_t)layout->nodes - 1 > (bytes - sizeof(hy_layout)) / sizeof(hy_node))
    return false;
  int64_t words_left = layout->bytes / 8;
  for (int64_t index = 1; index < layout->nodes; index++)
    if (!node_valid(layout, hy_layout_node(layout, index), index, &words_left)) return false;
  return node_valid(layout, &layout->root, layout->nodes, &words_left);
}

hy_cursor hy_cursor_over(const hy_layout *layout, int64_t offset, int64_t bytes) {
  hy_cursor cursor = {layout, offset, offset + bytes, {offset, bytes, NULL, 0}};
  if (layout == NULL || bytes == 0) return cursor;
  if (hy_layout_dense(layout))
    cursor.at.displacement += layout->root.first;
  else
    cursor.at = hy_layout_locate(layout, offset);
  return cursor;
}

/* Moves to the next part, which `offset` already names. */
static inline void advance(hy_cursor *cursor) {
  const hy_layout *layout = cursor->layout;
  hy_location *at = &cursor->at;
  const hy_node *node = at->node;
  int64_t next = at->part + 1;
  if (next == node->count || hy_part_child(layout, node, next) != 0) {
    *at = hy_layout_locate(layout, cursor->offset);
    return;
  }
  int64_t start = hy_part_start(layout, node, next);
  int64_t part_begin = at->displacement + at->bytes - (start - hy_part_start(layout, node, at->part));
  at->displacement = part_begin + (hy_part_place(layout, node, next) - hy_part_place(layout, node, at->part));
  at->bytes = hy_part_start(layout, node, next + 1) - start;
  at->part = next;
}

bool hy_cursor_next(hy_cursor *cursor, hy_run *run) {
  if (cursor->offset == cursor->end) return false;
  int64_t begin = cursor->offset, displacement = cursor->at.displacement;
  do {
    cursor->offset += hy_min(cursor->at.bytes, cursor->end - cursor->offset);
    if (cursor->offset == cursor->end) break;
    advance(cursor);
  } while (cursor->at.displacement == displacement + (cursor->offset - begin));
  *run = (hy_run){displacement, cursor->offset - begin};
  return true;
}
