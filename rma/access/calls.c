/* The communication calls: their requests, and the fast path to mapped host memory. */
#include "rma/access/host.h"
#include "rma/access/operation.h"
#include "rma/channel/channel.h"
#include "runtime/base/trace.h"
#include "runtime/object/check.h"

/* The commonest call: one dense datatype and one count on both sides, and host memory that is mapped.
 * Anything else, bad input included, returns false and is left to hy_rma_issue. */
HY_SPECIALISED bool try_fast_path(hy_access_kind kind, const hy_op *op, const hy_buffer *operand,
                                  const hy_buffer *result, hy_rma_target to, bool needs_passive) {
  const hy_type *type = to.type;
  const hy_buffer *local = result != NULL ? result : operand, *other = kind == HY_FETCH ? operand : local;
  if (HY_UNLIKELY((unsigned)to.rank >= (unsigned)to.win->size || !type->dense || local->type != type ||
                  other->type != type || local->count != to.count || other->count != to.count ||
                  hy_memory_on_device(local->memory) || hy_memory_on_device(other->memory)))
    return false;
  hy_member *owner = hy_member_of(to.win, to.rank);
  int64_t address = 0, bytes = local->bytes;
  if (HY_UNLIKELY(!hy_epoch_allows(owner, needs_passive) || owner->epoch >= HY_EPOCH_DEFERRED ||
                  type->true_lb != 0 || __builtin_mul_overflow(to.disp, owner->info.disp_unit, &address)))
    return false;
  const hy_win_region *region = hy_ranges_find(&owner->regions, address);
  if (HY_UNLIKELY(region == NULL || !region->mapped || hy_memory_on_device(region->memory) ||
                  bytes > region->range.end - address))
    return false;
  if (hy_access_atomic(kind) &&
      HY_UNLIKELY(type->basic == NULL || to.win->network_atomics || hy_channel_updating(owner->channel) ||
                  (kind != HY_SWAP && hy_op_check_accumulate(op, type) != MPI_SUCCESS)))
    return false;
  hy_access access = {kind,
                      bytes,
                      owner,
                      op,
                      type->basic,
                      hy_span_of_host((char *)(address + region->shift)),
                      hy_span_of_host(operand != NULL ? operand->address : NULL),
                      hy_span_of_host(result != NULL ? result->address : NULL)};
  if (!hy_access_try_on_host(&access)) return false;
  hy_trace(HY_PATH_RMA_MAPPED, owner->peer->index, bytes, NULL);
  return true;
}

HY_SPECIALISED int issue(hy_access_kind kind, const hy_op *op, const hy_buffer *operand,
                         const hy_buffer *result, hy_rma_target to, hy_request *request) {
  if (HY_LIKELY(try_fast_path(kind, op, operand, result, to, request != NULL))) return MPI_SUCCESS;
  /* Copies, so that on the fast path the originals can stay in registers. */
  hy_rma_target target = to;
  hy_buffer given, taken;
  if (operand != NULL) given = *operand;
  if (result != NULL) taken = *result;
  return hy_rma_issue(kind, op, operand != NULL ? &given : NULL, result != NULL ? &taken : NULL, &target,
                      request);
}

static const hy_request_kind request_kind = {.name = "one-sided"};

static void destroy_request(hy_object *object) {
  hy_request *request = (hy_request *)object;
  hy_rma_state *state = ((hy_win *)request->scope)->state;
  hy_request_deinit(request);
  hy_pool_release(&state->requests, object);
}

/* `out` is NULL for the calls without a request. */
HY_SPECIALISED int run(hy_access_kind kind, const hy_op *op, const hy_buffer *operand,
                       const hy_buffer *result, hy_rma_target to, hy_request **out) {
  hy_request *request = NULL;
  if (out != NULL) {
    request = hy_pool_acquire(&to.win->state->requests);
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
  return run(HY_PUT, NULL, origin, NULL, (hy_rma_target){win, rank, disp, count, type}, NULL);
}

int hy_rput(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out) {
  return run(HY_PUT, NULL, origin, NULL, (hy_rma_target){win, rank, disp, count, type}, out);
}

int hy_get(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win) {
  return run(HY_GET, NULL, NULL, origin, (hy_rma_target){win, rank, disp, count, type}, NULL);
}

int hy_rget(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_win *win,
            hy_request **out) {
  return run(HY_GET, NULL, NULL, origin, (hy_rma_target){win, rank, disp, count, type}, out);
}

HY_SPECIALISED int accumulate(const hy_buffer *origin, hy_rma_target to, const hy_op *op, hy_request **out) {
  if (op->code == HY_OP_NO_OP) return hy_fail(MPI_ERR_OP, "op MPI_NO_OP is only for the calls that fetch");
  return run(HY_ACCUMULATE, op, origin, NULL, to, out);
}

int hy_accumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                  hy_win *win) {
  return accumulate(origin, (hy_rma_target){win, rank, disp, count, type}, op, NULL);
}

int hy_raccumulate(const hy_buffer *origin, int rank, int64_t disp, int64_t count, hy_type *type, hy_op *op,
                   hy_win *win, hy_request **out) {
  return accumulate(origin, (hy_rma_target){win, rank, disp, count, type}, op, out);
}

HY_SPECIALISED int fetch(const void *origin_addr, int64_t origin_count, hy_type *origin_type,
                         const hy_buffer *result, hy_rma_target to, const hy_op *op, hy_request **out) {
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
  return fetch(origin_addr, origin_count, origin_type, result, (hy_rma_target){win, rank, disp, count, type},
               op, out);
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
             ? fetch(origin_addr, 1, type, &result, (hy_rma_target){win, rank, disp, 1, type}, op, NULL)
             : err;
}

/* By value, so that for host memory the buffer can stay in registers. */
HY_COLD static int read_from_device(hy_buffer from, char *to) { return hy_buffer_snapshot(&from, to); }

HY_SPECIALISED int read_value(const char *name, const void *address, hy_type *type, char *to) {
  hy_buffer from;
  int err = hy_check_buffer(name, address, 1, type, &from);
  if (err != MPI_SUCCESS) return err;
  hy_span host = hy_span_of_host(to), value = {from.address, NULL, 0, from.memory};
  if (hy_memory_on_device(from.memory)) return read_from_device(from, to);
  hy_copy_on_host(&host, &value, type->size);
  return MPI_SUCCESS;
}

int hy_compare_and_swap(const void *origin_addr, const void *compare_addr, void *result_addr, hy_type *type,
                        int rank, int64_t disp, hy_win *win) {
  enum { FAMILIES = HY_FAMILY_C_INTEGER | HY_FAMILY_INTEGER | HY_FAMILY_LOGICAL | HY_FAMILY_BYTE };
  if (!type->predefined || (type->basic->family & FAMILIES) == 0 || type->size > HY_SWAP_BYTES)
    return hy_fail(MPI_ERR_TYPE, "datatype is %s, and this call takes only integer, logical and byte types",
                   type->predefined ? type->basic->name : "derived");
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  char values[2 * HY_SWAP_BYTES] = {0};
  hy_buffer result, operand = hy_buffer_in((hy_memory){HY_MEMORY_HOST, 0}, values, 2, type);
  int err = read_value("origin_addr", origin_addr, type, values);
  if (err == MPI_SUCCESS) err = read_value("compare_addr", compare_addr, type, values + type->size);
  if (err == MPI_SUCCESS) err = hy_check_buffer("result_addr", result_addr, 1, type, &result);
  return err == MPI_SUCCESS
             ? run(HY_SWAP, NULL, &operand, &result, (hy_rma_target){win, rank, disp, 1, type}, NULL)
             : err;
}
