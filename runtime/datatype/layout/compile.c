/* Compiles a datatype into a layout. Runs that touch are joined, and parts that are equal and evenly spaced
 * lose their tables, so a layout depends on where the bytes lie more than on the constructors used. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/datatype/type.h"

enum {
  INLINE_RUNS = 16, /* a block of at most this many runs joins the list of its parent */
  MANY_RUNS = 32,   /* in a list this long, branches on the lengths are mispredicted, */
  SPLIT_UNITS = 5,  /* so runs that average at most this many units are cut into single units */
  SPLIT_BURST = 8,  /* units written at once, needed or not, for the same reason */
};

typedef struct words {
  int64_t *at;
  int64_t length, capacity;
} words;

/* Until the end, a node's tables are indices into `tables`, whose word 0 is unused, as is node 0. */
typedef struct compiler {
  uint64_t number;
  words nodes, tables;
  bool failed;
} compiler;

/* Returns the index of `count` new words, or 0 once memory has run out. */
static int64_t extend(compiler *c, words *list, int64_t count) {
  if (c->failed) return 0;
  if (count > list->capacity - list->length) {
    int64_t capacity = count > UINT32_MAX ? -1 : hy_max(2 * list->capacity, list->length + count + 64);
    int64_t *grown =
        capacity < 0 || capacity > UINT32_MAX ? NULL : realloc(list->at, capacity * sizeof *grown);
    c->failed = grown == NULL;
    if (c->failed) return 0;
    list->at = grown;
    list->capacity = capacity;
  }
  list->length += count;
  return list->length - count;
}

enum { NODE_WORDS = sizeof(hy_node) / sizeof(int64_t) };

static hy_node node_at(const compiler *c, int64_t index) {
  hy_node node;
  HY_ASSERT(c->nodes.at != NULL);
  memcpy(&node, c->nodes.at + index * NODE_WORDS, sizeof node);
  return node;
}

static hy_node run_node(int64_t place, int64_t bytes) {
  return (hy_node){.size = bytes, .count = 1, .part_size = bytes, .first = place};
}

static hy_node compile(compiler *c, const hy_type *type);

/* The index of the type's node. A type that is used many times is compiled once. */
static uint32_t intern(compiler *c, hy_type *type) {
  if (type->compilation == c->number) return type->node;
  hy_node node = compile(c, type);
  int64_t word = extend(c, &c->nodes, NODE_WORDS);
  if (!c->failed) memcpy(c->nodes.at + word, &node, sizeof node);
  type->compilation = c->number;
  type->node = word / NODE_WORDS;
  return type->node;
}

/* Parts as they are gathered, in the form of a node's tables. `children` is made on first need. */
typedef struct parts {
  words places, starts, children;
  int64_t run_end; /* where the last part ends, if it is a run */
  bool last_is_run;
} parts;

static inline void push(compiler *c, words *list, int64_t value) {
  if (HY_LIKELY(list->length < list->capacity))
    list->at[list->length++] = value;
  else if (extend(c, list, 1), !c->failed)
    list->at[list->length - 1] = value;
}

static inline void add_part(compiler *c, parts *list, int64_t place, int64_t bytes, int64_t child) {
  if (c->failed) return;
  int64_t *end = &list->starts.at[list->starts.length - 1];
  if (child == 0 && list->last_is_run && list->run_end == place) {
    *end += bytes;
  } else {
    push(c, &list->starts, *end + bytes);
    while (child != 0 && list->children.length < list->places.length && !c->failed)
      push(c, &list->children, 0);
    if (child != 0 || list->children.length > 0) push(c, &list->children, child);
    push(c, &list->places, place);
  }
  list->last_is_run = child == 0;
  list->run_end = place + (child == 0 ? bytes : 0);
}

static void add_nested_block(compiler *c, parts *list, int64_t place, int64_t length, hy_type *child) {
  uint32_t index = intern(c, child);
  if (c->failed) return;
  hy_node node = node_at(c, index);
  if (node.child != 0 || node.children != 0 || node.count > INLINE_RUNS / length) {
    add_part(c, list, place, length * child->size, index);
    return;
  }
  const hy_layout *tables = (const hy_layout *)c->tables.at;
  for (int64_t repeat = 0; repeat < length; repeat++)
    for (int64_t part = 0; part < node.count; part++)
      add_part(c, list, place + repeat * node.extent + hy_part_place(tables, &node, part),
               hy_part_start(tables, &node, part + 1) - hy_part_start(tables, &node, part), 0);
}

static bool evenly_spaced(const words *list) {
  for (int64_t i = 2; i < list->length; i++)
    if (list->at[i] - list->at[i - 1] != list->at[1] - list->at[0]) return false;
  return true;
}

static bool all_equal(const words *list) {
  return list->length < 2 || (list->at[0] == list->at[1] && evenly_spaced(list));
}

static uint32_t store_table(compiler *c, const words *list) {
  int64_t table = extend(c, &c->tables, list->length);
  if (!c->failed) memcpy(c->tables.at + table, list->at, list->length * sizeof(int64_t));
  return table;
}

/* The unit to cut uneven runs into, or 0 to leave them. */
static int64_t splitting_unit(const parts *list, int64_t size) {
  if (list->children.length > 0 || list->places.length < MANY_RUNS) return 0;
  int64_t bits = HY_LAYOUT_MAX_UNIT;
  for (int64_t i = 0; i < list->starts.length; i++) bits |= list->starts.at[i];
  int64_t unit = bits & -bits;
  return size / unit <= SPLIT_UNITS * list->places.length ? unit : 0;
}

static hy_node split_node(compiler *c, const parts *list, int64_t size, int64_t unit) {
  hy_node node = {.size = size, .count = size / unit, .part_size = unit};
  node.places = extend(c, &c->tables, node.count + SPLIT_BURST);
  if (c->failed) return node;
  typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
  const int64_t *starts = list->starts.at, *places = list->places.at;
  int64_t *table = c->tables.at + node.places, runs = list->places.length;
  int shift = __builtin_ctzll(unit);
  for (int64_t i = 0; i < runs; i++) {
    int64_t *next = table + (starts[i] >> shift), *end = table + (starts[i + 1] >> shift);
    pair two = (pair){0, unit} + (uint64_t)places[i];
    do {
      for (int k = 0; k < SPLIT_BURST; k += 2, two += 2 * unit) *(pair *)(next + k) = two;
      next += SPLIT_BURST;
    } while (next < end);
  }
  c->tables.length -= SPLIT_BURST;
  return node;
}

static hy_node node_of_parts(compiler *c, const parts *list) {
  int64_t count = list->places.length;
  hy_node node = {.size = list->starts.at[count], .count = count};
  bool one_size = evenly_spaced(&list->starts), one_child = all_equal(&list->children);
  int64_t unit = one_size ? 0 : splitting_unit(list, node.size);
  if (unit != 0) return split_node(c, list, node.size, unit);
  if (one_size)
    node.part_size = list->starts.at[1];
  else
    node.starts = store_table(c, &list->starts);
  if (!one_child)
    node.children = store_table(c, &list->children);
  else if (list->children.length > 0)
    node.child = list->children.at[0];
  if (one_size && one_child && evenly_spaced(&list->places)) {
    node.first = list->places.at[0];
    node.stride = count > 1 ? list->places.at[1] - node.first : 0;
  } else {
    node.places = store_table(c, &list->places);
  }
  return node;
}

static void reserve(compiler *c, words *list, int64_t count) {
  extend(c, list, count);
  list->length = 0;
}

/* For blocks of one dense type, which are all runs. The list has room, so the loop has no branch that the
 * data decides: a run that joins the last one writes a place that the next overwrites. */
HY_NOINLINE static void add_runs(parts *list, hy_blocks blocks) {
  int64_t *restrict places = list->places.at, *restrict starts = list->starts.at;
  int64_t size = blocks.child->size, lb = blocks.child->true_lb, count = 0, total = 0, run_end = 0;
  for (int64_t i = 0; i < blocks.count; i++) {
    int64_t bytes = hy_block_length(&blocks, i) * size;
    if (HY_UNLIKELY(bytes == 0)) continue;
    int64_t place = hy_block_place(&blocks, i) + lb;
    places[count] = place;
    count += (place != run_end) | (total == 0);
    starts[count] = total += bytes;
    run_end = place + bytes;
  }
  list->places.length = count;
  list->starts.length = count + 1;
}

static void add_blocks(compiler *c, parts *list, const hy_blocks *blocks) {
  for (int64_t i = 0; i < blocks->count && !c->failed; i++) {
    hy_type *child = hy_block_child(blocks, i);
    int64_t length = hy_block_length(blocks, i);
    if (length == 0 || child->size == 0) continue;
    if (hy_type_is_run(child, length))
      add_part(c, list, hy_block_place(blocks, i) + child->true_lb, length * child->size, 0);
    else
      add_nested_block(c, list, hy_block_place(blocks, i), length, child);
  }
}

static hy_node compile_list(compiler *c, const hy_blocks *blocks) {
  parts list = {0};
  reserve(c, &list.places, blocks->count);
  reserve(c, &list.starts, blocks->count + 1);
  push(c, &list.starts, 0);
  if (!c->failed && blocks->children == NULL && blocks->child->dense)
    add_runs(&list, *blocks);
  else
    add_blocks(c, &list, blocks);
  hy_node node = c->failed || list.places.length == 0 ? run_node(0, 1) : node_of_parts(c, &list);
  free(list.places.at);
  free(list.starts.at);
  free(list.children.at);
  return node;
}

/* Makes one level of two where the outer stride only carries on the inner one. */
static hy_node flatten(hy_node outer, hy_node inner) {
  int64_t period = 0;
  if (inner.count == 1) inner.stride = outer.stride;
  if (inner.places != 0 || __builtin_mul_overflow(inner.count, inner.stride, &period) ||
      period != outer.stride)
    return outer;
  inner.size = outer.size;
  inner.count *= outer.count;
  inner.first += outer.first;
  return inner;
}

static hy_node compile_regular(compiler *c, const hy_blocks *blocks) {
  hy_type *child = blocks->child;
  int64_t count = blocks->count, length = blocks->length, stride = blocks->stride;
  if (count == 1 || stride == (__extension__(__int128) length) *
                                  child->extent) { /* the blocks are one sequence of elements */
    count *= length;
    length = 1;
    stride = child->extent;
  }
  if (count == 1) {
    hy_node node = compile(c, child);
    node.first += blocks->first;
    return node;
  }
  hy_node node = {.size = count * length * child->size,
                  .count = count,
                  .part_size = length * child->size,
                  .first = blocks->first,
                  .stride = stride};
  if (hy_type_is_run(child, length)) {
    node.first += child->true_lb;
    return node;
  }
  node.child = intern(c, child);
  return length == 1 && !c->failed ? flatten(node, node_at(c, node.child)) : node;
}

/* The type is not empty. */
static hy_node compile(compiler *c, const hy_type *type) {
  const hy_blocks *blocks = &type->blocks;
  hy_node node = type->single_run                ? run_node(type->true_lb, type->size)
                 : blocks->places.values != NULL ? compile_list(c, blocks)
                                                 : compile_regular(c, blocks);
  node.extent = type->extent;
  return node;
}

static void relocate(uint32_t *table, int64_t by) { *table += *table != 0 ? by : 0; }

/* Joins header, nodes and tables in the tables' allocation, which may be the large one. */
static hy_layout *assemble(compiler *c, hy_node root) {
  int64_t table_words = c->tables.length - 1, front = HY_LAYOUT_HEADER_WORDS + c->nodes.length;
  int64_t *block = c->failed || front + table_words > UINT32_MAX
                       ? NULL
                       : realloc(c->tables.at, (front + table_words) * sizeof *block);
  if (block == NULL) return NULL;
  c->tables.at = NULL;
  memmove(block + front, block + 1, table_words * sizeof *block);
  if (c->nodes.at != NULL)
    memcpy(block + HY_LAYOUT_HEADER_WORDS, c->nodes.at, c->nodes.length * sizeof *block);
  hy_layout *layout = (hy_layout *)block;
  *layout =
      (hy_layout){(front + table_words) * (int64_t)sizeof *block, c->nodes.length / NODE_WORDS, 0, root};
  for (int64_t index = 0; index < layout->nodes; index++) {
    hy_node *node = (hy_node *)hy_layout_node(layout, index);
    relocate(&node->places, front - 1);
    relocate(&node->starts, front - 1);
    relocate(&node->children, front - 1);
  }
  return layout;
}

static bool measure(hy_layout *layout) {
  for (int64_t index = 1; index < layout->nodes; index++)
    if (!hy_node_measure(layout, (hy_node *)hy_layout_node(layout, index))) return false;
  return layout->root.size == 0 || hy_node_measure(layout, &layout->root);
}

/* Two words go into each multiplication, of 128 bits. */
static inline uint64_t mix(uint64_t hash, const void *data) {
  uint64_t pair[2];
  memcpy(pair, data, sizeof pair);
  __extension__ unsigned __int128 product =
      (unsigned __int128)(pair[0] ^ 0x9e3779b97f4a7c15U) * (pair[1] ^ hash ^ 0xbf58476d1ce4e5b9U);
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Long tables go through four chains at once, since each multiplication waits for the last of its chain. */
static uint64_t hash_of(const hy_layout *layout) {
  enum { PAIR = 2 * sizeof(uint64_t), CHAINS = 4 };
  const char *start = (const char *)&layout->root, *end = (const char *)layout + layout->bytes;
  uint64_t hash = layout->bytes;
  if (end - start > 4 * CHAINS * PAIR) {
    uint64_t chains[CHAINS] = {0, 1, 2, 3};
    for (; end - start >= CHAINS * PAIR; end -= CHAINS * PAIR)
      for (int i = 0; i < CHAINS; i++) chains[i] = mix(chains[i], end - (i + 1) * PAIR);
    hash = mix(mix(hash, chains), chains + 2);
  }
  for (; end > start; end -= PAIR) hash = mix(hash, end - PAIR);
  return hash;
}

int hy_type_compile(hy_type *type) {
  static uint64_t compilations;
  if (type->committed) return MPI_SUCCESS;
  compiler c = {.number = __atomic_add_fetch(&compilations, 1, __ATOMIC_RELAXED),
                .nodes.length = NODE_WORDS,
                .tables.length = 1};
  hy_node empty = {.extent = type->extent, .unit = HY_LAYOUT_MAX_UNIT, .depth = 1};
  hy_layout *layout = assemble(&c, type->size == 0 ? empty : compile(&c, type));
  free(c.nodes.at);
  free(c.tables.at);
  if (layout == NULL) return hy_fail_memory("a datatype's layout");
  if (!measure(layout)) {
    free(layout);
    return hy_fail(MPI_ERR_TYPE, "the datatype's displacements do not fit in 64 bits");
  }
  layout->hash = hash_of(layout);
  type->layout = layout;
  type->committed = true;
  return MPI_SUCCESS;
}
