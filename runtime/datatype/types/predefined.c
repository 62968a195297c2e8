/* The named datatypes. */
#include <wchar.h>

#include "runtime/base/error.h"
#include "runtime/datatype/op.h"

_Static_assert(sizeof(long) == 8 && sizeof(MPI_Aint) == 8 && sizeof(wchar_t) == 4, "the rows assume LP64");

enum { LONG_BYTES = sizeof(long double) };

/* handle, family, number, bytes, bytes in external32 (MPI-5.0 14.5.2) */
// clang-format off
#define SCALARS(X) \
  X(MPI_BYTE, BYTE, U8, 1, 1) X(MPI_PACKED, OTHER, U8, 1, 1) X(MPI_LB, OTHER, U8, 0, 0) X(MPI_UB, OTHER, U8, 0, 0) \
  X(MPI_CHAR, C_INTEGER, CHAR, 1, 1) X(MPI_WCHAR, OTHER, U32, 4, 2) X(MPI_CHARACTER, INTEGER, U8, 1, 1) \
  X(MPI_SIGNED_CHAR, C_INTEGER, I8, 1, 1) X(MPI_UNSIGNED_CHAR, C_INTEGER, U8, 1, 1) \
  X(MPI_SHORT, C_INTEGER, I16, 2, 2) X(MPI_UNSIGNED_SHORT, C_INTEGER, U16, 2, 2) \
  X(MPI_INT, C_INTEGER, I32, 4, 4) X(MPI_UNSIGNED, C_INTEGER, U32, 4, 4) \
  X(MPI_LONG, C_INTEGER, I64, 8, 4) X(MPI_UNSIGNED_LONG, C_INTEGER, U64, 8, 4) \
  X(MPI_LONG_LONG_INT, C_INTEGER, I64, 8, 8) X(MPI_UNSIGNED_LONG_LONG, C_INTEGER, U64, 8, 8) \
  X(MPI_INT8_T, C_INTEGER, I8, 1, 1) X(MPI_UINT8_T, C_INTEGER, U8, 1, 1) \
  X(MPI_INT16_T, C_INTEGER, I16, 2, 2) X(MPI_UINT16_T, C_INTEGER, U16, 2, 2) \
  X(MPI_INT32_T, C_INTEGER, I32, 4, 4) X(MPI_UINT32_T, C_INTEGER, U32, 4, 4) \
  X(MPI_INT64_T, C_INTEGER, I64, 8, 8) X(MPI_UINT64_T, C_INTEGER, U64, 8, 8) \
  X(MPI_AINT, INTEGER, I64, 8, 8) X(MPI_COUNT, INTEGER, I64, 8, 8) X(MPI_OFFSET, INTEGER, I64, 8, 8) \
  X(MPI_INTEGER, INTEGER, I32, 4, 4) X(MPI_INTEGER1, INTEGER, I8, 1, 1) X(MPI_INTEGER2, INTEGER, I16, 2, 2) \
  X(MPI_INTEGER4, INTEGER, I32, 4, 4) X(MPI_INTEGER8, INTEGER, I64, 8, 8) \
  X(MPI_INTEGER16, INTEGER, I128, 16, 16) \
  X(MPI_C_BOOL, LOGICAL, U8, 1, 1) X(MPI_CXX_BOOL, LOGICAL, U8, 1, 1) X(MPI_LOGICAL, LOGICAL, U32, 4, 4) \
  X(MPI_LOGICAL1, LOGICAL, U8, 1, 1) X(MPI_LOGICAL2, LOGICAL, U16, 2, 2) X(MPI_LOGICAL4, LOGICAL, U32, 4, 4) \
  X(MPI_LOGICAL8, LOGICAL, U64, 8, 8) X(MPI_LOGICAL16, LOGICAL, U128, 16, 16) \
  X(MPI_FLOAT, REAL, F32, 4, 4) X(MPI_DOUBLE, REAL, F64, 8, 8) X(MPI_LONG_DOUBLE, REAL, FLONG, LONG_BYTES, 16) \
  X(MPI_REAL, REAL, F32, 4, 4) X(MPI_DOUBLE_PRECISION, REAL, F64, 8, 8) X(MPI_REAL2, REAL, F16, 2, 2) \
  X(MPI_REAL4, REAL, F32, 4, 4) X(MPI_REAL8, REAL, F64, 8, 8) X(MPI_REAL16, REAL, F128, 16, 16) \
  X(MPIX_C_FLOAT16, REAL, F16, 2, 2) X(MPIX_BFLOAT16, REAL, BF16, 2, 2) \
  X(MPI_C_COMPLEX, COMPLEX, CF32, 8, 8) X(MPI_CXX_FLOAT_COMPLEX, COMPLEX, CF32, 8, 8) \
  X(MPI_C_DOUBLE_COMPLEX, COMPLEX, CF64, 16, 16) X(MPI_CXX_DOUBLE_COMPLEX, COMPLEX, CF64, 16, 16) \
  X(MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, CFLONG, 2 * LONG_BYTES, 32) \
  X(MPI_CXX_LONG_DOUBLE_COMPLEX, COMPLEX, CFLONG, 2 * LONG_BYTES, 32) \
  X(MPI_COMPLEX, COMPLEX, CF32, 8, 8) X(MPI_DOUBLE_COMPLEX, COMPLEX, CF64, 16, 16) \
  X(MPI_COMPLEX4, COMPLEX, CF16, 4, 4) X(MPI_COMPLEX8, COMPLEX, CF32, 8, 8) \
  X(MPI_COMPLEX16, COMPLEX, CF64, 16, 16) X(MPI_COMPLEX32, COMPLEX, CF128, 32, 32)

/* handle, number, value, index */
#define PAIRS(X) \
  X(MPI_FLOAT_INT, F32_I32, MPI_FLOAT, MPI_INT) X(MPI_DOUBLE_INT, F64_I32, MPI_DOUBLE, MPI_INT) \
  X(MPI_LONG_INT, I64_I32, MPI_LONG, MPI_INT) X(MPI_2INT, I32_I32, MPI_INT, MPI_INT) \
  X(MPI_SHORT_INT, I16_I32, MPI_SHORT, MPI_INT) X(MPI_LONG_DOUBLE_INT, FLONG_I32, MPI_LONG_DOUBLE, MPI_INT) \
  X(MPI_2REAL, F32_F32, MPI_REAL, MPI_REAL) X(MPI_2INTEGER, I32_I32, MPI_INTEGER, MPI_INTEGER) \
  X(MPI_2DOUBLE_PRECISION, F64_F64, MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION)
// clang-format on

#define HY_NUMBER_CHAR ((char)-1 < 0 ? HY_NUMBER_I8 : HY_NUMBER_U8)

typedef struct row {
  MPI_Datatype handle, value, index;
  const char *name;
  hy_family family;
  hy_number number;
  int bytes, external_bytes;
} row;

#define SCALAR_ROW(handle, family, number, bytes, external) \
  {handle, NULL, NULL, #handle, HY_FAMILY_##family, HY_NUMBER_##number, bytes, external},
#define PAIR_ROW(handle, number, value, index) \
  {handle, value, index, #handle, HY_FAMILY_PAIR, HY_NUMBER_##number, 0, 0},
static const row rows[] = {SCALARS(SCALAR_ROW) PAIRS(PAIR_ROW)};

/* MPI_BYTE carries messages of the library's own, even before hy_types_start. */
static hy_type byte = {.size = 1, .extent = 1, .true_extent = 1, .single_run = true, .dense = true};
hy_type *const hy_type_byte = &byte;

static struct {
  hy_type type;
  hy_type *members[2];
  int64_t places[2];
} named[HY_LENGTH(rows)];

static void describe_scalar(hy_type *type, const row *from) {
  type->size = type->extent = type->true_extent = from->bytes;
  type->alignment = from->family == HY_FAMILY_COMPLEX ? from->bytes / 2 : hy_max(from->bytes, 1);
  type->external_size = from->external_bytes;
  type->elements = from->bytes > 0;
  type->markers = from->handle == MPI_LB ? HY_MARKER_LB : from->handle == MPI_UB ? HY_MARKER_UB : 0;
  type->single_run = type->dense = true;
}

/* A pair is the C struct of its two members. */
static void describe_pair(hy_type *type, const row *from, hy_type *members[2], int64_t places[2]) {
  const hy_type *value = members[0] = hy_type_of(from->value), *index = members[1] = hy_type_of(from->index);
  HY_ASSERT(value != NULL && index != NULL);
  places[1] = hy_round_up(value->size, index->alignment);
  type->blocks =
      (hy_blocks){.count = 2, .length = 1, .stride = 1, .places = {places, true}, .children = members};
  type->size = value->size + index->size;
  type->alignment = hy_max(value->alignment, index->alignment);
  type->true_extent = places[1] + index->size;
  type->extent = hy_round_up(type->true_extent, type->alignment);
  type->external_size = value->external_size + index->external_size;
  type->elements = 2;
  type->depth = 1;
  type->single_run = type->true_extent == type->size;
  type->dense = type->extent == type->size;
}

int hy_types_start(void) {
  hy_ops_start();
  for (size_t i = 0; i < HY_LENGTH(rows); i++) {
    const row *from = &rows[i];
    hy_type *type = from->handle == MPI_BYTE ? &byte : &named[i].type;
    if (type->committed) continue;
    type->object = (hy_object){HY_KIND_TYPE, (int)(uintptr_t)from->handle, 1, NULL};
    type->basic = type;
    type->predefined = true;
    type->family = from->family;
    type->number = from->number;
    __builtin_memcpy(type->name, from->name, __builtin_strlen(from->name));
    if (from->family == HY_FAMILY_PAIR)
      describe_pair(type, from, named[i].members, named[i].places);
    else
      describe_scalar(type, from);
    hy_object_predefine(&type->object);
    int err = hy_type_compile(type);
    if (err != MPI_SUCCESS) return err;
  }
  return MPI_SUCCESS;
}
