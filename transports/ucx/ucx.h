/* transports/ucx/ucx.h: the UCX library, our one worker, and the transport built on its active messages.
 * Ownership: the worker lasts as long as the process, and so do its endpoints, unless their peer ends first.
 * Threads:   the caller holds the engine lock. */
#pragma once
#include <ucp/api/ucp.h>
#include <ucs/config/global_opts.h>

#include "runtime/engine/peer.h"

#define HY_UCX_ADDRESS_KEY "ucx"

// clang-format off
#define HY_UCX_CALLS(X) \
  X(ucp_get_version) X(ucp_config_read) X(ucp_config_modify) X(ucp_config_release) \
  X(ucp_worker_release_address) X(ucs_status_string) X(ucp_init_version) X(ucp_context_query) \
  X(ucp_context_print_info) X(ucs_global_opts_set_value) \
  X(ucp_worker_create) X(ucp_worker_query) X(ucp_worker_set_am_recv_handler) X(ucp_worker_progress) \
  X(ucp_worker_get_efd) X(ucp_worker_arm) X(ucp_worker_flush_nbx) X(ucp_ep_create) X(ucp_request_free) \
  X(ucp_am_send_nbx) X(ucp_am_recv_data_nbx) X(ucp_am_data_release) X(ucp_dt_create_generic) \
  X(ucp_mem_map) X(ucp_mem_unmap) X(ucp_rkey_pack) X(ucp_rkey_buffer_release) X(ucp_ep_rkey_unpack) \
  X(ucp_rkey_destroy) X(ucp_put_nbx) X(ucp_get_nbx) X(ucp_ep_flush_nbx) X(ucp_ep_close_nbx) \
  X(ucp_worker_signal)
// clang-format on

#define HY_UCX_FIELD(name) __typeof__(name) *name;
typedef struct hy_ucx_state {
  HY_UCX_CALLS(HY_UCX_FIELD)
  ucp_context_h context;
  ucp_worker_h worker;  /* NULL until started */
  bool reaches_devices; /* this UCX moves CUDA memory itself */
  bool over_tcp;        /* it has TCP, and no RDMA device */
  bool polling;         /* so our code runs in UCX's callbacks */
} hy_ucx_state;
extern hy_ucx_state hy_ucx;
extern hy_transport hy_ucx_transport;
extern const struct hy_rma_calls hy_ucx_rma;

/* It is local, and may be repeated. */
int hy_ucx_start(void);

/* Connects on first use, or ends the job. That must not be in a callback: over TCP, a new endpoint takes the
 * peer's socket away from the code that is reading it. */
ucp_ep_h hy_ucx_endpoint(hy_peer *peer);

/* Parameters for an operation on `memory`, whose end is reported to `done`; see hy_ucx_started. */
ucp_request_param_t hy_ucx_parameters(hy_memory memory, hy_completion *done);
/* Turns what such an operation returned into HY_PENDING or its outcome. */
int hy_ucx_started(ucs_status_ptr_t request);
int hy_ucx_error(ucs_status_t status);

/* Waits until everything sent so far has left this process. */
void hy_ucx_flush(void);

/* Tells the peers of other jobs that this process is about to exit. */
void hy_ucx_leave_foreign(void);

/* Stops looking after the network, once peers may exit. */
void hy_ucx_stop_monitor(void);

/* Between the files of this folder. */
ucs_status_t hy_ucx_choose_devices(ucp_config_t *config);
bool hy_ucx_poll(void);
int hy_ucx_messages_start(void);
bool hy_ucx_messages_release(void);
void hy_ucx_messages_idle(void);
/* Gives the address from the peer's card, which the caller frees, and adds what its endpoint needs. */
int hy_ucx_describe_foreign(hy_peer *peer, ucp_ep_params_t *parameters, void **address, size_t *bytes);
bool hy_ucx_is_gone(const hy_peer *peer);
/* Frees the endpoint of a peer that is gone. */
void hy_ucx_close(hy_peer *peer);
