/* The life of a derived type: its size and bounds at birth, commit, and freeing. */
#include "runtime/datatype/types/derive.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"
#include "runtime/object/attribute.h"

typedef struct range {
  int64_t low, high;
} range;
static const range nothing = {INT64_MAX, INT64_MIN};

/* What the blocks of one child type add up to. */
typedef struct group {
  int64_t length; /* in elements */
  range places;   /* of those elements */
} group;

typedef struct survey {
  hy_type *type;
  range data, bounds, markers; /* markers are the children's bounds that were set, which beat all others */
  bool started, overflow;
  int64_t run_end; /* while the type is a single run */
} survey;

static inline int64_t add(survey *s, int64_t a, int64_t b) {
  int64_t sum = 0;
  s->overflow |= __builtin_add_overflow(a, b, &sum);
  return sum;
}

static inline int64_t times(survey *s, int64_t a, int64_t b) {
  int64_t product = 0;
  s->overflow |= __builtin_mul_overflow(a, b, &product);
  return product;
}

static int64_t width(survey *s, range r) {
  int64_t difference = 0;
  s->overflow |= __builtin_sub_overflow(r.high, r.low, &difference);
  return difference;
}

static inline void cover(range *r, int64_t low, int64_t high) {
  r->low = hy_min(r->low, low);
  r->high = hy_max(r->high, high);
}

/* The block is not empty. Returns false if a number does not fit. */
static inline bool add_block(group *g, int64_t extent, int64_t place, int64_t length) {
  int64_t last = 0;
  if (__builtin_mul_overflow(length - 1, extent, &last) || __builtin_add_overflow(place, last, &last) ||
      __builtin_add_overflow(g->length, length, &g->length))
    return false;
  cover(&g->places, extent < 0 ? last : place, extent < 0 ? place : last);
  return true;
}

/* Finds out whether the type is still a single run with this block, which is not empty. */
static inline void extend_run(survey *s, const hy_type *child, int64_t place, int64_t length) {
  if (!s->type->single_run || child->size == 0) return;
  int64_t begin = add(s, place, child->true_lb);
  s->type->single_run = hy_type_is_run(child, length) && (!s->started || begin == s->run_end);
  s->run_end = add(s, begin, times(s, length, child->size));
  s->started = true;
}

static void cover_shifted(survey *s, range *r, range places, int64_t lb, int64_t extent) {
  cover(r, add(s, places.low, lb), add(s, places.high, add(s, lb, extent)));
}

static void add_group(survey *s, group g, hy_type *child) {
  hy_type *type = s->type;
  type->depth = hy_max(type->depth, child->depth + 1);
  if (g.length == 0) return;
  if (child->size == 0 && child->markers == 0) return;
  range bounds = nothing;
  cover_shifted(s, &bounds, g.places, child->lb, child->extent);
  cover(&s->bounds, bounds.low, bounds.high);
  cover(&s->markers, (child->markers & HY_MARKER_LB) != 0 ? bounds.low : nothing.low,
        (child->markers & HY_MARKER_UB) != 0 ? bounds.high : nothing.high);
  type->markers |= child->markers;
  if (child->size == 0) return;
  cover_shifted(s, &s->data, g.places, child->true_lb, child->true_extent);
  type->basic = type->size == 0 || type->basic == child->basic ? child->basic : NULL;
  type->size = add(s, type->size, times(s, g.length, child->size));
  type->elements = add(s, type->elements, times(s, g.length, child->elements));
  type->external_size = add(s, type->external_size, times(s, g.length, child->external_size));
  type->alignment = hy_max(type->alignment, child->alignment);
}

static void survey_regular(survey *s, const hy_blocks *blocks) {
  group g = {0, nothing};
  if (blocks->count > 0 && blocks->length > 0) {
    s->overflow |= !add_block(&g, blocks->child->extent, blocks->first, blocks->length);
    extend_run(s, blocks->child, blocks->first, blocks->length);
    int64_t last = times(s, blocks->count - 1, blocks->stride);
    cover(&g.places, add(s, g.places.low, last), add(s, g.places.high, last));
    g.length = times(s, blocks->count, blocks->length);
    if (blocks->count > 1 && blocks->stride != times(s, blocks->length, blocks->child->size))
      s->type->single_run = false;
  }
  add_group(s, g, blocks->child);
}

/* Adds the blocks from `i` to below `end`, and returns the index of the first that is negative or does not
 * fit, or `end`. Its arguments are values, so that the compiler makes a loop for each form of the arrays. */
HY_NOINLINE static int64_t add_blocks(group *out, hy_blocks blocks, int64_t extent, int64_t i, int64_t end) {
  group g = {0, nothing};
  for (; i < end; i++) {
    int64_t length = hy_block_length(&blocks, i), place = 0;
    if (HY_UNLIKELY(length <= 0)) {
      if (length < 0) break;
    } else if (__builtin_mul_overflow(hy_counts_at(blocks.places, i), blocks.stride, &place) ||
               !add_block(&g, extent, place, length)) {
      break;
    }
  }
  *out = g;
  return i;
}

/* Returns the index of a block with a negative length, or -1. */
static int64_t survey_list(survey *s, const hy_blocks *blocks) {
  for (int64_t i = 0, end = 0; i < blocks->count; i = end) {
    hy_type *child = hy_block_child(blocks, i);
    end = blocks->children == NULL ? blocks->count : i + 1;
    while (end < blocks->count && blocks->children[end] == child) end++;
    group g;
    int64_t stop = add_blocks(&g, *blocks, child->extent, i, end);
    if (stop < end) {
      s->overflow = true;
      return hy_block_length(blocks, stop) < 0 ? stop : -1;
    }
    for (; i < end && s->type->single_run; i++)
      if (hy_block_length(blocks, i) > 0)
        extend_run(s, child, hy_block_place(blocks, i), hy_block_length(blocks, i));
    add_group(s, g, child);
  }
  return -1;
}

static void set_bounds(survey *s) {
  hy_type *type = s->type;
  if (type->size > 0) {
    type->true_lb = s->data.low;
    type->true_extent = width(s, s->data);
  }
  type->single_run |= type->size == 0;
  if (type->size > 0 || type->markers != 0) {
    bool fixed_end = (type->markers & HY_MARKER_UB) != 0;
    type->lb = (type->markers & HY_MARKER_LB) != 0 ? s->markers.low : s->bounds.low;
    type->extent = width(s, (range){type->lb, fixed_end ? s->markers.high : s->bounds.high});
    /* Rounded up to the strictest alignment (MPI-5.0 5.1). */
    if (!fixed_end) type->extent = add(s, type->extent, type->alignment - 1) & -type->alignment;
    add(s, type->lb, type->extent);
  }
  type->dense = type->single_run && (type->extent == type->size || type->size == 0);
}

/* Flattened, so that the survey stays in registers. */
HY_FLATTEN static int describe(hy_type *type) {
  const hy_blocks *blocks = &type->blocks;
  survey s = {.type = type, .data = nothing, .bounds = nothing, .markers = nothing};
  int64_t bad = -1;
  if (blocks->places.values != NULL)
    bad = survey_list(&s, blocks);
  else if (blocks->child != NULL)
    survey_regular(&s, blocks);
  if (bad >= 0)
    return hy_fail(MPI_ERR_ARG, "array_of_blocklengths[%" PRId64 "] is %" PRId64 ", and must not be negative",
                   bad, hy_block_length(blocks, bad));
  set_bounds(&s);
  if (type->depth > HY_LAYOUT_MAX_DEPTH)
    return hy_fail(MPI_ERR_TYPE, "datatypes are nested more than %d deep", HY_LAYOUT_MAX_DEPTH);
  return s.overflow ? hy_type_too_large() : MPI_SUCCESS;
}

int hy_type_too_large(void) {
  return hy_fail(MPI_ERR_VALUE_TOO_LARGE, "the datatype's size or bounds do not fit in 64 bits");
}

static void destroy(hy_object *object) {
  hy_type *type = (hy_type *)object;
  hy_attributes_drop(&type->attributes);
  if (type->blocks.child != NULL) hy_object_release(&type->blocks.child->object);
  hy_contents_destroy(type->contents);
  free(type->layout);
  free(type->memory);
  free(type);
}

int hy_type_derive(const hy_blocks *blocks, hy_contents *contents, hy_type **out) {
  hy_type *type = malloc(sizeof *type);
  if (type == NULL) {
    hy_contents_destroy(contents);
    return hy_fail_memory("a datatype");
  }
  /* A short copy is a few moves, where clearing the whole is a string instruction that is slow to start. */
  static const hy_type blank = {.single_run = true, .alignment = 1, .depth = 1};
  memcpy(type, &blank, offsetof(hy_type, name) + 1);
  type->blocks = *blocks;
  type->contents = contents;
  hy_object_init(&type->object, HY_KIND_TYPE, destroy);
  if (blocks->child != NULL) {
    hy_object_acquire(&blocks->child->object);
    type->basic = blocks->child->basic;
  }
  int err = describe(type);
  if (err == MPI_SUCCESS)
    *out = type;
  else
    destroy(&type->object);
  return err;
}

void hy_type_resize(hy_type *type, int64_t lb, int64_t extent) {
  type->lb = lb;
  type->extent = extent;
  type->markers = HY_MARKER_LB | HY_MARKER_UB;
  type->dense = type->single_run && (extent == type->size || type->size == 0);
}

int hy_type_construct(const hy_record *record, hy_blocks *blocks, hy_type **out) {
  hy_contents *contents = NULL;
  int err = hy_contents_create(record, &contents);
  if (err != MPI_SUCCESS) return err;
  if (record->handles != NULL) blocks->children = contents->types;
  err = hy_type_derive(blocks, contents, out);
  if (err == MPI_SUCCESS) (*out)->handles = 1;
  return err;
}

int hy_type_commit(hy_type **type) { return hy_type_compile(*type); }

int hy_type_free(hy_type **handle) {
  hy_type *type = *handle;
  if (type->predefined)
    return hy_fail(MPI_ERR_TYPE, "datatype %s is predefined, and cannot be freed", type->name);
  if (type->handles == 0) return hy_fail(MPI_ERR_TYPE, "datatype was already freed");
  int err = type->handles == 1 ? hy_attributes_clear(&type->object) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  type->handles--;
  hy_object_release(&type->object);
  *handle = NULL;
  return MPI_SUCCESS;
}
