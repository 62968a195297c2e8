#include "api/section.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/datatype/calls.h"
#include "runtime/engine/lock.h"
#include "runtime/object/check.h"
#include "runtime/object/errhandler.h"
#include "runtime/p2p/request.h"

HY_EXPORT bool halyard_fortran_contiguous(const hy_descriptor *array) {
  bool contiguous = true;
  ptrdiff_t bytes = (ptrdiff_t)array->element_bytes;
  for (int d = 0; d < array->rank; d++) {
    ptrdiff_t extent = array->dimensions[d].upper - array->dimensions[d].lower + 1;
    if (extent <= 0) return true; /* empty, or of assumed size */
    contiguous &= extent == 1 || array->dimensions[d].stride * array->span == bytes;
    bytes *= extent;
  }
  return contiguous || bytes == 0;
}

/* A section as nested levels: bytes, the datatype's basic elements, the array's elements, then a level for
 * each further dimension. An item of a level holds `bytes` of data, and the next one starts `stride` on. */
enum { BYTES, BASIC, ELEMENTS, MAX_LEVELS = ELEMENTS + 15 };
typedef struct shape {
  int count;
  struct {
    int64_t bytes, stride;
    hy_type *type;
  } levels[MAX_LEVELS + 1]; /* the one past the last has the section's size */
} shape;

static void measure(const hy_descriptor *array, shape *s) {
  int64_t bytes = (int64_t)array->element_bytes, next_stride = 0;
  *s = (shape){ELEMENTS, {{1, 1, hy_type_byte}, {1, 1, hy_type_byte}}};
  for (int d = 0; d < array->rank; d++) {
    int64_t extent = array->dimensions[d].upper - array->dimensions[d].lower + 1;
    int64_t stride = array->dimensions[d].stride * array->span;
    if (extent == 1) continue;
    if (s->count == ELEMENTS || stride != next_stride) {
      s->levels[s->count].bytes = bytes;
      s->levels[s->count++].stride = stride;
    }
    bytes *= extent;
    next_stride = stride * extent;
  }
  s->levels[s->count].bytes = bytes;
}

static void release(hy_type *type) {
  if (type != NULL) hy_object_release(&type->object);
}

static int make_level_types(shape *s, hy_type *basic) {
  if (basic != NULL && basic->dense && s->levels[ELEMENTS].bytes % basic->size == 0) {
    s->levels[BASIC].bytes = s->levels[BASIC].stride = basic->size;
    s->levels[BASIC].type = basic;
  }
  int err = MPI_SUCCESS;
  for (int k = ELEMENTS; err == MPI_SUCCESS && k < s->count; k++) {
    hy_type *item = NULL;
    err = hy_type_contiguous(true, s->levels[k].bytes / s->levels[k - 1].bytes, s->levels[k - 1].type, &item);
    if (err == MPI_SUCCESS)
      err = hy_type_create_resized(true, item, 0, s->levels[k].stride, &s->levels[k].type);
    release(item);
  }
  return err;
}

static int64_t place_of(const shape *s, int64_t offset) {
  int64_t place = 0;
  for (int k = 0; k < s->count; k++)
    place += offset % s->levels[k + 1].bytes / s->levels[k].bytes * s->levels[k].stride;
  return place;
}

/* The blocks of a struct type. With NULL arrays they are only counted. */
typedef struct blocks {
  int64_t count;
  int64_t *lengths, *places;
  MPI_Datatype *types;
} blocks;

/* Covers a run of the contiguous copy with the largest items that fit: at most two blocks for each level. */
static void cover(const shape *s, hy_run run, blocks *b) {
  for (int64_t offset = run.displacement, end = offset + run.bytes; offset < end; b->count++) {
    int k = s->count - 1;
    while (offset % s->levels[k].bytes != 0 || end - offset < s->levels[k].bytes) k--;
    int64_t row = s->levels[k + 1].bytes,
            length = hy_min(end - offset, row - offset % row) / s->levels[k].bytes;
    if (b->types != NULL) {
      b->lengths[b->count] = length;
      b->places[b->count] = place_of(s, offset);
      b->types[b->count] = hy_object_handle(&s->levels[k].type->object);
    }
    offset += length * s->levels[k].bytes;
  }
}

static int cover_all(const shape *s, const char *name, int64_t count, const hy_type *type, blocks *b) {
  int64_t size = s->levels[s->count].bytes, bytes = 0;
  bool fits = !__builtin_mul_overflow(count, type->size, &bytes);
  hy_cursor cursor = hy_cursor_over(type->layout, 0, fits ? bytes : 0);
  for (hy_run run; fits && hy_cursor_next(&cursor, &run);) {
    fits = run.displacement >= 0 && run.bytes <= size - run.displacement;
    if (fits) cover(s, run, b);
  }
  if (fits) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COUNT,
                 "%s is an array section of %" PRId64 " bytes, too few for a count of %" PRId64, name, size,
                 count);
}

/* Makes the type that reaches, in the section, what `count` of `type` would reach in a contiguous copy. */
static int translate(shape *s, const char *name, int64_t count, hy_type *type, hy_type **out) {
  blocks b = {0};
  int err = make_level_types(s, type->basic);
  if (err == MPI_SUCCESS) err = cover_all(s, name, count, type, &b);
  int64_t *arrays = err == MPI_SUCCESS ? malloc((3 * b.count + 1) * sizeof(int64_t)) : NULL;
  if (err == MPI_SUCCESS && arrays == NULL) err = hy_fail_memory("an array section's datatype");
  if (err == MPI_SUCCESS) {
    b = (blocks){0, arrays, arrays + b.count, (MPI_Datatype *)(arrays + 2 * b.count)};
    cover_all(s, name, count, type, &b);
    err = hy_type_create_struct(true, b.count, (hy_counts){b.lengths, true}, b.places, b.types, out);
  }
  free(arrays);
  for (int k = ELEMENTS; k < s->count; k++) release(s->levels[k].type);
  return err;
}

/* NULL for one that the MPI call will refuse or ignore. */
static hy_type *usable_type(const int *datatype) {
  hy_type *type = datatype != NULL ? hy_type_of(hy_handle_from_int(*datatype)) : NULL;
  return type != NULL && type->committed ? type : NULL;
}

static int substitute(hy_sections *sections, hy_type *made, int *datatype) {
  sections->types[sections->type_count++] = made;
  *datatype = hy_handle_to_int(made);
  return hy_type_compile(made);
}

HY_EXPORT void *halyard_fortran_as_type(hy_sections *sections, const char *name, const hy_descriptor *array,
                                        MPI_Count *count, int *datatype) {
  if (sections->err != MPI_SUCCESS || halyard_fortran_contiguous(array) || *count <= 0) return array->address;
  hy_enter(hy_thread.call);
  hy_type *type = usable_type(datatype), *made = NULL;
  if (type != NULL && type->size > 0) {
    shape s;
    measure(array, &s);
    sections->err = translate(&s, name, *count, type, &made);
    if (sections->err == MPI_SUCCESS) sections->err = substitute(sections, made, datatype);
    *count = 1;
  }
  hy_leave();
  return array->address;
}

/* A contiguous stand-in for a section. Its data is three times the section's size: the operation's copy, the
 * bytes that the copy started from, and room to merge. */
typedef struct hy_section_copy {
  struct hy_section_copy *next;
  hy_buffer section;
  bool written;
  _Alignas(16) char data[];
} copy;

static int fill_copies(copy *c) {
  int err = MPI_SUCCESS;
  for (; err == MPI_SUCCESS && c != NULL; c = c->next) {
    err = hy_pack(&c->section, c->data, c->section.bytes, &(int64_t){0});
    if (c->written) memcpy(c->data + c->section.bytes, c->data, c->section.bytes);
  }
  return err;
}

/* The program may have changed parts of the section that a nonblocking operation does not use, so `merge`
 * writes back only what the operation changed. */
static int drain_copies(copy *c, bool merge) {
  int err = MPI_SUCCESS;
  for (; err == MPI_SUCCESS && c != NULL; c = c->next) {
    int64_t bytes = c->section.bytes;
    char *before = c->data + bytes, *result = merge ? before + bytes : c->data;
    if (!c->written) continue;
    if (merge) err = hy_pack(&c->section, result, bytes, &(int64_t){0});
    for (int64_t i = 0; merge && i < bytes; i++) result[i] = c->data[i] != before[i] ? c->data[i] : result[i];
    if (err == MPI_SUCCESS) err = hy_unpack(result, bytes, &(int64_t){0}, &c->section);
  }
  return err;
}

static void free_copies(copy *c) {
  for (copy *next = NULL; c != NULL; c = next) {
    next = c->next;
    release(c->section.type);
    free(c);
  }
}

static int add_copy(hy_sections *sections, const char *name, const hy_descriptor *array, shape *s,
                    bool written) {
  int64_t bytes = s->levels[s->count].bytes;
  hy_type *whole = NULL;
  int err = translate(s, name, bytes, hy_type_byte, &whole);
  if (err == MPI_SUCCESS) err = hy_type_compile(whole);
  copy *c = err == MPI_SUCCESS ? malloc(sizeof *c + (written ? 3 : 1) * bytes) : NULL;
  if (c == NULL) {
    release(whole);
    return err != MPI_SUCCESS ? err : hy_fail_memory("a copy of an array section");
  }
  *c = (copy){NULL, hy_buffer_classify(array->address, 1, whole), written};
  err = fill_copies(c);
  c->next = sections->copies;
  sections->copies = c;
  return err;
}

static int space_evenly(hy_sections *sections, const char *name, shape *s, hy_type *type, int *datatype) {
  int64_t extent = type->size / s->levels[s->count - 1].bytes * s->levels[s->count - 1].stride;
  hy_type *one = NULL, *made = NULL;
  int err = translate(s, name, 1, type, &one);
  if (err == MPI_SUCCESS) err = hy_type_create_resized(true, one, 0, extent, &made);
  release(one);
  return err == MPI_SUCCESS ? substitute(sections, made, datatype) : err;
}

HY_EXPORT void *halyard_fortran_as_blocks(hy_sections *sections, const char *name, const hy_descriptor *array,
                                          int *datatype, hy_section_use use) {
  void *address = array->address;
  if (sections->err != MPI_SUCCESS || halyard_fortran_contiguous(array)) return address;
  hy_enter(hy_thread.call);
  shape s;
  measure(array, &s);
  hy_type *type = usable_type(datatype);
  if (type != NULL && type->dense && type->true_lb == 0 && type->size > 0 &&
      type->size <= s.levels[s.count].bytes && type->size % s.levels[s.count - 1].bytes == 0) {
    sections->err = space_evenly(sections, name, &s, type, datatype);
  } else if (use == HY_SECTION_IN_PLACE) {
    sections->err = hy_fail(MPI_ERR_BUFFER,
                            "%s is an array section with gaps, and this call needs a contiguous array", name);
  } else {
    sections->err = add_copy(sections, name, array, &s, use == HY_SECTION_WRITTEN);
    if (sections->err == MPI_SUCCESS) address = sections->copies->data;
  }
  hy_leave();
  return address;
}

/* Takes the place of a request's kind, to fill the copies at each start and drain them at each end. */
typedef struct keeper {
  hy_request_kind kind;
  const hy_request_kind *original;
  void (*destroy)(hy_object *);
  copy *copies;
  bool drained;
} keeper;

static int keeper_start(hy_request *request) {
  keeper *k = (keeper *)request->kind;
  k->drained = false;
  int err = fill_copies(k->copies);
  return err == MPI_SUCCESS ? k->original->start(request) : err;
}

static int keeper_query(hy_request *request, bool last) {
  keeper *k = (keeper *)request->kind;
  int err = k->original->query != NULL ? k->original->query(request, last) : MPI_SUCCESS;
  if (err == MPI_SUCCESS && !k->drained) err = drain_copies(k->copies, true);
  k->drained = true;
  return err;
}

static void keeper_destroy(hy_object *object) {
  hy_request *request = (hy_request *)object;
  keeper *k = (keeper *)request->kind;
  request->kind = k->original;
  object->destroy = k->destroy;
  object->destroy(object);
  free_copies(k->copies);
  free(k);
}

static void keep_copies(hy_request *request, copy *copies) {
  keeper *k = hy_allocate_or_abort(sizeof *k); /* the operation is already running */
  *k = (keeper){*request->kind, request->kind, request->object.destroy, copies, !request->active};
  k->kind.query = keeper_query;
  if (k->kind.start != NULL) k->kind.start = keeper_start;
  request->kind = &k->kind;
  request->object.destroy = keeper_destroy;
}

static hy_scope *scope_of(int number) {
  static const hy_kind kinds[] = {HY_KIND_COMM, HY_KIND_WIN, HY_KIND_FILE, HY_KIND_SESSION};
  hy_scope *scope = NULL;
  for (size_t i = 0; scope == NULL && i < HY_LENGTH(kinds); i++)
    scope = hy_object_from_handle(hy_handle_from_int(number), kinds[i]);
  return scope;
}

HY_EXPORT int halyard_fortran_finish(hy_sections *sections, int err, const int *request, int scope,
                                     const char *call) {
  hy_enter(call);
  for (int i = 0; i < sections->type_count; i++) release(sections->types[i]);
  bool succeeded = sections->err == MPI_SUCCESS && err == MPI_SUCCESS;
  if (succeeded && request != NULL && sections->copies != NULL) {
    keep_copies(hy_handle_from_int(*request), sections->copies);
  } else {
    if (succeeded) sections->err = drain_copies(sections->copies, false);
    free_copies(sections->copies);
  }
  if (sections->err != MPI_SUCCESS) return hy_error_raise(scope_of(scope), sections->err, call);
  hy_leave();
  return err;
}
