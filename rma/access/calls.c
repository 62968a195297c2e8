/* The communication calls: their checks, and the short way to mapped host memory. */
#include "rma/access/operation.h"
#include "rma/channel/channel.h"
#include "runtime/base/pool.h"
#include "runtime/base/trace.h"
#include "runtime/object/check.h"

/* Each call gets its own copy of the common code, in which the kind is a constant. */
#define SPECIALISED static inline __attribute__((always_inline))

typedef struct target {
  hy_win *win;
  int rank;
  int64_t disp, count;
  hy_type *type;
} target;

SPECIALISED int check_epoch(const hy_member *member, bool needs_passive) {
  if (needs_passive && member->epoch < HY_EPOCH_UNCHECKED)
    return hy_fail(MPI_ERR_RMA_SYNC, "rank %d is not locked, as a call with a request needs", member->rank);
  if (HY_LIKELY(member->epoch != HY_EPOCH_CLOSED || member->win->fenced)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_RMA_SYNC, "no access epoch is open to rank %d", member->rank);
}

SPECIALISED int check_basic(const char *name, const hy_buffer *buffer, const hy_type *basic) {
  if (buffer == NULL || buffer->type->basic == basic || buffer->bytes == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_TYPE, "%s is made of %s, and target_datatype of %s", name,
                 buffer->type->basic != NULL ? buffer->type->basic->name : "several types", basic->name);
}

SPECIALISED int check_op(const hy_rma_call *call) {
  const hy_type *type = call->target_type;
  int err = call->access.kind == HY_SWAP ? MPI_SUCCESS : hy_op_check_accumulate(call->access.op, type);
  if (err != MPI_SUCCESS || type->size == 0) return err;
  if (type->basic == NULL) return hy_fail(MPI_ERR_TYPE, "target_datatype mixes predefined types");
  err = check_basic("origin_datatype", call->operand, type->basic);
  return err == MPI_SUCCESS ? check_basic("result_datatype", call->result, type->basic) : err;
}

/* As with a send and its receive, the data may be shorter than the place that it goes to. */
SPECIALISED int measure(hy_rma_call *call, int64_t count) {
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
SPECIALISED int aim(hy_rma_call *call, target to) {
  hy_access *access = &call->access;
  const hy_card *card = &access->owner->card;
  bool dynamic = to.win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
  if (to.disp < 0 && !dynamic)
    return hy_fail(MPI_ERR_DISP, "target_disp is %" PRId64 ", and must not be negative", to.disp);
  bool contiguous = to.type->dense || (to.count == 1 && to.type->single_run);
  access->target.layout = contiguous ? NULL : to.type->layout;
  if (__builtin_mul_overflow(to.disp, card->disp_unit, &call->address) ||
      __builtin_add_overflow(call->address, contiguous ? to.type->true_lb : 0, &call->address) ||
      !hy_access_reach(call->address, access->target.layout, access->bytes, &call->reach))
    return hy_fail(MPI_ERR_RMA_RANGE, "the data at target_disp %" PRId64 " exceeds the address space",
                   to.disp);
  if (dynamic || HY_LIKELY(call->reach.start >= 0 && call->reach.end <= card->bytes)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_RMA_RANGE,
                 "bytes %" PRId64 " to %" PRId64 " lie outside the %" PRId64 " that rank %d exposes",
                 call->reach.start, call->reach.end - 1, card->bytes, to.rank);
}

SPECIALISED bool try_mapped(hy_rma_call *call) {
  hy_access *access = &call->access;
  const hy_region *region = hy_ranges_find(&access->owner->regions, call->reach.start);
  if (region == NULL || !region->mapped || call->reach.end > region->range.end ||
      (hy_access_atomic(access->kind) && hy_channel_updating(access->owner->channel)))
    return false;
  access->target.base = (char *)(call->address + region->shift);
  access->target.memory = region->memory;
  if (!hy_access_try(access)) return false;
  hy_trace(HY_PATH_RMA_MAPPED, access->owner->peer->world_rank, access->bytes, NULL);
  return true;
}

SPECIALISED int issue(hy_access_kind kind, const hy_op *op, const hy_buffer *operand, const hy_buffer *result,
                      target to, hy_request *request) {
  if (to.rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = hy_check_below("target_rank", to.rank, to.win->size, MPI_ERR_RANK);
  if (err != MPI_SUCCESS) return err;
  const hy_span none = {NULL, NULL, 0, {HY_MEMORY_HOST, 0}};
  hy_rma_call call;
  call.access.kind = kind;
  call.access.owner = &to.win->members[to.rank];
  call.access.op = op;
  call.access.basic = to.type->basic;
  call.access.target = none;
  call.access.operand = operand != NULL ? hy_buffer_span(operand, 0) : none;
  call.access.result = result != NULL ? hy_buffer_span(result, 0) : none;
  call.operand = operand;
  call.result = result;
  call.target_type = to.type;
  call.request = request;
  if (hy_access_atomic(kind)) err = check_op(&call);
  if (err == MPI_SUCCESS) err = check_epoch(call.access.owner, request != NULL);
  if (err == MPI_SUCCESS) err = measure(&call, to.count);
  if (err != MPI_SUCCESS || call.access.bytes == 0) return err;
  err = aim(&call, to);
  return err != MPI_SUCCESS || try_mapped(&call) ? err : hy_rma_route(&call);
}

static hy_pool requests = HY_POOL_INIT(sizeof(hy_request));
static const hy_request_kind request_kind = {.name = "one-sided"};

static void destroy_request(hy_object *object) {
  hy_request_deinit((hy_request *)object);
  hy_pool_release(&requests, object);
}

/* `out` is NULL for the calls without a request. */
SPECIALISED int run(hy_access_kind kind, const hy_op *op, const hy_buffer *operand, const hy_buffer *result,
                    target to, hy_request **out) {
  hy_request *request = NULL;
  if (out != NULL) {
    request = hy_pool_acquire(&requests);
    if (request == NULL) return hy_fail_memory("a request");
    hy_request_init(request, &request_kind, &to.win->scope, destroy_request);
    hy_request_activate(request);
  }
  int err = issue(kind, op, operand, result, to, request);
  if (out != NULL) {
    if (err != HY_PENDING) hy_request_complete(request, err);
    if (err == HY_PENDING || err == MPI_SUCCESS)
      *out = request;
    else
      hy_object_release(&request->object);
  }
  return err == HY_PENDING ? MPI_SUCCESS : err;
}

int hy_put(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win) {
  return run(HY_PUT, NULL, origin, NULL, (target){win, rank, disp, count, type}, NULL);
}

int hy_rput(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out) {
  return run(HY_PUT, NULL, origin, NULL, (target){win, rank, disp, count, type}, out);
}

int hy_get(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win) {
  return run(HY_GET, NULL, NULL, origin, (target){win, rank, disp, count, type}, NULL);
}

int hy_rget(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out) {
  return run(HY_GET, NULL, NULL, origin, (target){win, rank, disp, count, type}, out);
}

int hy_raccumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                   hy_win *win, hy_request **out) {
  if (op->code == HY_OP_NO_OP) return hy_fail(MPI_ERR_OP, "op MPI_NO_OP is only for the calls that fetch");
  return run(HY_ACCUMULATE, op, origin, NULL, (target){win, rank, disp, count, type}, out);
}

int hy_accumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                  hy_win *win) {
  return hy_raccumulate(origin, rank, disp, count, type, op, win, NULL);
}

SPECIALISED int fetch(const void *origin_addr, int64_t origin_count, hy_type *origin_type,
                      const hy_buffer *result, target to, const hy_op *op, hy_request **out) {
  if (op->code == HY_OP_NO_OP) return run(HY_READ, op, NULL, result, to, out);
  hy_buffer operand;
  int err = hy_check_buffer("origin_addr", origin_addr, origin_count, origin_type, &operand);
  return err == MPI_SUCCESS ? run(HY_FETCH, op, &operand, result, to, out) : err;
}

int hy_rget_accumulate(const void *origin_addr, int64_t origin_count, MPI_Datatype origin_datatype,
                       const hy_buffer *result, int rank, int64_t disp, int64_t count, hy_type *type,
                       hy_op *op, hy_win *win, hy_request **out) {
  hy_type *origin_type = NULL;
  if (op->code != HY_OP_NO_OP) {
    int err = hy_check_not_negative("origin_count", origin_count, MPI_ERR_COUNT);
    if (err == MPI_SUCCESS) err = hy_check_type("origin_datatype", origin_datatype, &origin_type);
    if (err != MPI_SUCCESS) return err;
  }
  return fetch(origin_addr, origin_count, origin_type, result, (target){win, rank, disp, count, type}, op,
               out);
}

int hy_get_accumulate(const void *origin_addr, int64_t origin_count, MPI_Datatype origin_datatype,
                      const hy_buffer *result, int rank, int64_t disp, int64_t count, hy_type *type,
                      hy_op *op, hy_win *win) {
  return hy_rget_accumulate(origin_addr, origin_count, origin_datatype, result, rank, disp, count, type, op,
                            win, NULL);
}

int hy_fetch_and_op(const void *origin_addr, void *result_addr, hy_type *type, int rank, int64_t disp,
                    hy_op *op, hy_win *win) {
  if (!type->predefined)
    return hy_fail(MPI_ERR_TYPE, "datatype is derived, and this call takes only predefined ones");
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  hy_buffer result;
  int err = hy_check_buffer("result_addr", result_addr, 1, type, &result);
  return err == MPI_SUCCESS
             ? fetch(origin_addr, 1, type, &result, (target){win, rank, disp, 1, type}, op, NULL)
             : err;
}

HY_COLD static int read_from_device(char *to, const hy_buffer *from) {
  hy_blocker blocker;
  hy_span host = hy_span_of_host(to), device = hy_buffer_span(from, 0);
  int err = hy_block(&blocker, hy_memory_order(from->memory, hy_blocker_init(&blocker)));
  return err == MPI_SUCCESS
             ? hy_block(&blocker, hy_copy(&host, &device, from->bytes, hy_blocker_init(&blocker)))
             : err;
}

SPECIALISED int read_value(const char *name, const void *address, hy_type *type, char *to) {
  hy_buffer from;
  int err = hy_check_buffer(name, address, 1, type, &from);
  if (err != MPI_SUCCESS) return err;
  if (hy_memory_on_device(from.memory)) return read_from_device(to, &from);
  hy_copy_bytes(to, address, type->size);
  return MPI_SUCCESS;
}

int hy_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr, hy_type *type,
                        int rank, int64_t disp, hy_win *win) {
  enum { FAMILIES = HY_FAMILY_C_INTEGER | HY_FAMILY_INTEGER | HY_FAMILY_LOGICAL | HY_FAMILY_BYTE };
  if (!type->predefined || (type->basic->family & FAMILIES) == 0)
    return hy_fail(MPI_ERR_TYPE, "datatype is %s, and this call takes only integer, logical and byte types",
                   type->predefined ? type->basic->name : "derived");
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  char values[2 * HY_SWAP_BYTES];
  hy_buffer result, operand = hy_buffer_in((hy_memory){HY_MEMORY_HOST, 0}, values, 2, type);
  int err = read_value("origin_addr", origin_addr, type, values);
  if (err == MPI_SUCCESS) err = read_value("compare_addr", compare_addr, type, values + type->size);
  if (err == MPI_SUCCESS) err = hy_check_buffer("result_addr", result_addr, 1, type, &result);
  return err == MPI_SUCCESS ? run(HY_SWAP, NULL, &operand, &result, (target){win, rank, disp, 1, type}, NULL)
                            : err;
}
