/* Packs, unpacks and copies host memory by walking a layout down to the loops of move.c. */
#include <string.h>

#include "runtime/base/memory/copy.h"
#include "runtime/datatype/layout.h"
#include "runtime/datatype/layout/move.h"

enum {
  FEW_PARTS = 16,      /* a node this short is copied across its repeats, one part at a time */
  TILE_BYTES = 8192,   /* over this much memory, which stays in the first-level cache between the passes */
  BOUNCE_BYTES = 8192, /* the packed piece between two layouts whose runs do not line up */
  DIRECT_BYTES = 1024, /* the least that a step between two layouts must move to beat the bounce */
};

typedef struct walk {
  const hy_layout *layout;
  char *packed; /* advances */
  bool packing;
} walk;

static void move_repeats(walk *w, const hy_node *node, char *data, int64_t offset, int64_t bytes);
static void move_whole(walk *w, const hy_node *node, hy_strided data, int64_t repeats);

static inline void move_strided(const walk *w, hy_strided data, hy_strided packed, int64_t bytes,
                                int64_t count) {
  hy_move_strided(w->packing ? packed : data, w->packing ? data : packed, bytes, count);
}

/* Moves a packed range of one part. */
static void move_in_part(walk *w, const hy_node *node, char *data, int64_t part, int64_t offset,
                         int64_t bytes) {
  int64_t child = hy_part_child(w->layout, node, part);
  data += hy_part_place(w->layout, node, part);
  if (child != 0) {
    move_repeats(w, hy_layout_node(w->layout, child), data, offset, bytes);
    return;
  }
  memcpy(w->packing ? w->packed : data + offset, w->packing ? data + offset : w->packed, bytes);
  w->packed += bytes;
}

/* Moves the whole parts from `part` to below `end`. */
static void move_parts(walk *w, const hy_node *node, char *data, int64_t part, int64_t end) {
  const hy_layout *layout = w->layout;
  const int64_t *places = hy_layout_table(layout, node->places),
                *starts = hy_layout_table(layout, node->starts);
  if (node->depth == 1) {
    char *first = data + node->first;
    if (node->places == 0)
      move_strided(w, (hy_strided){first + part * node->stride, node->stride},
                   (hy_strided){w->packed, node->part_size}, node->part_size, end - part);
    else if (node->starts == 0)
      hy_move_placed(first, places + part, w->packed, node->part_size, end - part, w->packing);
    else
      hy_move_uneven(first, places + part, starts + part, w->packed, end - part, w->packing);
    w->packed += hy_part_start(layout, node, end) - hy_part_start(layout, node, part);
  } else if (node->places == 0 && hy_layout_node(layout, node->child)->size == node->part_size) {
    hy_strided repeats = {data + hy_part_place(layout, node, part), node->stride};
    move_whole(w, hy_layout_node(layout, node->child), repeats, end - part);
  } else {
    for (; part < end; part++)
      move_in_part(w, node, data, part, 0,
                   hy_part_start(layout, node, part + 1) - hy_part_start(layout, node, part));
  }
}

static void move_across(walk *w, const hy_node *node, hy_strided data, int64_t repeats) {
  for (int64_t part = 0; part < node->count; part++) {
    int64_t start = hy_part_start(w->layout, node, part);
    move_strided(w, (hy_strided){data.address + hy_part_place(w->layout, node, part), data.stride},
                 (hy_strided){w->packed + start, node->size},
                 hy_part_start(w->layout, node, part + 1) - start, repeats);
  }
  w->packed += repeats * node->size;
}

/* How many repeats to copy across at a time; below 2, none. */
static int64_t tile_of(const hy_node *node, int64_t repeats) {
  if (node->depth > 1 || node->count > FEW_PARTS || repeats < node->count) return 0;
  if (node->count == 1) return repeats;
  int64_t tile = TILE_BYTES / hy_max(node->size, hy_min(node->high - node->low, node->count * HY_CACHE_LINE));
  return tile < node->count ? 0 : tile;
}

static void move_whole(walk *w, const hy_node *node, hy_strided data, int64_t repeats) {
  int64_t tile = tile_of(node, repeats);
  for (int64_t done = 0; done < repeats; done += hy_max(tile, 1)) {
    hy_strided next = {data.address + done * data.stride, data.stride};
    if (tile > 1)
      move_across(w, node, next, hy_min(tile, repeats - done));
    else
      move_parts(w, node, next.address, 0, node->count);
  }
}

/* Moves a packed range of one repeat. */
static void move_within(walk *w, const hy_node *node, char *data, int64_t offset, int64_t bytes) {
  int64_t end = offset + bytes, part = hy_part_at(w->layout, node, offset);
  int64_t last = end == node->size ? node->count : hy_part_at(w->layout, node, end);
  int64_t skipped = offset - hy_part_start(w->layout, node, part);
  if (part == last) {
    move_in_part(w, node, data, part, skipped, bytes);
    return;
  }
  if (skipped > 0) {
    move_in_part(w, node, data, part, skipped, hy_part_start(w->layout, node, part + 1) - offset);
    part++;
  }
  if (part < last) move_parts(w, node, data, part, last);
  int64_t rest = end - hy_part_start(w->layout, node, last);
  if (rest > 0) move_in_part(w, node, data, last, 0, rest);
}

static void move_repeats(walk *w, const hy_node *node, char *data, int64_t offset, int64_t bytes) {
  int64_t repeat = hy_divide(offset, node->size);
  offset -= repeat * node->size;
  if (offset > 0) {
    int64_t head = hy_min(node->size - offset, bytes);
    move_within(w, node, data + repeat * node->extent, offset, head);
    bytes -= head;
    repeat++;
  }
  int64_t whole = hy_divide(bytes, node->size), tail = bytes - whole * node->size;
  if (whole > 0) move_whole(w, node, (hy_strided){data + repeat * node->extent, node->extent}, whole);
  if (tail > 0) move_within(w, node, data + (repeat + whole) * node->extent, 0, tail);
}

static inline void move(walk w, char *data, int64_t offset, int64_t bytes) {
  if (bytes == 0) return;
  if (w.layout != NULL && !hy_layout_dense(w.layout)) {
    move_repeats(&w, &w.layout->root, data, offset, bytes);
    return;
  }
  data += offset + (w.layout == NULL ? 0 : w.layout->root.first);
  hy_copy_bytes(w.packing ? w.packed : data, w.packing ? data : w.packed, bytes);
}

HY_NOINLINE void hy_layout_pack(void *packed, const void *base, const hy_layout *layout, int64_t offset,
                                int64_t bytes) {
  move((walk){layout, packed, true}, (char *)base, offset, bytes);
}

HY_NOINLINE void hy_layout_unpack(void *base, const hy_layout *layout, int64_t offset, const void *packed,
                                  int64_t bytes) {
  move((walk){layout, (char *)packed, false}, base, offset, bytes);
}

/* The equal, evenly spaced runs that start at a packed offset. There is at least one. */
typedef struct series {
  hy_strided at;
  int64_t run_bytes, count;
} series;

static series series_at(const void *base, const hy_layout *layout, int64_t offset) {
  hy_location at = hy_layout_locate(layout, offset);
  const hy_node *node = at.node;
  series runs = {{(char *)base + at.displacement, node->stride}, at.bytes, 1};
  if (node->places != 0 || at.bytes != node->part_size) return runs;
  runs.count = node->count - at.part;
  if (node == &layout->root && node->count == 1) {
    runs.at.stride = node->extent;
    runs.count = INT64_MAX;
  }
  return runs;
}

/* Views the first run as a series of shorter ones. */
static series cut(series runs, int64_t run_bytes) {
  return runs.run_bytes == run_bytes
             ? runs
             : (series){{runs.at.address, run_bytes}, run_bytes, runs.run_bytes / run_bytes};
}

/* Returns how much it copied, which is nothing where the runs are too short and uneven. */
static int64_t copy_directly(series to, series from, int64_t bytes) {
  int64_t run_bytes = hy_min(bytes, hy_min(to.run_bytes, from.run_bytes));
  to = cut(to, run_bytes);
  from = cut(from, run_bytes);
  int64_t count = hy_min(bytes / run_bytes, hy_min(to.count, from.count));
  if (count * run_bytes < hy_min(DIRECT_BYTES, bytes)) return 0;
  hy_move_strided(to.at, from.at, run_bytes, count);
  return count * run_bytes;
}

static void copy_between(void *to, const hy_layout *to_layout, int64_t to_offset, const void *from,
                         const hy_layout *from_layout, int64_t from_offset, int64_t bytes) {
  char bounce[BOUNCE_BYTES] HY_CACHE_ALIGNED;
  for (int64_t done = 0, step = 0; done < bytes; done += step) {
    step = copy_directly(series_at(to, to_layout, to_offset + done),
                         series_at(from, from_layout, from_offset + done), bytes - done);
    if (step > 0) continue;
    /* The piece ends with a run, so that the next step may be direct again. */
    step = hy_min(BOUNCE_BYTES - DIRECT_BYTES, bytes - done);
    int64_t rest = hy_layout_locate(from_layout, from_offset + done + step - 1).bytes - 1;
    if (rest <= DIRECT_BYTES) step = hy_min(step + rest, bytes - done);
    hy_layout_pack(bounce, from, from_layout, from_offset + done, step);
    hy_layout_unpack(to, to_layout, to_offset + done, bounce, step);
  }
}

HY_NOINLINE void hy_layout_copy(void *to, const hy_layout *to_layout, int64_t to_offset, const void *from,
                                const hy_layout *from_layout, int64_t from_offset, int64_t bytes) {
  if (to_layout == NULL || hy_layout_dense(to_layout)) {
    to_offset += to_layout == NULL ? 0 : to_layout->root.first;
    hy_layout_pack((char *)to + to_offset, from, from_layout, from_offset, bytes);
  } else if (from_layout == NULL || hy_layout_dense(from_layout)) {
    from_offset += from_layout == NULL ? 0 : from_layout->root.first;
    hy_layout_unpack(to, to_layout, to_offset, (const char *)from + from_offset, bytes);
  } else {
    copy_between(to, to_layout, to_offset, from, from_layout, from_offset, bytes);
  }
}
