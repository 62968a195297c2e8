/* Checks a communication call, and finds the window addresses that it reaches. */
#include "runtime/object/check.h"

#include "rma/access/operation.h"
#include "runtime/diagnosis/mistakes.h"

static int check_epoch(const hy_member *member, bool needs_passive) {
  if (hy_epoch_allows(member, needs_passive)) return MPI_SUCCESS;
  if (hy_epoch_allows(member, false))
    return hy_tolerate(MPI_ERR_RMA_SYNC, "rank %d is not locked, as a call with a request needs",
                       member->rank);
  return hy_fail(MPI_ERR_RMA_SYNC, "no access epoch is open to rank %d", member->rank);
}

static int check_basic(const char *name, const hy_buffer *buffer, const hy_type *basic) {
  if (buffer == NULL || buffer->type->basic == basic || buffer->bytes == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TYPE, "%s is made of %s, and target_datatype of %s", name,
                 buffer->type->basic != NULL ? buffer->type->basic->name : "several types", basic->name);
}

static int check_op(const hy_rma_call *call, int64_t count) {
  const hy_type *type = call->target_type;
  /* Any predefined op applies to no elements: mpi4py probes for these calls with a sum of zero bytes. */
  if (count == 0 && call->access.op != NULL && call->access.op->code != HY_OP_USER) return MPI_SUCCESS;
  int err = call->access.kind == HY_SWAP ? MPI_SUCCESS : hy_op_check_accumulate(call->access.op, type);
  if (err != MPI_SUCCESS || type->size == 0) return err;
  if (type->basic == NULL) return hy_fail(MPI_ERR_TYPE, "target_datatype mixes predefined types");
  err = check_basic("origin_datatype", call->operand, type->basic);
  return err == MPI_SUCCESS ? check_basic("result_datatype", call->result, type->basic) : err;
}

/* As with a send and its receive, the data may be shorter than the place that it goes to. */
static int measure(hy_rma_call *call, int64_t count) {
  hy_access *access = &call->access;
  int64_t bytes = 0;
  if (__builtin_mul_overflow(count, call->target_type->size, &bytes))
    return hy_fail(MPI_ERR_COUNT, "target_count is %" PRId64 ", which is over 2^63 bytes", count);
  if (call->result != NULL && bytes > call->result->bytes)
    return hy_fail(MPI_ERR_TRUNCATE, "the target's %" PRId64 " bytes do not fit in the origin's %" PRId64,
                   bytes, call->result->bytes);
  access->bytes = call->operand != NULL && access->kind != HY_SWAP ? call->operand->bytes : bytes;
  if (access->bytes > bytes || (call->result != NULL && access->bytes < bytes))
    return hy_fail(MPI_ERR_TRUNCATE, "the origin gives %" PRId64 " bytes, and the target takes %" PRId64,
                   access->bytes, bytes);
  return MPI_SUCCESS;
}

/* A dynamic window's ranges are known to its target alone. */
static int locate(hy_rma_call *call, const hy_rma_target *to) {
  hy_access *access = &call->access;
  const hy_member_info *info = &access->owner->info;
  bool dynamic = to->win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
  if (to->disp < 0 && !dynamic)
    return hy_fail(MPI_ERR_DISP, "target_disp is %" PRId64 ", and must not be negative", to->disp);
  bool contiguous = to->type->dense || (to->count == 1 && to->type->single_run);
  access->target.layout = contiguous ? NULL : to->type->layout;
  if (__builtin_mul_overflow(to->disp, info->disp_unit, &call->address) ||
      __builtin_add_overflow(call->address, contiguous ? to->type->true_lb : 0, &call->address) ||
      !hy_access_reach(call->address, access->target.layout, access->bytes, &call->reach))
    return hy_fail(MPI_ERR_RMA_RANGE, "the data at target_disp %" PRId64 " exceeds the address space",
                   to->disp);
  if (dynamic || HY_LIKELY(call->reach.start >= 0 && call->reach.end <= info->bytes)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_RMA_RANGE,
                 "bytes %" PRId64 " to %" PRId64 " lie outside the %" PRId64 " that rank %d exposes",
                 call->reach.start, call->reach.end - 1, info->bytes, to->rank);
}

static void place(hy_span *span, const hy_buffer *buffer) {
  *span = buffer != NULL ? hy_buffer_span(buffer, 0) : hy_span_of_host(NULL);
}

HY_NOINLINE int hy_rma_issue(hy_access_kind kind, const hy_op *op, const hy_buffer *operand,
                             const hy_buffer *result, const hy_rma_target *to, hy_request *request) {
  if (to->rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = hy_check_below("target_rank", to->rank, to->win->size, MPI_ERR_RANK);
  if (err != MPI_SUCCESS) return err;

  hy_rma_call call;
  call.access.kind = kind;
  call.access.owner = hy_member_of(to->win, to->rank);
  call.access.op = op;
  call.access.basic = to->type->basic;
  call.access.target = hy_span_of_host(NULL);
  place(&call.access.operand, operand);
  place(&call.access.result, result);
  call.operand = operand;
  call.result = result;
  call.target_type = to->type;
  call.request = request;
  if (hy_access_atomic(kind)) err = check_op(&call, to->count);
  if (err == MPI_SUCCESS) err = check_epoch(call.access.owner, request != NULL);
  if (err == MPI_SUCCESS) err = measure(&call, to->count);
  if (err != MPI_SUCCESS || call.access.bytes == 0) return err;
  err = locate(&call, to);
  return err != MPI_SUCCESS ? err : hy_rma_route(&call);
}
