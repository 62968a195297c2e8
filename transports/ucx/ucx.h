/* transports/ucx/ucx.h: the UCX library and its context, which all workers share.
 * Ownership: both last as long as the process.
 * Threads:   hy_ucx is constant once the library has been opened, under the process lock. */
#pragma once
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>
#include <ucs/debug/log_def.h>

#include "runtime/engine/endpoint.h"
#include "runtime/job/bytes.h"

// clang-format off
#define HY_UCX_CALLS(X) \
  X(ucp_get_version) X(ucp_config_read) X(ucp_config_modify) X(ucp_config_release) X(ucp_init_version) \
  X(ucp_context_query) X(ucp_context_print_info) X(ucp_dt_create_generic) \
  X(ucs_status_string) X(ucs_global_opts_set_value) X(ucs_log_push_handler) \
  X(ucp_worker_create) X(ucp_worker_query) X(ucp_worker_release_address) X(ucp_worker_set_am_recv_handler) \
  X(ucp_worker_progress) X(ucp_worker_get_efd) X(ucp_worker_arm) X(ucp_worker_signal) \
  X(ucp_ep_create) X(ucp_ep_flush_nbx) X(ucp_ep_close_nbx) X(ucp_request_free) \
  X(ucp_am_send_nbx) X(ucp_am_recv_data_nbx) X(ucp_am_data_release) \
  X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_rkey_pack) X(ucp_rkey_buffer_release) X(ucp_ep_rkey_unpack) \
  X(ucp_rkey_destroy) X(ucp_put_nbx) X(ucp_get_nbx) X(ucp_atomic_op_nbx)
// clang-format on

#define HY_UCX_FIELD(name) __typeof__(name) *name;
typedef struct hy_ucx_library {
  HY_UCX_CALLS(HY_UCX_FIELD)
  ucp_context_h context;          /* NULL until the library has been opened */
  ucp_datatype_t packed_datatype; /* see layouts.h */
  bool reaches_devices;           /* this UCX moves CUDA memory itself */
  bool has_rdma;                  /* it uses some RDMA device */
  bool has_mlx5;                  /* and one of its transports for NVIDIA's cards */
  bool over_tcp;                  /* it has TCP, and no RDMA device */
  bool probes_cover_rdma;         /* the chosen IP interface is on an RDMA link: RoCE or IPoIB */
  int rdma_ports;                 /* active on this host */
} hy_ucx_library;
extern hy_ucx_library hy_ucx;
extern hy_transport hy_ucx_transport;
extern const struct hy_rma_calls hy_ucx_rma;

/* Loads the library and makes the context. It may be repeated. */
int hy_ucx_open(void);
/* A step of that. It fills in `probes_cover_rdma` and `rdma_ports`, and lists the network devices for UCX.
 * The list stays empty if the user has chosen. */
void hy_ucx_choose_devices(hy_bytes *list);

/* For one-sided operations: UCX's endpoint to any peer, this process and the others of its node included. It
 * connects on first use, which may wait, or ends the job. So a packet handler may call it only for a peer on
 * another node that it has sent to, or from the shared-memory transport. */
ucp_ep_h hy_ucx_endpoint(hy_endpoint *to);

/* Parameters for an operation on `memory`, whose end is reported to `done`. */
ucp_request_param_t hy_ucx_parameters(hy_memory memory, hy_completion *done);
/* Turns what such an operation returned into HY_PENDING or its outcome. */
int hy_ucx_started(ucs_status_ptr_t request);
int hy_ucx_error(ucs_status_t status);
