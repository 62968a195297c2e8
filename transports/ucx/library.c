/* Loads UCX, configures it and makes its context. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "runtime/job/job.h"
#include "transports/ucx/layouts.h"
#include "transports/ucx/pinning.h"

hy_ucx_library hy_ucx;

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

/* UCX finds out by itself what kind of device memory an address is. Up to 1.15 it would trust a hint, and the
 * right one depends on the allocator. */
ucp_request_param_t hy_ucx_parameters(hy_memory memory, hy_completion *done) {
  return (ucp_request_param_t){
      .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                      (hy_memory_on_device(memory) ? 0 : UCP_OP_ATTR_FIELD_MEMORY_TYPE),
      .cb.send = on_done,
      .user_data = done,
      .memory_type = UCS_MEMORY_TYPE_HOST};
}

int hy_ucx_started(ucs_status_ptr_t request) {
  return UCS_PTR_IS_PTR(request) ? HY_PENDING : hy_ucx_error(UCS_PTR_STATUS(request));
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

static int load(void) {
  /* UCX reads these as it loads. It would take over SIGSEGV and SIGHUP, and its cache of memory kinds takes
   * an allocation that it missed for host memory. */
  setenv("UCX_HANDLE_ERRORS", "none", 0);
  setenv("UCX_DEBUG_SIGNO", "0", 0);
  setenv("UCX_MEMTYPE_CACHE", "n", 0);
  /* It would patch mmap and related calls for a cache of registrations, which takes UCX 1.22 0.4 s and serves
   * only RDMA. */
  if (access("/dev/infiniband", F_OK) != 0) setenv("UCX_MEM_EVENTS", "n", 0);
#define SYMBOL(name) {#name, &hy_ucx.name, false},
  static const hy_symbol symbols[] = {HY_UCX_CALLS(SYMBOL)};
  return hy_library_load("libucp.so.0", symbols, HY_LENGTH(symbols));
}

/* From the job's size UCX decides between a queue pair for each peer (RC) and transports that scale (DC, UD).
 * The devices go into the configuration and not the environment, which jobs on other hosts could inherit.
 */
static ucs_status_t create_context(const char *devices) {
  ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                       UCP_PARAM_FIELD_ESTIMATED_NUM_PPN | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                         .mt_workers_shared = 1,
                         .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 |
                                     UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
                         .estimated_num_eps = hy_job.size,
                         .estimated_num_ppn = hy_peers.local_count};
  ucp_config_t *config = NULL;
  ucs_status_t status = hy_ucx.ucp_config_read(NULL, NULL, &config);
  if (status != UCS_OK) return status;
  if (devices[0] != '\0') status = hy_ucx.ucp_config_modify(config, "NET_DEVICES", devices);
  /* The list may name RDMA devices that this UCX cannot drive. */
  if (devices[0] != '\0' && status == UCS_OK)
    status = hy_ucx.ucp_config_modify(config, "WARN_INVALID_CONFIG", "n");
  if (status == UCS_OK)
    status = hy_ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &wanted, config, &hy_ucx.context);
  hy_ucx.ucp_config_release(config);
  return status;
}

/* UCX names its transports only in a listing, with lines such as "tcp/eth0" and "rc_verbs/mlx5_0:1". */
static int find_transports(void) {
  char *text = NULL;
  size_t bytes = 0;
  FILE *listing = open_memstream(&text, &bytes);
  if (listing != NULL) hy_ucx.ucp_context_print_info(hy_ucx.context, listing);
  bool listed = listing != NULL && fclose(listing) == 0 && text != NULL;
  hy_ucx.has_mlx5 = listed && strstr(text, "_mlx5/") != NULL;
  hy_ucx.has_rdma =
      hy_ucx.has_mlx5 || (listed && (strstr(text, "_verbs/") != NULL || strstr(text, " srd/") != NULL));
  hy_ucx.over_tcp = listed && !hy_ucx.has_rdma && strstr(text, " tcp/") != NULL;
  /* UD, which also sets RC connections up, is acknowledged by the peer's threads. After 30 s it would take a
   * stopped peer for unreachable, so the probes of liveness.h judge instead wherever they can. */
  if (listed && hy_ucx.probes_cover_rdma && strstr(text, " ud_") != NULL)
    setenv("UCX_UD_TIMEOUT", "1000000s", 0);
  free(text);
  /* UCX sends 8 KiB at a time, though it receives 64. Matching them makes long messages 2.5 times as fast. It
   * would warn of the variable if TCP were not in use. */
  if (hy_ucx.over_tcp && getenv("UCX_TCP_RX_SEG_SIZE") == NULL) setenv("UCX_TCP_TX_SEG_SIZE", "64K", 0);
  return listed ? MPI_SUCCESS : hy_fail_memory("the list of UCX's transports");
}

/* UCX closes its CUDA mappings in a destructor, after the driver has shut down, and prints an error for each.
 */
static void silence_destructors(void) { hy_ucx.ucs_global_opts_set_value("LOG_LEVEL", "fatal"); }

static int find_memory_kinds(void) {
  ucp_context_attr_t granted = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
  int err = hy_ucx_error(hy_ucx.ucp_context_query(hy_ucx.context, &granted));
  hy_ucx.reaches_devices = (granted.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
  if (hy_ucx.reaches_devices) atexit(silence_destructors);
  return err;
}

int hy_ucx_open(void) {
  if (hy_ucx.context != NULL) return hy_ucx_pinning_check();
  int err = check_descriptors();
  if (err == MPI_SUCCESS) err = load();
  if (err != MPI_SUCCESS) return err;
  hy_bytes devices = {0};
  hy_ucx_choose_devices(&devices);
  hy_ucx_pinning_prepare();
  ucs_status_t status = create_context(hy_bytes_front(&devices));
  hy_bytes_free(&devices);
  if (status != UCS_OK)
    return hy_fail(MPI_ERR_OTHER, "UCX cannot start: %s (check UCX_TLS, UCX_NET_DEVICES and ulimit -l)",
                   hy_ucx.ucs_status_string(status));
  err = find_transports();
  if (err == MPI_SUCCESS) err = find_memory_kinds();
  if (err == MPI_SUCCESS) err = hy_ucx_layouts_start();
  return err == MPI_SUCCESS ? hy_ucx_pinning_check() : err;
}
