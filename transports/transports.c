#include "transports/transports.h"

#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/job/job.h"
#include "transports/ip/choice.h"
#include "transports/shm/cuda/ipc_path.h"
#include "transports/shm/cuda/warning.h"
#include "transports/shm/direct.h"
#include "transports/shm/host.h"
#include "transports/shm/ring.h"
#include "transports/ucx/address.h"

enum { LONGEST_NAP_US = 20 * 1000 };

static int publish_address(void) {
  int host_count = 0;
  for (int rank = 0; rank < hy_job.size; rank++) host_count = (int)hy_max(host_count, hy_job.hosts[rank] + 1);
  hy_bytes address = {0};
  int err = host_count > 1 ? hy_choice_agree(host_count) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = hy_ucx_start();
  if (err == MPI_SUCCESS)
    err = hy_ucx_address_pack(host_count > 1 ? HY_UCX_OTHER_HOSTS : HY_UCX_THIS_HOST, &address);
  if (err == MPI_SUCCESS)
    err = hy_job_put(HY_UCX_ADDRESS_KEY, hy_bytes_front(&address), hy_bytes_size(&address));
  hy_bytes_free(&address);
  return err;
}

int hy_transports_start(void) {
  int err = hy_shm_host_offer();
  if (err == MPI_SUCCESS && hy_peers.node_count > 1) err = publish_address();
  if (err == MPI_SUCCESS) err = hy_job_fence(NULL);
  if (err != MPI_SUCCESS) return err;
  for (int rank = 0; rank < hy_job.size; rank++) hy_peers.world[rank].transport = &hy_ucx_transport;
  hy_paths[HY_SLOT_SHM_DIRECT] = &hy_shm_direct_path;
  hy_cuda_ipc_start();
  hy_gpu_warnings_start();
  err = hy_shm_start();
  if (err != MPI_SUCCESS || hy_job.size == 1) return err;
  /* A rank of another node cannot ask for the watch when it cancels a message. */
  if (hy_peers.node_count > 1) hy_helper_watch(hy_own_bell);
  return hy_helper_start_watch();
}

void hy_transports_flush(void) {
  HY_WAIT_UNTIL(hy_backlog_empty());
  if (hy_ucx.worker != NULL) hy_ucx_flush();
}

static int64_t last_moved_ns;

/* The launcher's answer rings no bell, so naps are a small share of the time waited so far. */
static void serve_peers(void) {
  if (hy_progress()) {
    last_moved_ns = hy_clock_ns();
    return;
  }
  int64_t idle_ns = hy_clock_ns() - last_moved_ns;
  hy_stall_note(&(hy_stall){.kind = HY_STALL_FINALIZE}, idle_ns);
  usleep(hy_min(idle_ns / 8000, LONGEST_NAP_US));
}

int hy_transports_quiesce(void) {
  hy_helper_pause();
  hy_ucx_leave_foreign();
  hy_transports_flush();
  last_moved_ns = hy_clock_ns();
  int err = hy_job_fence(serve_peers);
  hy_ucx_stop_monitor();
  /* UCX reports a peer's exit as an error, so nobody leaves until all have stopped polling. */
  if (err == MPI_SUCCESS && hy_peers.node_count > 1) err = hy_job_fence(NULL);
  return err;
}
