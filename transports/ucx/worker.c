/* Makes the worker, ties it to the engine, and presents it as a transport and a network. */
#include "transports/ucx/worker.h"

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/base/trace.h"
#include "runtime/engine/events.h"
#include "transports/network.h"
#include "transports/ucx/device.h"
#include "transports/ucx/pinning.h"

static bool poll_worker(hy_poller *poller) {
  hy_ucx_worker *worker = HY_CONTAINER(poller, hy_ucx_worker, poller);
  worker->polling = true;
  bool entered = hy_ucx_enter_latest_device();
  bool moved = hy_ucx.ucp_worker_progress(worker->handle) != 0;
  hy_ucx_leave_device(entered);
  worker->polling = false;
  if (HY_UNLIKELY(!hy_list_empty(&worker->reordering))) moved |= hy_ucx_deliver_early(worker);
  if (moved) return true;
  hy_ucx_monitor_step(&worker->monitor);
  return HY_UNLIKELY(!hy_list_empty(&worker->failed)) && hy_ucx_foreign_judge(worker);
}

static bool arm_worker(hy_poller *poller) {
  hy_ucx_worker *worker = HY_CONTAINER(poller, hy_ucx_worker, poller);
  if (worker->event_fd < 0 && hy_ucx.ucp_worker_get_efd(worker->handle, &worker->event_fd) != UCS_OK)
    return false;
  return hy_ucx.ucp_worker_arm(worker->handle) == UCS_OK && hy_events_watch(worker->event_fd);
}

static int start_worker(hy_worker *owner) {
  ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                              .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h handle = NULL;
  hy_reserve_standard_streams();
  ucs_status_t status = hy_ucx.ucp_worker_create(hy_ucx.context, &mode, &handle);
  if (status != UCS_OK)
    return hy_fail(MPI_ERR_OTHER,
                   "UCX cannot make a worker: %s (check UCX_TLS, UCX_NET_DEVICES and ulimit -l)",
                   hy_ucx.ucs_status_string(status));
  hy_ucx_worker *worker = owner->parts[HY_PART_NETWORK] = hy_allocate_lines_or_abort(sizeof *worker);
  worker->handle = handle;
  worker->event_fd = -1;
  worker->contact = hy_ucx_main_worker()->contact;
  hy_link *lists[] = {&worker->unflushed, &worker->reordering, &worker->monitor.routes, &worker->foreign,
                      &worker->failed};
  for (size_t i = 0; i < HY_LENGTH(lists); i++) hy_list_init(lists[i]);
  hy_ucx_packets_start(worker);
  hy_ucx_blocks_start(worker);
  worker->poller = (hy_poller){.poll = poll_worker, .arm = arm_worker};
  hy_worker_add_poller(owner, &worker->poller);
  return hy_ucx_receive_start(worker);
}

hy_ucx_worker *hy_ucx_worker_of(hy_worker *owner) {
  if (HY_LIKELY(owner->parts[HY_PART_NETWORK] != NULL)) return owner->parts[HY_PART_NETWORK];
  hy_lock_process();
  int err = start_worker(owner);
  if (err == MPI_SUCCESS) return owner->parts[HY_PART_NETWORK];
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  hy_fatal("%s. With HALYARD_WORKERS=1, a rank needs only one.", cause);
}

hy_transport hy_ucx_transport = {.open = hy_ucx_open_connection,
                                 .reserve = hy_ucx_reserve,
                                 .commit = hy_ucx_commit,
                                 .is_holding = hy_ucx_is_holding,
                                 .max_packet_bytes = HY_PACKET_BYTES,
                                 .eager_bytes = 4096,
                                 .instant_bytes = -1,
                                 .eager_path = HY_PATH_UCX_EAGER,
                                 .blocks = &hy_ucx_block_calls,
                                 .rma = &hy_ucx_rma};

static int start(void) {
  if (hy_ucx_main_worker() != NULL) return MPI_SUCCESS;
  int err = hy_ucx_open();
  if (err != MPI_SUCCESS) return err;
  hy_ucx_block_calls.reaches_devices = hy_ucx.reaches_devices;
  hy_ucx_block_calls.has_gpudirect = hy_ucx.reaches_devices && hy_ucx.has_rdma;
  if (hy_ucx.over_tcp) {
    hy_ucx_transport.max_packet_bytes = HY_UCX_LONG_PACKET_BYTES;
    hy_ucx_transport.push_bytes = HY_HELD_BLOCK_BYTES - 1;
  }
  hy_packet_handlers[HY_PACKET_ADDRESS] = hy_ucx_on_address;
  return start_worker(hy_main_worker());
}

static int address(int readers, hy_bytes *out) {
  return hy_ucx_address_pack(hy_ucx_main_worker(), readers, out);
}

static hy_peer *create_foreign_peer(const void *packed, size_t bytes) {
  return hy_ucx_foreign_create(hy_ucx_main_worker(), packed, bytes);
}

static void flush(void) {
  for (hy_worker *owner = hy_workers; owner < hy_workers + HY_MAX_WORKERS; owner++)
    if (owner->parts[HY_PART_NETWORK] != NULL) hy_ucx_flush(owner->parts[HY_PART_NETWORK]);
}

static void leave(void) {
  if (hy_ucx_main_worker() != NULL) hy_ucx_foreign_leave(hy_ucx_main_worker());
}

static void finish(void) {
  if (hy_ucx_main_worker() != NULL) hy_ucx_monitor_stop(&hy_ucx_main_worker()->monitor);
  for (hy_worker *owner = hy_workers; owner < hy_workers + HY_MAX_WORKERS; owner++)
    if (owner->parts[HY_PART_NETWORK] != NULL) hy_ucx_abandon_flushes(owner->parts[HY_PART_NETWORK]);
  hy_events_stop();
}

const hy_network hy_ucx_network = {
    &hy_ucx_transport, start, hy_ucx_pinning_is_limited, address, create_foreign_peer, flush, leave, finish};
