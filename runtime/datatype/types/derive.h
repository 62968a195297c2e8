/* runtime/datatype/types/derive.h: the two steps of every constructor: record the arguments, derive the type.
 * Threads: the caller holds no lock until the new type is shared. */
#pragma once
#include "runtime/datatype/type.h"

/* A constructor's arguments as MPI_Type_get_contents returns them, in one allocation. */
typedef struct hy_contents {
  int combiner;
  bool large; /* `wide` holds large counts, not addresses */
  int64_t integer_count, wide_count, type_count;
  int *integers;
  int64_t *wide;
  hy_type **types; /* references */
} hy_contents;

/* A count is recorded as an integer, and an address as an address. The _c forms make large counts of both. */
typedef enum hy_argument_kind { HY_ARGUMENT_INT, HY_ARGUMENT_COUNT, HY_ARGUMENT_ADDRESS } hy_argument_kind;
typedef struct hy_argument {
  hy_argument_kind kind;
  hy_counts *values; /* redirected to the recorded copy; NULL for a single value */
  int64_t number;    /* that value, or the length of the array */
} hy_argument;

typedef struct hy_record {
  int combiner;
  bool large;
  const hy_argument *arguments;
  int argument_count;
  hy_type *old;                /* the one type argument, if any, */
  const MPI_Datatype *handles; /* or these, which are valid */
  int64_t handle_count;
} hy_record;
int hy_contents_create(const hy_record *record, hy_contents **out);
void hy_contents_destroy(hy_contents *contents);

/* Makes a type with one reference. It takes `contents`, even on failure; that holds the blocks' arrays, and
 * may be NULL for a type that users never see. */
int hy_type_derive(const hy_blocks *blocks, hy_contents *contents, hy_type **out);
void hy_type_resize(hy_type *type, int64_t lb, int64_t extent);

/* Both steps, for a type that goes to the user. The record's arrays may be the blocks' own members. */
int hy_type_construct(const hy_record *record, hy_blocks *blocks, hy_type **out);

HY_COLD int hy_type_too_large(void);
