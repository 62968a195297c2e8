#include "transports/ucx/layouts.h"

static void *start_unpack(void *context, void *buffer, size_t count) {
  (void)context, (void)count;
  return buffer;
}

static void *start_pack(void *context, const void *buffer, size_t count) {
  return start_unpack(context, (void *)buffer, count);
}

static hy_span part_at(const hy_ucx_data *data, size_t offset) {
  hy_span part = data->span;
  part.offset += (int64_t)offset;
  return part;
}

static size_t packed_size(void *state) { return ((const hy_ucx_data *)state)->bytes; }

static size_t pack(void *state, size_t offset, void *to, size_t room) {
  const hy_ucx_data *data = state;
  int64_t bytes = hy_min((int64_t)room, data->bytes - (int64_t)offset);
  hy_span packed = hy_span_of_host(to), part = part_at(data, offset);
  hy_copy_on_host(&packed, &part, bytes);
  return bytes;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t bytes) {
  hy_span packed = hy_span_of_host((void *)from), part = part_at(state, offset);
  hy_copy_on_host(&part, &packed, (int64_t)bytes);
  return UCS_OK;
}

static void finish(void *state) { (void)state; }

int hy_ucx_layouts_start(void) {
  static const ucp_generic_dt_ops_t calls = {start_pack, start_unpack, packed_size, pack, unpack, finish};
  return hy_ucx_error(hy_ucx.ucp_dt_create_generic(&calls, NULL, &hy_ucx.packed_datatype));
}
