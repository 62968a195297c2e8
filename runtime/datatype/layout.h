/* runtime/datatype/layout.h: where a datatype's bytes lie, as one flat block without pointers. A layout can
 * be copied to a GPU or to another process and used there. Elements repeat without end, `extent` apart. An
 * offset counts packed bytes from the first element's first byte, and may be any byte. A NULL layout stands
 * for contiguous bytes. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"
#include "runtime/datatype/node.h"

/* The size of the block that holds the layout. */
static inline size_t hy_layout_bytes(const hy_layout *layout) {
  return layout == NULL ? 0 : (size_t)layout->bytes;
}

/* The widest of 1, 2, 4, 8 and 16 that divides every run and displacement. */
static inline int hy_layout_unit(const hy_layout *layout) {
  return layout == NULL ? HY_LAYOUT_MAX_UNIT : (int)layout->root.unit;
}

/* The elements that hold the packed range lie inside [*low, *high), counted from the buffer's address. The
 * bounds are exact for whole elements. Returns false if they do not fit in 64 bits. */
bool hy_layout_bounds(const hy_layout *layout, int64_t offset, int64_t bytes, int64_t *low, int64_t *high);

/* Whether an 8-byte aligned block from another process is a sound layout that is not empty. Using one that
 * passed touches nothing outside its bounds. The time is linear in `bytes`. */
bool hy_layout_valid(const void *block, size_t bytes);

/* Sets the node's bounds, unit and depth from its parts. Returns false if a number does not fit. */
bool hy_node_measure(const hy_layout *layout, hy_node *node);

/* Yields the runs of a packed range in order, with neighbours joined:
 *   hy_cursor cursor = hy_cursor_over(layout, offset, bytes);
 *   for (hy_run run; hy_cursor_next(&cursor, &run);) ...
 * A copy of a cursor goes on from the same place. */
typedef struct hy_run {
  int64_t displacement, bytes;
} hy_run;
typedef struct hy_cursor {
  const hy_layout *layout;
  int64_t offset, end;
  hy_location at; /* of `offset` */
} hy_cursor;
hy_cursor hy_cursor_over(const hy_layout *layout, int64_t offset, int64_t bytes);
bool hy_cursor_next(hy_cursor *cursor, hy_run *run);

/* These three work on host memory. */
void hy_layout_pack(void *packed, const void *base, const hy_layout *layout, int64_t offset, int64_t bytes);
void hy_layout_unpack(void *base, const hy_layout *layout, int64_t offset, const void *packed, int64_t bytes);
void hy_layout_copy(void *to, const hy_layout *to_layout, int64_t to_offset, const void *from,
                    const hy_layout *from_layout, int64_t from_offset, int64_t bytes);

/* Whether all elements together are one run, from root.first. */
static inline bool hy_layout_dense(const hy_layout *layout) {
  return layout->root.count == 1 && layout->root.depth == 1 && layout->root.extent == layout->root.size;
}
