/* UCX's puts, gets and atomic operations, behind the interface of runtime/engine/rma.h. */
#include "runtime/engine/rma.h"

#include <stdlib.h>

#include "runtime/base/system/memcheck.h"
#include "transports/ucx/device.h"
#include "transports/ucx/pinning.h"

struct hy_remote_key {
  ucp_ep_h endpoint;
  ucp_rkey_h rkey;
};

static const hy_memory host = {HY_MEMORY_HOST, 0};

static bool takes_device_memory(hy_memory memory) {
  return memory.kind == HY_MEMORY_DEVICE && hy_ucx_takes_device(memory.device);
}

static bool pin(const hy_span *local, int64_t bytes, hy_pin *out) {
  if (hy_memory_on_device(local->memory)) return takes_device_memory(local->memory);
  *out = (hy_pin){hy_ucx_pin(hy_span_address(local), bytes), bytes};
  return out->handle != NULL;
}

static void unpin(const hy_pin *pinned) { hy_ucx_unpin(pinned->handle, pinned->bytes); }

static bool register_memory(void *address, int64_t bytes, hy_memory memory, hy_registration *out) {
  hy_registration made = {0};
  hy_span span = {.base = address, .memory = memory};
  /* Device memory does not count against the limit on locked memory. */
  if (takes_device_memory(memory))
    made.pin.handle = hy_ucx_map_device(&span, bytes);
  else
    pin(&span, bytes, &made.pin);
  if (made.pin.handle == NULL) return false;
  bool entered = hy_ucx_enter_device(memory);
  bool packed =
      hy_ucx.ucp_rkey_pack(hy_ucx.context, made.pin.handle, &made.packed_key, &made.key_bytes) == UCS_OK;
  if (packed)
    *out = made;
  else
    unpin(&made.pin);
  hy_ucx_leave_device(entered);
  return packed;
}

static void deregister(const hy_registration *registration) {
  bool entered = hy_ucx_enter_latest_device();
  hy_ucx.ucp_rkey_buffer_release(registration->packed_key);
  unpin(&registration->pin);
  hy_ucx_leave_device(entered);
}

static hy_remote_key *open_key(hy_endpoint *owner, const void *packed_key) {
  hy_remote_key *key = malloc(sizeof *key);
  if (key == NULL) return NULL;
  key->endpoint = hy_ucx_endpoint(owner);
  if (hy_ucx.ucp_ep_rkey_unpack(key->endpoint, packed_key, &key->rkey) == UCS_OK) return key;
  free(key);
  return NULL;
}

static void close_key(hy_remote_key *key) {
  hy_ucx.ucp_rkey_destroy(key->rkey);
  free(key);
}

static ucp_request_param_t parameters_for(const hy_span *local, const hy_pin *pinned, hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(local->memory, done);
  if (pinned != NULL && pinned->handle != NULL) {
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
    parameters.memh = pinned->handle;
  }
  return parameters;
}

static int put(hy_remote_key *key, uint64_t address, const hy_span *from, const hy_pin *pinned, int64_t bytes,
               hy_completion *done) {
  ucp_request_param_t parameters = parameters_for(from, pinned, done);
  bool entered = hy_ucx_enter_device(from->memory);
  ucs_status_ptr_t request =
      hy_ucx.ucp_put_nbx(key->endpoint, hy_span_address(from), bytes, address, key->rkey, &parameters);
  hy_ucx_leave_device(entered);
  return hy_ucx_started(request);
}

static int get(hy_remote_key *key, uint64_t address, const hy_span *to, const hy_pin *pinned, int64_t bytes,
               hy_completion *done) {
  ucp_request_param_t parameters = parameters_for(to, pinned, done);
  if (!hy_memory_on_device(to->memory)) hy_memcheck_define(hy_span_address(to), bytes);
  bool entered = hy_ucx_enter_device(to->memory);
  ucs_status_ptr_t request =
      hy_ucx.ucp_get_nbx(key->endpoint, hy_span_address(to), bytes, address, key->rkey, &parameters);
  hy_ucx_leave_device(entered);
  return hy_ucx_started(request);
}

/* It always fetches, so that its completion means that it has been applied. */
static int atomic(hy_remote_key *key, uint64_t address, hy_atomic *operation, hy_completion *done) {
  static const ucp_atomic_op_t ops[] = {
      [HY_ATOMIC_ADD] = UCP_ATOMIC_OP_ADD,   [HY_ATOMIC_AND] = UCP_ATOMIC_OP_AND,
      [HY_ATOMIC_OR] = UCP_ATOMIC_OP_OR,     [HY_ATOMIC_XOR] = UCP_ATOMIC_OP_XOR,
      [HY_ATOMIC_SWAP] = UCP_ATOMIC_OP_SWAP, [HY_ATOMIC_COMPARE_SWAP] = UCP_ATOMIC_OP_CSWAP};
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER;
  parameters.datatype = ucp_dt_make_contig(operation->bytes);
  parameters.reply_buffer = &operation->old;
  /* UCX takes the value to compare with as the operand, and the new value from the place of the result. */
  bool compares = operation->op == HY_ATOMIC_COMPARE_SWAP;
  if (compares) operation->old = operation->operand;
  return hy_ucx_started(hy_ucx.ucp_atomic_op_nbx(key->endpoint, ops[operation->op],
                                                 compares ? &operation->compare : &operation->operand, 1,
                                                 address, key->rkey, &parameters));
}

static int flush(hy_endpoint *owner, hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  return hy_ucx_started(hy_ucx.ucp_ep_flush_nbx(hy_ucx_endpoint(owner), &parameters));
}

static bool is_emulated(void) { return !hy_ucx.has_rdma; }

/* UCX leaves atomic operations to the owner's CPU unless a card has all of them, as only those of mlx5 do. */
static bool has_atomics(void) { return is_emulated() || hy_ucx.has_mlx5; }

const hy_rma_calls hy_ucx_rma = {.register_memory = register_memory,
                                 .deregister = deregister,
                                 .open_key = open_key,
                                 .close_key = close_key,
                                 .put = put,
                                 .get = get,
                                 .flush = flush,
                                 .atomic = atomic,
                                 .pin = pin,
                                 .unpin = unpin,
                                 .has_atomics = has_atomics,
                                 .is_emulated = is_emulated};
