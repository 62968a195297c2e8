/* Loads UCX, makes the worker, and ties it to the engine. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "runtime/base/system/thread.h"
#include "runtime/job/job.h"
#include "transports/ucx/ucx.h"

hy_ucx_state hy_ucx;

static int event_fd = -1, watcher_fd = -1;

static int load(void) {
  /* UCX reads these as it loads. It would take over SIGSEGV and SIGHUP, and its cache of memory kinds takes
   * an allocation that it missed for host memory. */
  setenv("UCX_HANDLE_ERRORS", "none", 0);
  setenv("UCX_DEBUG_SIGNO", "0", 0);
  setenv("UCX_MEMTYPE_CACHE", "n", 0);
  /* It would patch mmap and its kin for a cache of registrations, which takes UCX 1.22 0.4 s and serves only
   * RDMA. */
  if (access("/dev/infiniband", F_OK) != 0) setenv("UCX_MEM_EVENTS", "n", 0);
#define SYMBOL(name) {#name, &hy_ucx.name, false},
  static const hy_symbol symbols[] = {HY_UCX_CALLS(SYMBOL)};
  return hy_library_load("libucp.so.0", symbols, HY_LENGTH(symbols));
}

int hy_ucx_error(ucs_status_t status) {
  if (status == UCS_OK) return MPI_SUCCESS;
  hy_job_suspect_loss();
  return hy_fail(MPI_ERR_OTHER, "UCX failed: %s", hy_ucx.ucs_status_string(status));
}

static void on_done(void *request, ucs_status_t status, void *user_data) {
  hy_completion *done = user_data;
  hy_ucx.ucp_request_free(request);
  done->run(done, hy_ucx_error(status));
}

ucp_request_param_t hy_ucx_parameters(hy_memory memory, hy_completion *done) {
  static const ucs_memory_type_t types[] = {[HY_MEMORY_HOST] = UCS_MEMORY_TYPE_HOST,
                                            [HY_MEMORY_STAGING] = UCS_MEMORY_TYPE_HOST,
                                            [HY_MEMORY_DEVICE] = UCS_MEMORY_TYPE_CUDA,
                                            [HY_MEMORY_MANAGED] = UCS_MEMORY_TYPE_CUDA_MANAGED};
  return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                               UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                               .cb.send = on_done,
                               .user_data = done,
                               .memory_type = types[memory.kind]};
}

int hy_ucx_started(ucs_status_ptr_t request) {
  return UCS_PTR_IS_PTR(request) ? HY_PENDING : hy_ucx_error(UCS_PTR_STATUS(request));
}

void hy_ucx_flush(void) {
  hy_blocker blocker;
  ucp_request_param_t parameters = hy_ucx_parameters((hy_memory){0}, hy_blocker_init(&blocker));
  /* A failure means that a peer is gone, which the launcher reports. */
  hy_block(&blocker, hy_ucx_started(hy_ucx.ucp_worker_flush_nbx(hy_ucx.worker, &parameters)));
}

bool hy_ucx_poll(void) {
  hy_ucx.polling = true;
  bool moved = hy_ucx.ucp_worker_progress(hy_ucx.worker) != 0;
  hy_ucx.polling = false;
  if (!moved) hy_ucx_messages_idle();
  return hy_ucx_messages_release() || moved;
}

/* A futex and a descriptor cannot be awaited together, so this thread turns one into the other. */
static void *watch_events(void *unused) {
  for (struct epoll_event event;
       !hy_threads_ending() && (epoll_wait(watcher_fd, &event, 1, -1) >= 0 || errno == EINTR);)
    hy_bell_wake(hy_own_bell);
  return unused;
}

static void wake_watcher(void) {
  epoll_ctl(watcher_fd, EPOLL_CTL_MOD, event_fd, &(struct epoll_event){.events = EPOLLIN});
  hy_ucx.ucp_worker_signal(hy_ucx.worker);
}

static bool arm_worker(void) {
  static bool tried, watching;
  struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
  if (!tried) {
    tried = true;
    watcher_fd = epoll_create1(EPOLL_CLOEXEC);
    watching = hy_ucx.ucp_worker_get_efd(hy_ucx.worker, &event_fd) == UCS_OK &&
               epoll_ctl(watcher_fd, EPOLL_CTL_ADD, event_fd, &event) == 0 &&
               hy_thread_start_lasting("halyard-ucx", watch_events, wake_watcher) == MPI_SUCCESS;
  }
  return watching && hy_ucx.ucp_worker_arm(hy_ucx.worker) == UCS_OK &&
         epoll_ctl(watcher_fd, EPOLL_CTL_MOD, event_fd, &event) == 0;
}

/* UCX names its transports only in a listing, with lines such as "tcp/eth0" and "rc_verbs/mlx5_0:1". */
static bool has_only_tcp(void) {
  char *text = NULL;
  size_t bytes = 0;
  FILE *listing = open_memstream(&text, &bytes);
  if (listing == NULL) return false;
  hy_ucx.ucp_context_print_info(hy_ucx.context, listing);
  bool only = fclose(listing) == 0 && strstr(text, " tcp/") != NULL && strstr(text, "_verbs/") == NULL &&
              strstr(text, "_mlx5/") == NULL && strstr(text, " srd/") == NULL;
  free(text);
  return only;
}

/* UCX closes its CUDA mappings in a destructor, after the driver has shut down, and prints an error for each.
 */
static void silence_destructors(void) { hy_ucx.ucs_global_opts_set_value("LOG_LEVEL", "fatal"); }

static ucs_status_t create_worker(void) {
  ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                         .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP};
  ucp_config_t *config = NULL;
  ucs_status_t status = hy_ucx.ucp_config_read(NULL, NULL, &config);
  if (status != UCS_OK) return status;
  status = hy_ucx_choose_devices(config);
  if (status == UCS_OK)
    status = hy_ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &wanted, config, &hy_ucx.context);
  hy_ucx.ucp_config_release(config);
  if (status != UCS_OK) return status;

  ucp_context_attr_t granted = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  status = hy_ucx.ucp_context_query(hy_ucx.context, &granted);
  if (status != UCS_OK) return status;
  hy_ucx.reaches_devices = (granted.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
  if (hy_ucx.reaches_devices) atexit(silence_destructors);

  /* UCX sends 8 KiB at a time, though it receives 64. Matching them makes long messages 2.5 times as fast. It
   * would warn of the variable if TCP were not in use. */
  hy_ucx.over_tcp = has_only_tcp();
  if (hy_ucx.over_tcp && getenv("UCX_TCP_RX_SEG_SIZE") == NULL) setenv("UCX_TCP_TX_SEG_SIZE", "64K", 0);

  ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                              .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  return hy_ucx.ucp_worker_create(hy_ucx.context, &mode, &hy_ucx.worker);
}

/* UCX fails an assertion if descriptors run out while it starts. */
static int check_descriptors(void) {
  int fds[16];
  size_t count = 0;
  while (count < HY_LENGTH(fds) && (fds[count] = epoll_create1(EPOLL_CLOEXEC)) >= 0) count++;
  int err =
      count == HY_LENGTH(fds) ? MPI_SUCCESS : hy_fail(MPI_ERR_OTHER, "UCX cannot start: %m (ulimit -n)");
  while (count > 0) close(fds[--count]);
  return err;
}

int hy_ucx_start(void) {
  static hy_poller poller = {.poll = hy_ucx_poll, .arm = arm_worker};
  if (hy_ucx.worker != NULL) return MPI_SUCCESS;
  int err = check_descriptors();
  if (err == MPI_SUCCESS) err = load();
  if (err != MPI_SUCCESS) return err;
  ucs_status_t status = create_worker();
  if (status != UCS_OK)
    return hy_fail(MPI_ERR_OTHER, "UCX cannot start: %s (check UCX_TLS and UCX_NET_DEVICES)",
                   hy_ucx.ucs_status_string(status));
  err = hy_ucx_messages_start();
  if (err == MPI_SUCCESS) hy_poller_add(&poller);
  return err;
}
