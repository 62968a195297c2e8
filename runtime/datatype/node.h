/* runtime/datatype/node.h: the form of a layout, and the way from a packed offset to an address.
 * It compiles as C, C++ and CUDA device code.
 *
 * A layout is a header, an array of nodes and then tables of 64-bit words. A node is a sequence of parts. A
 * part is a run of bytes, or whole repeats of another node, that node's `extent` apart. */
#pragma once
#include <stdint.h>

#ifdef __CUDACC__
#define HY_SHARED static __host__ __device__ __forceinline__
#else
#define HY_SHARED static inline
#endif

enum { HY_LAYOUT_MAX_DEPTH = 2048, HY_LAYOUT_MAX_UNIT = 16, HY_LAYOUT_HEADER_WORDS = 3 };

typedef struct hy_node {
  int64_t size;      /* the packed bytes of one repeat */
  int64_t extent;    /* from one repeat to the next */
  int64_t count;     /* of parts; none is empty */
  int64_t part_size; /* unless there is a table of starts */
  int64_t first;     /* part i lies at first + i * stride, or at first + places[i] */
  int64_t stride;
  int64_t low, high; /* one repeat touches nothing outside [low, high) */
  uint32_t child;    /* what every part repeats: the index of an earlier node, or 0 for a run */
  /* Tables, as word indices from the layout's start, or 0. `starts` has count + 1 packed offsets. */
  uint32_t places, starts, children;
  uint32_t unit;  /* the widest power of two, up to 16, that divides every run, displacement and extent */
  uint32_t depth; /* 1 if all parts are runs */
} hy_node;

typedef struct hy_layout {
  int64_t bytes; /* of the whole block */
  int64_t nodes; /* the root included */
  uint64_t hash; /* of all that follows: a key for caches of copies */
  hy_node root;  /* node 0: one element. It may use every other node. */
} hy_layout;

HY_SHARED const hy_node *hy_layout_node(const hy_layout *layout, int64_t index) {
  return (const hy_node *)((const int64_t *)layout + HY_LAYOUT_HEADER_WORDS) + index;
}

HY_SHARED const int64_t *hy_layout_table(const hy_layout *layout, uint32_t table) {
  return (const int64_t *)layout + table;
}

HY_SHARED int64_t hy_part_place(const hy_layout *layout, const hy_node *node, int64_t part) {
  return node->first +
         (node->places != 0 ? hy_layout_table(layout, node->places)[part] : part * node->stride);
}

HY_SHARED int64_t hy_part_start(const hy_layout *layout, const hy_node *node, int64_t part) {
  return node->starts != 0 ? hy_layout_table(layout, node->starts)[part] : part * node->part_size;
}

HY_SHARED int64_t hy_part_child(const hy_layout *layout, const hy_node *node, int64_t part) {
  return node->children != 0 ? hy_layout_table(layout, node->children)[part] : node->child;
}

/* A GPU, and many a CPU, divides 32-bit numbers several times faster. */
HY_SHARED int64_t hy_divide(int64_t value, int64_t divisor) {
  if (value < divisor) return 0;
  return (value >> 32) == 0 ? (int64_t)((uint32_t)value / (uint32_t)divisor) : value / divisor;
}

/* The part that holds a packed offset below the node's size. */
HY_SHARED int64_t hy_part_at(const hy_layout *layout, const hy_node *node, int64_t offset) {
  if (node->starts == 0) return hy_divide(offset, node->part_size);
  const int64_t *starts = hy_layout_table(layout, node->starts);
  int64_t part = 0;
  for (int64_t span = node->count; span > 1; span -= span / 2)
    part += starts[part + span / 2] <= offset ? span / 2 : 0;
  return part;
}

typedef struct hy_location {
  int64_t displacement; /* from the buffer's address */
  int64_t bytes;        /* at least this many follow in order */
  const hy_node *node;  /* the run is this part of this node */
  int64_t part;
} hy_location;

/* The layout is neither NULL nor empty. */
HY_SHARED hy_location hy_layout_locate(const hy_layout *layout, int64_t offset) {
  hy_location at = {0, 0, &layout->root, 0};
  for (;;) {
    int64_t repeat = hy_divide(offset, at.node->size);
    offset -= repeat * at.node->size;
    at.part = hy_part_at(layout, at.node, offset);
    at.displacement += repeat * at.node->extent + hy_part_place(layout, at.node, at.part);
    at.bytes = hy_part_start(layout, at.node, at.part + 1) - offset;
    offset -= hy_part_start(layout, at.node, at.part);
    int64_t child = hy_part_child(layout, at.node, at.part);
    if (child == 0) break;
    at.node = hy_layout_node(layout, child);
  }
  at.displacement += offset;
  return at;
}
