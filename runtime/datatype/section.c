#include "runtime/datatype/section.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/datatype/types/derive.h"
#include "runtime/diagnosis/mistakes.h"

/* Below the tag, a stand-in has the section's index and then an offset, whose zero is in mid-range. */
enum { INDEX_SHIFT = HY_STAND_IN_TAG_SHIFT - 1 };
static const int64_t ZERO_OFFSET = (int64_t)1 << (INDEX_SHIFT - 1);

typedef struct hy_made_type {
  struct hy_made_type *next;
  hy_type *type;
} hy_made_type;

static HY_THREAD_LOCAL hy_sections *innermost;

/* A dimension that only carries on the one before it adds no level. */
static void find_levels(const hy_array *array, hy_section *s) {
  *s = (hy_section){
      array->address, array->temporary, NULL, 1, {{1, 1, hy_type_byte}, {array->element_bytes, 0, NULL}}};
  for (const hy_dimension *d = array->dimensions; d < array->dimensions + array->rank; d++) {
    int64_t bytes = s->levels[s->depth].bytes;
    int64_t next_place = bytes / s->levels[s->depth - 1].bytes * s->levels[s->depth - 1].stride;
    if (d->extent > 1 && d->stride != next_place) s->levels[s->depth++].stride = d->stride;
    s->levels[s->depth].bytes = bytes * d->extent;
  }
}

void hy_sections_open(hy_sections *call) {
  call->outer = innermost;
  call->made = NULL;
  call->count = 0;
  innermost = call;
}

void *hy_sections_add(hy_sections *call, const hy_array *array) {
  uintptr_t index = (uintptr_t)call->count++;
  find_levels(array, &call->sections[index]);
  return (void *)((uintptr_t)HY_STAND_IN_TAG << HY_STAND_IN_TAG_SHIFT | index << INDEX_SHIFT | ZERO_OFFSET);
}

void hy_sections_close(hy_sections *call) {
  innermost = call->outer;
  for (hy_made_type *made = call->made, *next = NULL; made != NULL; made = next) {
    next = made->next;
    hy_object_release(&made->type->object);
    free(made);
  }
}

/* Makes a type that the call owns. */
static int derive(const hy_blocks *blocks, hy_type **out) {
  hy_made_type *made = malloc(sizeof *made);
  int err = made != NULL ? hy_type_derive(blocks, NULL, out) : hy_fail_memory("an array section's datatype");
  if (err != MPI_SUCCESS) {
    free(made);
    return err;
  }
  *made = (hy_made_type){innermost->made, *out};
  innermost->made = made;
  return MPI_SUCCESS;
}

static int make_level_types(hy_section *s) {
  for (int k = 1; k < s->depth; k++) {
    if (s->levels[k].type != NULL) continue;
    hy_blocks items = {1, s->levels[k].bytes / s->levels[k - 1].bytes, .child = s->levels[k - 1].type};
    int err = derive(&items, &s->levels[k].type);
    if (err != MPI_SUCCESS) return err;
    hy_type_resize(s->levels[k].type, 0, s->levels[k].stride);
  }
  return MPI_SUCCESS;
}

/* Where a byte of the contiguous copy lies in the array. */
static int64_t place_of(const hy_section *s, int64_t offset) {
  int64_t place = 0;
  for (int k = 0; k < s->depth; k++)
    place += offset % s->levels[k + 1].bytes / s->levels[k].bytes * s->levels[k].stride;
  return place;
}

/* The blocks of a struct type. With NULL arrays they are only counted. */
typedef struct block_list {
  int64_t count;
  int64_t *lengths, *places;
  hy_type **types;
} block_list;

/* Covers a run of the contiguous copy with the largest items that fit: at most two blocks for each level. */
static void cover_run(const hy_section *s, int64_t offset, int64_t end, block_list *list) {
  for (; offset < end; list->count++) {
    int k = s->depth - 1;
    while (offset % s->levels[k].bytes != 0 || end - offset < s->levels[k].bytes) k--;
    int64_t row = s->levels[k + 1].bytes;
    int64_t length = hy_min(end - offset, row - offset % row) / s->levels[k].bytes;
    if (list->types != NULL) {
      list->lengths[list->count] = length;
      list->places[list->count] = place_of(s, offset);
      list->types[list->count] = s->levels[k].type;
    }
    offset += length * s->levels[k].bytes;
  }
}

static void cover(const hy_section *s, int64_t offset, hy_cursor data, block_list *list) {
  for (hy_run run; hy_cursor_next(&data, &run);)
    cover_run(s, offset + run.displacement, offset + run.displacement + run.bytes, list);
}

/* Makes a committed type of the bytes that `data` has in the array, if it starts at `offset` of the copy. */
static int make_byte_type(const hy_section *s, int64_t offset, hy_cursor data, hy_type **out) {
  block_list list = {0};
  cover(s, offset, data, &list);
  int64_t *arrays = malloc((3 * list.count + 1) * sizeof *arrays);
  if (arrays == NULL) return hy_fail_memory("an array section's datatype");
  list = (block_list){0, arrays, arrays + list.count, (hy_type **)(arrays + 2 * list.count)};
  cover(s, offset, data, &list);
  hy_blocks blocks = {.count = list.count,
                      .stride = 1,
                      .lengths = {list.lengths, true},
                      .places = {list.places, true},
                      .children = list.types};
  int err = derive(&blocks, out);
  if (err == MPI_SUCCESS) err = hy_type_compile(*out);
  free(arrays);
  return err;
}

/* A duplicate of `type`, which takes its layout from `bytes`. */
static int make_placed_type(hy_type *type, hy_type *bytes, hy_type **out) {
  int err = derive(&(hy_blocks){.count = 1, .length = 1, .child = type}, out);
  if (err != MPI_SUCCESS) return err;
  hy_type *placed = *out;
  placed->placed = placed->committed = true;
  placed->single_run = placed->dense = false;
  placed->extent = 0;
  placed->true_lb = bytes->true_lb;
  placed->true_extent = bytes->true_extent;
  placed->layout = bytes->layout;
  bytes->layout = NULL;
  return MPI_SUCCESS;
}

static int copy_temporary(const char *name, hy_section *s) {
  s->temporary = false;
  int64_t bytes = s->levels[s->depth].bytes;
  /* Compilers make no temporaries there, so it only resembles one. */
  if (hy_memory_on_device(hy_buffer_classify(s->address, bytes, hy_type_byte).memory)) return MPI_SUCCESS;
  int err = hy_tolerate(MPI_ERR_BUFFER,
                        "%s is the compiler's temporary copy of an expression or of a component section such "
                        "as points(:)%%x, which is freed when this call returns",
                        name);
  if (err == MPI_SUCCESS) err = derive(&(hy_blocks){0}, &s->owner);
  if (err != MPI_SUCCESS) return err;
  s->owner->memory = malloc(bytes);
  if (s->owner->memory == NULL) return hy_fail_memory("a copy of a temporary array");
  s->address = memcpy(s->owner->memory, s->address, bytes);
  return MPI_SUCCESS;
}

int hy_section_buffer(const char *name, const void *stand_in, int64_t count, hy_type *type, hy_buffer *out) {
  int index = (int)((uintptr_t)stand_in >> INDEX_SHIFT & 1);
  if (innermost == NULL || index >= innermost->count)
    return hy_fail(MPI_ERR_BUFFER, "%s is %p, where no memory lies", name, stand_in);
  hy_section *s = &innermost->sections[index];
  int64_t offset = (int64_t)((uintptr_t)stand_in & (2 * ZERO_OFFSET - 1)) - ZERO_OFFSET;
  int64_t bytes = count * type->size, size = s->levels[s->depth].bytes, low = 0, high = 0;
  if (!hy_layout_bounds(type->layout, 0, bytes, &low, &high) || low < -offset || high > size - offset)
    return hy_fail(MPI_ERR_COUNT,
                   "%s is an array section of %" PRId64 " bytes, too few for a count of %" PRId64
                   " from byte %" PRId64,
                   name, size, count, offset);

  int err = s->temporary ? copy_temporary(name, s) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  if (s->owner == NULL && (offset + low) / s->levels[1].bytes == (offset + high - 1) / s->levels[1].bytes) {
    *out = hy_buffer_classify((char *)((uintptr_t)s->address + place_of(s, offset + low) - low), count, type);
    return MPI_SUCCESS;
  }
  hy_type *byte_type = NULL, *placed = NULL;
  err = make_level_types(s);
  if (err == MPI_SUCCESS) err = make_byte_type(s, offset, hy_cursor_over(type->layout, 0, bytes), &byte_type);
  if (err == MPI_SUCCESS) err = make_placed_type(type, byte_type, &placed);
  if (err == MPI_SUCCESS && s->owner != NULL) /* for the reference that a record holds */
    err = hy_contents_create(&(hy_record){.old = s->owner}, &placed->contents);
  if (err == MPI_SUCCESS) *out = hy_buffer_classify(s->address, count, placed);
  return err;
}
