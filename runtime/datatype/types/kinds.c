/* The calls that find a predefined type from its properties (MPI-5.0 19.1.9 and 6.9.4). */
#include <float.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/datatype/calls.h"
#include "runtime/datatype/types/derive.h"

/* Fortran's kinds, as selected_int_kind and selected_real_kind choose them: the first that is enough. */
static const struct {
  int range;
  MPI_Datatype type;
} integer_kinds[] = {
    {2, MPI_INTEGER1}, {4, MPI_INTEGER2}, {9, MPI_INTEGER4}, {18, MPI_INTEGER8}, {38, MPI_INTEGER16}};

static const struct {
  int precision, range;
  MPI_Datatype real, complex;
} real_kinds[] = {
    {FLT_DIG, -FLT_MIN_10_EXP, MPI_REAL4, MPI_COMPLEX8},
    {DBL_DIG, -DBL_MIN_10_EXP, MPI_REAL8, MPI_COMPLEX16},
    {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
    {33, 4931, MPI_REAL16, MPI_COMPLEX32},
};

/* The same arguments give the same handle, which lives for good. */
typedef struct unnamed {
  struct unnamed *next;
  int precision, range;
  hy_type *type;
} unnamed;
static unnamed *unnamed_types;

static int find_unnamed(int combiner, int precision, int range, MPI_Datatype named, hy_type **out) {
  for (unnamed *known = unnamed_types; known != NULL; known = known->next) {
    if (known->type->contents->combiner != combiner || known->precision != precision || known->range != range)
      continue;
    *out = known->type;
    return MPI_SUCCESS;
  }
  hy_argument arguments[] = {{HY_ARGUMENT_INT, NULL, precision}, {HY_ARGUMENT_INT, NULL, range}};
  int skipped = combiner == MPI_COMBINER_F90_INTEGER;
  hy_record record = {.combiner = combiner, .arguments = arguments + skipped, .argument_count = 2 - skipped};
  hy_type *type = NULL;
  int err =
      hy_type_construct(&record, &(hy_blocks){.count = 1, .length = 1, .child = hy_type_of(named)}, &type);
  if (err != MPI_SUCCESS) return err;
  unnamed *entry = hy_type_compile(type) == MPI_SUCCESS ? malloc(sizeof *entry) : NULL;
  if (entry == NULL) {
    hy_object_release(&type->object);
    return hy_fail_memory("a datatype");
  }
  type->predefined = true;
  *entry = (unnamed){unnamed_types, precision, range, type};
  unnamed_types = entry;
  *out = type;
  return MPI_SUCCESS;
}

int hy_type_create_f90_integer(int range, hy_type **out) {
  for (size_t i = 0; i < HY_LENGTH(integer_kinds) && range != MPI_UNDEFINED; i++)
    if (range <= integer_kinds[i].range)
      return find_unnamed(MPI_COMBINER_F90_INTEGER, 0, range, integer_kinds[i].type, out);
  return hy_fail(MPI_ERR_ARG, "r is %d, and no integer kind has that range", range);
}

static int find_floating(int combiner, int precision, int range, hy_type **out) {
  if (precision == MPI_UNDEFINED && range == MPI_UNDEFINED)
    return hy_fail(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED");
  for (size_t i = 0; i < HY_LENGTH(real_kinds); i++)
    if (precision <= real_kinds[i].precision && range <= real_kinds[i].range)
      return find_unnamed(combiner, precision, range,
                          combiner == MPI_COMBINER_F90_REAL ? real_kinds[i].real : real_kinds[i].complex,
                          out);
  return hy_fail(MPI_ERR_ARG, "p is %d and r is %d, and no real kind has both", precision, range);
}

int hy_type_create_f90_real(int precision, int range, hy_type **out) {
  return find_floating(MPI_COMBINER_F90_REAL, precision, range, out);
}

int hy_type_create_f90_complex(int precision, int range, hy_type **out) {
  return find_floating(MPI_COMBINER_F90_COMPLEX, precision, range, out);
}

int hy_type_match_size(int typeclass, int size, hy_type **out) {
  static const struct {
    int typeclass;
    MPI_Datatype types[6];
  } classes[] = {
      {MPI_TYPECLASS_INTEGER, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16}},
      {MPI_TYPECLASS_REAL, {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16}},
      {MPI_TYPECLASS_COMPLEX, {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32}},
      {MPIX_TYPECLASS_LOGICAL, {MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16}},
  };
  for (size_t i = 0; i < HY_LENGTH(classes); i++) {
    for (const MPI_Datatype *handle = classes[i].types; classes[i].typeclass == typeclass && *handle != NULL;
         handle++) {
      if (hy_type_of(*handle)->size != size) continue;
      *out = hy_type_of(*handle);
      return MPI_SUCCESS;
    }
  }
  return hy_fail(MPI_ERR_ARG, "no datatype has typeclass %d and size %d", typeclass, size);
}

int hy_type_get_value_index(const hy_type *value, const hy_type *index, hy_type **out) {
  *out = NULL;
  for (int number = 0; number < HY_PREDEFINED_HANDLES && *out == NULL; number++) {
    hy_type *pair = hy_type_of((MPI_Datatype)(uintptr_t)number);
    if (pair != NULL && pair->family == HY_FAMILY_PAIR && pair->blocks.children[0] == value &&
        pair->blocks.children[1] == index)
      *out = pair;
  }
  return MPI_SUCCESS;
}
