/* Makes the worker, ties it to the engine, and presents it as a transport and a network. */
#include "transports/ucx/worker.h"

#include <errno.h>
#include <sys/epoll.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/base/system/thread.h"
#include "runtime/base/trace.h"
#include "transports/network.h"

static hy_ucx_worker only_worker;

hy_ucx_worker *hy_ucx_worker_of(const hy_peer *peer) {
  (void)peer;
  return &only_worker;
}

static bool poll_worker(hy_ucx_worker *worker) {
  worker->polling = true;
  bool moved = hy_ucx.ucp_worker_progress(worker->handle) != 0;
  worker->polling = false;
  if (HY_UNLIKELY(!hy_list_empty(&worker->reordering))) moved |= hy_ucx_deliver_early(worker);
  if (moved) return true;
  hy_ucx_monitor_step(&worker->monitor);
  return HY_UNLIKELY(!hy_list_empty(&worker->failed)) && hy_ucx_foreign_judge(worker);
}

/* A futex and a descriptor cannot be awaited together, so a thread waits for the descriptors of sleeping
 * workers, and rings the bell. */
static int event_set = -1;

static void *forward_events(void *unused) {
  for (struct epoll_event event;
       !hy_threads_ending() && (epoll_wait(event_set, &event, 1, -1) >= 0 || errno == EINTR);)
    hy_bell_wake(hy_own_bell);
  return unused;
}

static void wake_forwarder(void) {
  epoll_ctl(event_set, EPOLL_CTL_MOD, only_worker.event_fd, &(struct epoll_event){.events = EPOLLIN});
  hy_ucx.ucp_worker_signal(only_worker.handle);
}

static bool arm_worker(hy_ucx_worker *worker) {
  struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
  if (worker->event_fd < 0) {
    if (hy_ucx.ucp_worker_get_efd(worker->handle, &worker->event_fd) != UCS_OK) return false;
    hy_reserve_standard_streams();
    event_set = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(event_set, EPOLL_CTL_ADD, worker->event_fd, &event) == 0 &&
        hy_thread_start_lasting("halyard-ucx", forward_events, wake_forwarder) != MPI_SUCCESS)
      epoll_ctl(event_set, EPOLL_CTL_DEL, worker->event_fd, NULL);
  }
  return hy_ucx.ucp_worker_arm(worker->handle) == UCS_OK &&
         epoll_ctl(event_set, EPOLL_CTL_MOD, worker->event_fd, &event) == 0;
}

static bool poll_only_worker(void) { return poll_worker(&only_worker); }
static bool arm_only_worker(void) { return arm_worker(&only_worker); }

/* Fills a zeroed worker. */
static int start_worker(hy_ucx_worker *worker) {
  ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                              .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucs_status_t status = hy_ucx.ucp_worker_create(hy_ucx.context, &mode, &worker->handle);
  if (status != UCS_OK)
    return hy_fail(MPI_ERR_OTHER,
                   "UCX cannot make a worker: %s (check UCX_TLS, UCX_NET_DEVICES and ulimit -l)",
                   hy_ucx.ucs_status_string(status));
  worker->event_fd = -1;
  hy_link *lists[] = {&worker->unflushed, &worker->reordering, &worker->monitor.routes, &worker->foreign,
                      &worker->failed};
  for (size_t i = 0; i < HY_LENGTH(lists); i++) hy_list_init(lists[i]);
  hy_ucx_packets_start(worker);
  hy_ucx_blocks_start(worker);
  worker->poller = (hy_poller){.poll = poll_only_worker, .arm = arm_only_worker};
  hy_poller_add(&worker->poller);
  return hy_ucx_receive_start(worker);
}

hy_transport hy_ucx_transport = {.reserve = hy_ucx_reserve,
                                 .commit = hy_ucx_commit,
                                 .is_holding = hy_ucx_is_holding,
                                 .max_packet_bytes = HY_PACKET_BYTES,
                                 .eager_bytes = 4096,
                                 .instant_bytes = -1,
                                 .eager_path = HY_PATH_UCX_EAGER,
                                 .blocks = &hy_ucx_block_calls,
                                 .rma = &hy_ucx_rma};

static int start(void) {
  if (only_worker.handle != NULL) return MPI_SUCCESS;
  int err = hy_ucx_open();
  if (err != MPI_SUCCESS) return err;
  hy_ucx_block_calls.reaches_devices = hy_ucx.reaches_devices;
  if (hy_ucx.over_tcp) {
    hy_ucx_transport.max_packet_bytes = HY_UCX_LONG_PACKET_BYTES;
    hy_ucx_transport.push_bytes = HY_HELD_BLOCK_BYTES - 1;
  }
  return start_worker(&only_worker);
}

static int address(int readers, hy_bytes *out) { return hy_ucx_address_pack(&only_worker, readers, out); }

static hy_peer *create_foreign_peer(const void *packed, size_t bytes) {
  return hy_ucx_foreign_create(&only_worker, packed, bytes);
}

static void flush(void) {
  if (only_worker.handle != NULL) hy_ucx_flush(&only_worker);
}

static void leave(void) {
  if (only_worker.handle != NULL) hy_ucx_foreign_leave(&only_worker);
}

static void finish(void) {
  if (only_worker.handle == NULL) return;
  hy_ucx_monitor_stop(&only_worker.monitor);
  hy_ucx_abandon_flushes(&only_worker);
}

const hy_network hy_ucx_network = {
    &hy_ucx_transport, start, address, create_foreign_peer, flush, leave, finish};
