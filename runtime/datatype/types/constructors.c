/* The constructors that are one list of blocks. */
#include <inttypes.h>

#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"
#include "runtime/datatype/types/derive.h"
#include "runtime/object/attribute.h"

int hy_type_contiguous(bool large, int64_t count, hy_type *old, hy_type **out) {
  hy_blocks blocks = {.count = 1, .length = count, .child = old};
  hy_argument argument = {HY_ARGUMENT_COUNT, NULL, count};
  return hy_type_construct(&(hy_record){MPI_COMBINER_CONTIGUOUS, large, &argument, 1, .old = old}, &blocks,
                           out);
}

static int vector(int combiner, bool large, hy_blocks *blocks, hy_argument stride, hy_type **out) {
  hy_argument arguments[] = {
      {HY_ARGUMENT_COUNT, NULL, blocks->count}, {HY_ARGUMENT_COUNT, NULL, blocks->length}, stride};
  return hy_type_construct(&(hy_record){combiner, large, arguments, 3, .old = blocks->child}, blocks, out);
}

int hy_type_vector(bool large, int64_t count, int64_t length, int64_t stride, hy_type *old, hy_type **out) {
  hy_blocks blocks = {.count = count, .length = length, .child = old};
  if (count > 1 && __builtin_mul_overflow(stride, old->extent, &blocks.stride)) return hy_type_too_large();
  return vector(MPI_COMBINER_VECTOR, large, &blocks, (hy_argument){HY_ARGUMENT_COUNT, NULL, stride}, out);
}

int hy_type_create_hvector(bool large, int64_t count, int64_t length, int64_t stride, hy_type *old,
                           hy_type **out) {
  hy_blocks blocks = {.count = count, .length = length, .stride = stride, .child = old};
  return vector(MPI_COMBINER_HVECTOR, large, &blocks, (hy_argument){HY_ARGUMENT_ADDRESS, NULL, stride}, out);
}

/* The indexed family and the struct. */
static int list(int combiner, bool large, hy_blocks blocks, const MPI_Datatype *handles, hy_type **out) {
  bool in_elements = combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_INDEXED_BLOCK;
  bool one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  blocks.stride = in_elements ? blocks.child->extent : 1;
  hy_argument arguments[] = {
      {HY_ARGUMENT_COUNT, NULL, blocks.count},
      {HY_ARGUMENT_COUNT, one_length ? NULL : &blocks.lengths, one_length ? blocks.length : blocks.count},
      {in_elements ? HY_ARGUMENT_COUNT : HY_ARGUMENT_ADDRESS, &blocks.places, blocks.count},
  };
  hy_record record = {combiner, large, arguments, 3, blocks.child, handles, blocks.count};
  return hy_type_construct(&record, &blocks, out);
}

int hy_type_indexed(bool large, int64_t count, hy_counts lengths, hy_counts places, hy_type *old,
                    hy_type **out) {
  hy_blocks blocks = {.count = count, .lengths = lengths, .places = places, .child = old};
  return list(MPI_COMBINER_INDEXED, large, blocks, NULL, out);
}

int hy_type_create_hindexed(bool large, int64_t count, hy_counts lengths, const int64_t *places, hy_type *old,
                            hy_type **out) {
  hy_blocks blocks = {.count = count, .lengths = lengths, .places = {places, true}, .child = old};
  return list(MPI_COMBINER_HINDEXED, large, blocks, NULL, out);
}

int hy_type_create_indexed_block(bool large, int64_t count, int64_t length, hy_counts places, hy_type *old,
                                 hy_type **out) {
  hy_blocks blocks = {.count = count, .length = length, .places = places, .child = old};
  return list(MPI_COMBINER_INDEXED_BLOCK, large, blocks, NULL, out);
}

int hy_type_create_hindexed_block(bool large, int64_t count, int64_t length, const int64_t *places,
                                  hy_type *old, hy_type **out) {
  hy_blocks blocks = {.count = count, .length = length, .places = {places, true}, .child = old};
  return list(MPI_COMBINER_HINDEXED_BLOCK, large, blocks, NULL, out);
}

int hy_type_create_struct(bool large, int64_t count, hy_counts lengths, const int64_t *places,
                          const MPI_Datatype *types, hy_type **out) {
  for (int64_t i = 0; i < count; i++)
    if (hy_type_of(types[i]) == NULL)
      return hy_fail(MPI_ERR_TYPE, "array_of_types[%" PRId64 "] is %p, which is no datatype", i,
                     (void *)types[i]);
  return list(MPI_COMBINER_STRUCT, large,
              (hy_blocks){.count = count, .lengths = lengths, .places = {places, true}}, types, out);
}

int hy_type_create_resized(bool large, hy_type *old, int64_t lb, int64_t extent, hy_type **out) {
  int64_t ub = 0;
  if (__builtin_add_overflow(lb, extent, &ub) || extent == INT64_MIN) return hy_type_too_large();
  hy_blocks blocks = {.count = 1, .length = 1, .child = old};
  hy_argument arguments[] = {{HY_ARGUMENT_ADDRESS, NULL, lb}, {HY_ARGUMENT_ADDRESS, NULL, extent}};
  int err =
      hy_type_construct(&(hy_record){MPI_COMBINER_RESIZED, large, arguments, 2, .old = old}, &blocks, out);
  if (err == MPI_SUCCESS) hy_type_resize(*out, lb, extent);
  return err;
}

int hy_type_dup(hy_type *old, hy_type **out) {
  hy_blocks blocks = {.count = 1, .length = 1, .child = old};
  hy_type *type = NULL;
  int err = hy_type_construct(&(hy_record){.combiner = MPI_COMBINER_DUP, .old = old}, &blocks, &type);
  if (err != MPI_SUCCESS) return err;
  if (old->committed) err = hy_type_compile(type);
  if (err == MPI_SUCCESS) err = hy_attributes_copy(&old->object, &type->object);
  if (err == MPI_SUCCESS)
    *out = type;
  else
    hy_object_release(&type->object);
  return err;
}
