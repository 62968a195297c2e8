/* Op objects, and which types they apply to. */
#include "runtime/datatype/op.h"

#include <stdlib.h>

#include "runtime/diagnosis/mistakes.h"

enum {
  INTEGERS = HY_FAMILY_C_INTEGER | HY_FAMILY_INTEGER,
  ORDERED = INTEGERS | HY_FAMILY_REAL,
  NUMBERS = ORDERED | HY_FAMILY_COMPLEX,
  BITS = INTEGERS | HY_FAMILY_BYTE,
  /* The standard leaves out Fortran's integers and the multi-language types; other libraries take them. */
  TRUTHS = INTEGERS | HY_FAMILY_LOGICAL,
};

#define ROW(OP, families) [HY_OP_##OP] = {MPI_##OP, "MPI_" #OP, families}
static const struct {
  MPI_Op handle;
  const char *name;
  int families;
} rows[HY_OP_USER] = {
    ROW(SUM, NUMBERS),
    ROW(PROD, NUMBERS),
    ROW(MIN, ORDERED),
    ROW(MAX, ORDERED),
    ROW(BAND, BITS),
    ROW(BOR, BITS),
    ROW(BXOR, BITS),
    ROW(LAND, TRUTHS),
    ROW(LOR, TRUTHS),
    ROW(LXOR, TRUTHS),
    ROW(MINLOC, HY_FAMILY_PAIR),
    ROW(MAXLOC, HY_FAMILY_PAIR),
    ROW(REPLACE, 0),
    ROW(NO_OP, 0),
};

static hy_op named[HY_OP_USER];

const char *hy_op_name(const hy_op *op) { return rows[op->code].name; }

void hy_ops_start(void) {
  for (int code = 0; code < HY_OP_USER; code++) {
    hy_op *op = &named[code];
    if (op->object.kind == HY_KIND_OP) continue;
    op->object = (hy_object){HY_KIND_OP, (int)(uintptr_t)rows[code].handle, 1, NULL};
    op->code = code;
    op->commutative = code < HY_OP_REPLACE;
    hy_object_predefine(&op->object);
  }
}

static int check_family(const hy_op *op, const hy_type *type) {
  if (HY_LIKELY(type->basic != NULL && (type->basic->family & rows[op->code].families) != 0))
    return MPI_SUCCESS;
  if (type->size == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OP, "op %s does not apply to %s", rows[op->code].name,
                 type->basic != NULL ? type->basic->name : "a datatype that mixes predefined types");
}

int hy_op_check(const hy_op *op, const hy_type *type) {
  if (op->code < HY_OP_REPLACE) return check_family(op, type);
  if (op->code == HY_OP_USER) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OP, "op %s is for one-sided calls only", rows[op->code].name);
}

int hy_op_check_accumulate(const hy_op *op, const hy_type *type) {
  if (op->code <= HY_OP_MAX && type->basic == hy_type_byte)
    return hy_tolerate(MPI_ERR_OP, "op %s does not apply to MPI_BYTE; use MPI_UNSIGNED_CHAR",
                       rows[op->code].name);
  if (op->code < HY_OP_REPLACE) return check_family(op, type);
  if (op->code != HY_OP_USER) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OP, "op is user-defined, and one-sided calls take only predefined ops");
}

static void call_int(const hy_op *op, void *in, void *inout, int64_t count, hy_type *type) {
  int length = (int)count;
  MPI_Datatype handle = hy_object_handle(&type->object);
  ((MPI_User_function *)op->function)(in, inout, &length, &handle);
}

static void call_large(const hy_op *op, void *in, void *inout, int64_t count, hy_type *type) {
  MPI_Count length = count;
  MPI_Datatype handle = hy_object_handle(&type->object);
  ((MPI_User_function_c *)op->function)(in, inout, &length, &handle);
}

static void destroy(hy_object *object) { free(object); }

static int create(hy_op model, hy_op **out) {
  if (model.function == NULL) return hy_fail(MPI_ERR_ARG, "user_fn is NULL");
  hy_op *op = malloc(sizeof *op);
  if (op == NULL) return hy_fail_memory("an op");
  *op = model;
  hy_object_init(&op->object, HY_KIND_OP, destroy);
  op->code = HY_OP_USER;
  *out = op;
  return MPI_SUCCESS;
}

int hy_op_create(MPI_User_function *function, int commute, hy_op **out) {
  return create((hy_op){.commutative = commute != 0, .call = call_int, .function = (void (*)(void))function},
                out);
}

int hy_op_create_c(MPI_User_function_c *function, int commute, hy_op **out) {
  return create(
      (hy_op){.commutative = commute != 0, .call = call_large, .function = (void (*)(void))function}, out);
}

int hy_op_free(hy_op **op) {
  if ((*op)->code != HY_OP_USER) return hy_fail(MPI_ERR_OP, "op %s cannot be freed", rows[(*op)->code].name);
  if ((*op)->freed) return hy_fail(MPI_ERR_OP, "op was already freed");
  (*op)->freed = true;
  hy_object_release(&(*op)->object);
  *op = NULL;
  return MPI_SUCCESS;
}

int hy_op_commutative(hy_op *op, int *commute) {
  *commute = op->commutative;
  return MPI_SUCCESS;
}
