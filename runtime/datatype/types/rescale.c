/* Rebuilds a type for basic elements of other widths, as files need (MPI-5.0 14.5.1). */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"
#include "runtime/datatype/signature.h"
#include "runtime/datatype/types/derive.h"

typedef struct scale {
  hy_width_function *width;
  const void *context;
} scale;

static int rescale(scale s, hy_type *type, hy_type **out);

/* One element of that many bytes, which needs no alignment. */
static int rescale_scalar(scale s, hy_type *scalar, hy_type **out) {
  hy_blocks blocks = {.count = 1, .child = hy_type_byte};
  int err = s.width(s.context, scalar, &blocks.length);
  if (err == MPI_SUCCESS) err = hy_type_derive(&blocks, NULL, out);
  if (err != MPI_SUCCESS) return err;
  (*out)->basic = *out;
  (*out)->elements = 1;
  (*out)->depth = 0;
  return MPI_SUCCESS;
}

/* A struct keeps its displacements. A pair closes up. */
static int rescale_members(scale s, const hy_type *type, hy_type **out) {
  hy_blocks blocks = type->blocks;
  MPI_Datatype *members = calloc(blocks.count + 1, sizeof *members);
  if (members == NULL) return hy_fail_memory("a datatype");
  int err = MPI_SUCCESS;
  for (int64_t i = 0; i < blocks.count && err == MPI_SUCCESS; i++) {
    hy_type *member = NULL;
    err = rescale(s, blocks.children[i], &member);
    members[i] = (MPI_Datatype)member;
  }
  hy_record record = {.combiner = MPI_COMBINER_STRUCT, .handles = members, .handle_count = blocks.count};
  if (err == MPI_SUCCESS && type->predefined)
    err = hy_type_create_struct(false, 2, (hy_counts){(int[]){1, 1}, false},
                                (int64_t[]){0, hy_type_of(members[0])->size}, members, out);
  else if (err == MPI_SUCCESS)
    err = hy_type_construct(&record, &blocks, out);
  for (int64_t i = 0; members[i] != NULL; i++) hy_object_release((hy_object *)members[i]);
  free(members);
  return err;
}

/* The recorded counts of an array type, from number `index` of the integers or `large_index` of the wide. */
static hy_counts recorded(const hy_contents *contents, int64_t index, int64_t large_index) {
  return contents->large ? (hy_counts){contents->wide + large_index, true}
                         : (hy_counts){contents->integers + index, false};
}

static int rebuild_array(const hy_contents *c, hy_type *child, hy_type **out) {
  const int *integers = c->integers, *order = integers + c->integer_count - 1;
  if (c->combiner == MPI_COMBINER_SUBARRAY) {
    int n = integers[0];
    return hy_type_create_subarray(c->large, n, recorded(c, 1, 0), recorded(c, 1 + n, n),
                                   recorded(c, 1 + 2 * n, 2 * n), *order, child, out);
  }
  int n = integers[2];
  return hy_type_create_darray(c->large, integers[0], integers[1], n, recorded(c, 3, 0), order - 3 * n,
                               order - 2 * n, order - n, *order, child, out);
}

/* Displacements in elements scale with the child. Those in bytes stay. */
static int rebuild(const hy_type *type, hy_type *child, hy_type **out) {
  int combiner = type->contents->combiner;
  if (combiner == MPI_COMBINER_SUBARRAY || combiner == MPI_COMBINER_DARRAY)
    return rebuild_array(type->contents, child, out);
  hy_blocks blocks = type->blocks;
  blocks.child = child;
  if (combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK)
    blocks.stride = child->extent;
  if (combiner == MPI_COMBINER_VECTOR && blocks.count > 1 &&
      __builtin_mul_overflow(hy_counts_at(recorded(type->contents, 0, 0), 2), child->extent, &blocks.stride))
    return hy_type_too_large();
  int err = hy_type_derive(&blocks, NULL, out);
  if (err == MPI_SUCCESS && combiner == MPI_COMBINER_RESIZED) hy_type_resize(*out, type->lb, type->extent);
  return err;
}

static int rescale(scale s, hy_type *type, hy_type **out) {
  if (type->predefined && type->markers != 0) { /* MPI_LB and MPI_UB have no width */
    hy_object_acquire(&type->object);
    *out = type;
    return MPI_SUCCESS;
  }
  if (type->predefined && type->family != HY_FAMILY_PAIR) return rescale_scalar(s, type, out);
  if (type->blocks.child == NULL) return rescale_members(s, type, out);
  hy_type *child = NULL;
  int err = rescale(s, type->contents->types[0], &child);
  if (err != MPI_SUCCESS) return err;
  HY_ASSERT(child != NULL);
  err = rebuild(type, child, out);
  hy_object_release(&child->object);
  return err;
}

int hy_type_rescale(hy_type *type, hy_width_function *width, const void *context, hy_type **out) {
  return rescale((scale){width, context}, type, out);
}
