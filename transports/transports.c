#include "transports/transports.h"

#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/job/job.h"
#include "transports/ip/choice.h"
#include "transports/network.h"
#include "transports/shm/cuda/ipc_path.h"
#include "transports/shm/cuda/warning.h"
#include "transports/shm/direct.h"
#include "transports/shm/host.h"
#include "transports/shm/ring.h"

enum { LONGEST_NAP_US = 20 * 1000 };

static const hy_network *const network = &hy_ucx_network;

static int publish_address(void) {
  int host_count = 0;
  for (int rank = 0; rank < hy_job.size; rank++) host_count = (int)hy_max(host_count, hy_job.hosts[rank] + 1);
  hy_bytes address = {0};
  int err = host_count > 1 ? hy_choice_agree(host_count) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = network->start();
  if (err == MPI_SUCCESS)
    err = network->address(host_count > 1 ? HY_FOR_OTHER_HOSTS : HY_FOR_THIS_HOST, &address);
  if (err == MPI_SUCCESS)
    err = hy_job_put(HY_NETWORK_ADDRESS_KEY, hy_bytes_front(&address), hy_bytes_size(&address));
  hy_bytes_free(&address);
  return err;
}

int hy_transports_start(void) {
  int err = hy_shm_host_offer();
  if (err == MPI_SUCCESS && hy_peers.node_count > 1) err = publish_address();
  if (err == MPI_SUCCESS) err = hy_job_fence(NULL);
  if (err != MPI_SUCCESS) return err;
  for (int rank = 0; rank < hy_job.size; rank++) hy_peers.world[rank].transport = network->transport;
  hy_paths[HY_SLOT_SHM_DIRECT] = &hy_shm_direct_path;
  hy_cuda_ipc_start();
  hy_gpu_warnings_start();
  err = hy_shm_start();
  if (err != MPI_SUCCESS || hy_job.size == 1) return err;
  /* A rank of another node cannot wake the watch thread when it cancels a message, so it always runs. */
  if (hy_peers.node_count > 1) hy_helper_watch(hy_own_bell);
  return hy_helper_start_watch();
}

void hy_transports_flush(void) {
  HY_WAIT_UNTIL(hy_backlog_empty());
  network->flush();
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
  network->leave();
  hy_transports_flush();
  last_moved_ns = hy_clock_ns();
  int err = hy_job_barrier(serve_peers);
  network->finish();
  /* The network reports a peer's exit as an error, so nobody leaves until all have stopped polling. */
  if (err == MPI_SUCCESS && hy_peers.node_count > 1) err = hy_job_barrier(NULL);
  return err;
}

/* The network address follows it. */
typedef struct card_head {
  uint64_t job;
  int32_t world_rank, node;
} card_head;

int hy_transports_card(hy_bytes *card) {
  int err = network->start();
  if (err == MPI_SUCCESS) err = hy_helper_start_watch();
  if (err != MPI_SUCCESS) return err;
  hy_helper_watch(hy_own_bell);
  hy_bytes_append(card, &(card_head){hy_job.id, hy_job.rank, hy_peers.self->node}, sizeof(card_head));
  return network->address(HY_FOR_THIS_HOST | HY_FOR_OTHER_HOSTS, card);
}

int hy_transports_introduce(const void *card, size_t bytes, hy_peer **out) {
  card_head head = {.world_rank = -1};
  if (bytes > sizeof head) memcpy(&head, card, sizeof head);
  hy_peer *peer = hy_peer_find(head.job, head.world_rank);
  if (peer == NULL && (head.world_rank < 0 || head.job == hy_job.id))
    return hy_fail(MPI_ERR_OTHER, "another process has described itself wrongly");
  if (peer == NULL) {
    peer = network->create_foreign_peer((const char *)card + sizeof head, bytes - sizeof head);
    hy_peer_add(peer, head.job, head.world_rank, head.node);
    peer->transport = network->transport;
  }
  peer->disconnected = false;
  *out = peer;
  return MPI_SUCCESS;
}
