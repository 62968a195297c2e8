/* UCX's puts, gets and atomic operations, behind the interface of runtime/engine/rma.h. */
#include "runtime/engine/rma.h"

#include <stdlib.h>

#include "runtime/base/system/memcheck.h"
#include "transports/ucx/ucx.h"

struct hy_remote_key {
  ucp_ep_h endpoint;
  ucp_rkey_h rkey;
};

static const hy_memory host = {HY_MEMORY_HOST, 0};

static bool takes(const hy_span *local, int64_t bytes) {
  (void)bytes;
  return !hy_memory_on_device(local->memory);
}

static bool register_memory(void *address, int64_t bytes, hy_memory memory, hy_registration *out) {
  if (!takes(&(hy_span){.base = address, .memory = memory}, bytes)) return false;
  ucp_mem_map_params_t parameters = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                   UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                   UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                     .address = address,
                                     .length = bytes,
                                     .memory_type = UCS_MEMORY_TYPE_HOST};
  ucp_mem_h handle = NULL;
  if (hy_ucx.ucp_mem_map(hy_ucx.context, &parameters, &handle) != UCS_OK) return false;
  hy_registration made = {.handle = handle};
  if (hy_ucx.ucp_rkey_pack(hy_ucx.context, handle, &made.packed_key, &made.key_bytes) != UCS_OK) {
    hy_ucx.ucp_mem_unmap(hy_ucx.context, handle);
    return false;
  }
  *out = made;
  return true;
}

static void deregister(const hy_registration *registration) {
  hy_ucx.ucp_rkey_buffer_release(registration->packed_key);
  hy_ucx.ucp_mem_unmap(hy_ucx.context, registration->handle);
}

static hy_remote_key *open_key(hy_peer *owner, const void *packed_key) {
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

static int put(hy_remote_key *key, uint64_t address, const hy_span *from, int64_t bytes,
               hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(from->memory, done);
  return hy_ucx_started(
      hy_ucx.ucp_put_nbx(key->endpoint, hy_span_address(from), bytes, address, key->rkey, &parameters));
}

static int get(hy_remote_key *key, uint64_t address, const hy_span *to, int64_t bytes, hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(to->memory, done);
  if (!hy_memory_on_device(to->memory)) hy_memcheck_define(hy_span_address(to), bytes);
  return hy_ucx_started(
      hy_ucx.ucp_get_nbx(key->endpoint, hy_span_address(to), bytes, address, key->rkey, &parameters));
}

static int flush(hy_peer *owner, hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  return hy_ucx_started(hy_ucx.ucp_ep_flush_nbx(hy_ucx_endpoint(owner), &parameters));
}

static bool is_emulated(void) { return hy_ucx.over_tcp; }

const hy_rma_calls hy_ucx_rma = {.register_memory = register_memory,
                                 .deregister = deregister,
                                 .open_key = open_key,
                                 .close_key = close_key,
                                 .put = put,
                                 .get = get,
                                 .flush = flush,
                                 .takes = takes,
                                 .is_emulated = is_emulated};
