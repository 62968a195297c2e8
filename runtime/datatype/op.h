/* runtime/datatype/op.h: reduction ops, and applying them. Everywhere, out = a op b: `a` is MPI's `in`, which
 * comes from the lower rank or the origin, and `b` is `inout`. So MPI_REPLACE gives a, and MPI_NO_OP gives b.
 * `out` may be the same data as `a` or `b`, and overlaps them in no other way.
 * Threads: the caller holds the process lock to make or free an op, and any lock or none to apply one, except
 * while running a hy_reducer. */
#pragma once
#include "runtime/memory/buffer.h"

// clang-format off
typedef enum hy_op_code {
  HY_OP_SUM, HY_OP_PROD, HY_OP_MIN, HY_OP_MAX, HY_OP_BAND, HY_OP_BOR, HY_OP_BXOR, HY_OP_LAND, HY_OP_LOR,
  HY_OP_LXOR, HY_OP_MINLOC, HY_OP_MAXLOC, HY_OP_REPLACE, HY_OP_NO_OP, HY_OP_USER
} hy_op_code;
// clang-format on

typedef struct hy_op {
  hy_object object;
  hy_op_code code;
  bool commutative;
  bool freed; /* by the user; pending operations may still hold it */
  /* Calls a user's `function` by the rules of its language. The Fortran binding sets its own after
   * hy_op_create. `count` is at most INT_MAX. */
  void (*call)(const struct hy_op *op, void *in, void *inout, int64_t count, hy_type *type);
  void (*function)(void);
} hy_op;

void hy_ops_start(void);

/* Of a predefined op. */
const char *hy_op_name(const hy_op *op);

static inline hy_op *hy_op_of(MPI_Op handle) { return (hy_op *)hy_object_from_handle(handle, HY_KIND_OP); }

/* Fails with MPI_ERR_OP unless the op applies to the type. A predefined op applies to a derived type whose
 * elements are all of one predefined type. The first form, for collectives, refuses MPI_REPLACE and
 * MPI_NO_OP. The second refuses user ops. */
int hy_op_check(const hy_op *op, const hy_type *type);
int hy_op_check_accumulate(const hy_op *op, const hy_type *type);

/* Reduces packed elements in host memory, at any alignment. It takes BYTES, a multiple of type->basic->size.
 */
typedef void hy_reducer(void *out, const void *a, const void *b, int64_t bytes);
/* The fastest one that this processor runs. NULL for a user op, and for one that does not apply. */
hy_reducer *hy_op_reducer(const hy_op *op, const hy_type *type);

/* For pairs that lie their extent apart; it still takes their packed bytes. NULL for most types. */
hy_reducer *hy_op_padded_reducer(const hy_op *op, const hy_type *type);

/* The hy_arithmetic of arithmetic.h, or 0 where there is none, as for MPI_REPLACE and user ops. */
int hy_op_arithmetic(const hy_op *op, const hy_type *type);

/* Reduces buffers of any datatype and memory kind, for an op that passed a check. They hold equally many
 * bytes. Under a user op they also have one datatype, placed or not; under a predefined op, one basic type.
 * It finishes at once if all are in host memory. Like hy_copy, it does not wait for the application's
 * streams. The op, the types and the memory must stay valid until the completion runs; the hy_buffer structs
 * need not. */
int hy_op_apply(const hy_op *op, const hy_buffer *out, const hy_buffer *a, const hy_buffer *b,
                hy_completion *done);

/* The same for a predefined op, on any range of whole elements of type->basic. */
int hy_op_apply_spans(const hy_op *op, const hy_type *type, const hy_span *out, const hy_span *a,
                      const hy_span *b, int64_t bytes, hy_completion *done);

int hy_op_create(MPI_User_function *function, int commute, hy_op **out);
int hy_op_create_c(MPI_User_function_c *function, int commute, hy_op **out);
int hy_op_free(hy_op **op);
int hy_op_commutative(hy_op *op, int *commute);
int hy_reduce_local(const void *inbuf, void *inoutbuf, int64_t count, hy_type *type, hy_op *op);
