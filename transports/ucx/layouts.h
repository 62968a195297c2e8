/* transports/ucx/layouts.h: host data of any layout as a UCX buffer. UCX packs it straight into its own
 * buffers, a piece at a time, so packing overlaps the transfer and the data needs no registration.
 * Threads: any, once the library is open. */
#pragma once
#include "transports/ucx/ucx.h"

/* It must last as long as the operation. */
typedef struct hy_ucx_data {
  hy_span span;
  int64_t bytes;
} hy_ucx_data;

/* Makes hy_ucx.packed_datatype. */
int hy_ucx_layouts_start(void);

/* Returns the buffer to give UCX, with `bytes` as the count, and adds its datatype to the parameters. */
static inline void *hy_ucx_describe_packed(hy_ucx_data *data, ucp_request_param_t *parameters) {
  parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
  parameters->datatype = hy_ucx.packed_datatype;
  return data;
}
