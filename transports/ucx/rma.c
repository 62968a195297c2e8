#include "transports/ucx/rma.h"

#include <stdlib.h>

#include "runtime/base/system/memcheck.h"
#include "transports/ucx/ucx.h"

static const hy_memory host = {HY_MEMORY_HOST, 0};

hy_ucx_region *hy_ucx_register(void *address, int64_t bytes) {
  hy_ucx_region *region = calloc(1, sizeof *region);
  if (region == NULL) return NULL;
  ucp_mem_map_params_t memory = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                               UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                               UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                 .address = address,
                                 .length = bytes,
                                 .memory_type = UCS_MEMORY_TYPE_HOST};
  if (hy_ucx.ucp_mem_map(hy_ucx.context, &memory, &region->handle) == UCS_OK) {
    if (hy_ucx.ucp_rkey_pack(hy_ucx.context, region->handle, &region->packed_key, &region->key_bytes) ==
        UCS_OK)
      return region;
    hy_ucx.ucp_mem_unmap(hy_ucx.context, region->handle);
  }
  free(region);
  return NULL;
}

void hy_ucx_deregister(hy_ucx_region *region) {
  hy_ucx.ucp_rkey_buffer_release(region->packed_key);
  hy_ucx.ucp_mem_unmap(hy_ucx.context, region->handle);
  free(region);
}

hy_ucx_key *hy_ucx_key_open(hy_peer *owner, const void *packed_key) {
  ucp_rkey_h key = NULL;
  return hy_ucx.ucp_ep_rkey_unpack(hy_ucx_endpoint(owner), packed_key, &key) == UCS_OK ? key : NULL;
}

void hy_ucx_key_close(hy_ucx_key *key) { hy_ucx.ucp_rkey_destroy(key); }

int hy_ucx_put(hy_peer *owner, hy_ucx_key *key, void *buffer, uint64_t address, int64_t bytes,
               hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  return hy_ucx_started(hy_ucx.ucp_put_nbx(hy_ucx_endpoint(owner), buffer, bytes, address, key, &parameters));
}

int hy_ucx_get(hy_peer *owner, hy_ucx_key *key, void *buffer, uint64_t address, int64_t bytes,
               hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  hy_memcheck_define(buffer, bytes);
  return hy_ucx_started(hy_ucx.ucp_get_nbx(hy_ucx_endpoint(owner), buffer, bytes, address, key, &parameters));
}

int hy_ucx_confirm_puts(hy_peer *peer, hy_completion *done) {
  ucp_request_param_t parameters = hy_ucx_parameters(host, done);
  return hy_ucx_started(hy_ucx.ucp_ep_flush_nbx(hy_ucx_endpoint(peer), &parameters));
}
