#include "transports/transports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/job/job.h"
#include "runtime/p2p/messaging.h"
#include "transports/ip/choice.h"
#include "transports/network.h"
#include "transports/shm/cuda/ipc_path.h"
#include "transports/shm/cuda/warning.h"
#include "transports/shm/direct.h"
#include "transports/shm/host.h"
#include "transports/shm/ring.h"

enum { LONGEST_NAP_US = 20 * 1000 };

static const hy_network *const network = &hy_ucx_network;

static int count_hosts(void) {
  int count = 0;
  for (int rank = 0; rank < hy_job.size; rank++) count = (int)hy_max(count, hy_job.hosts[rank] + 1);
  return count;
}

static int readers_in_job;
int hy_network_readers_in_job(void) { return readers_in_job; }

static int publish_address(void) {
  int host_count = count_hosts();
  readers_in_job = host_count > 1 ? HY_FOR_OTHER_HOSTS : HY_FOR_THIS_HOST;
  hy_bytes address = {0};
  int err = host_count > 1 ? hy_choice_agree(host_count) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = network->start();
  if (err == MPI_SUCCESS) err = network->address(readers_in_job, &address);
  if (err == MPI_SUCCESS)
    err = hy_job_put(HY_NETWORK_ADDRESS_KEY, hy_bytes_front(&address), hy_bytes_size(&address));
  hy_bytes_free(&address);
  return err;
}

/* What all ranks must have alike. Rank 0 publishes it. */
typedef struct job_terms {
  int workers;
  hy_common_settings settings;
} job_terms;
static const char TERMS_KEY[] = "terms";

static int publish_terms(bool for_threads) {
  bool wanted = for_threads && !(hy_peers.node_count > 1 && network->allows_one_worker());
  int workers = hy_settings.workers > 0 ? (int)hy_min(hy_settings.workers, HY_MAX_WORKERS)
                : wanted                ? HY_MAX_WORKERS
                                        : 1;
  return hy_job_put_for_start(TERMS_KEY, &(job_terms){workers, hy_settings_get_common()}, sizeof(job_terms));
}

static int accept_terms(void) {
  void *value = NULL;
  size_t bytes = 0;
  int err = hy_job_get(0, TERMS_KEY, &value, &bytes);
  if (err != MPI_SUCCESS) return err;
  const job_terms *terms = value;
  err = bytes == sizeof *terms ? hy_settings_compare(&terms->settings)
                               : hy_fail(MPI_ERR_OTHER, "rank 0 runs a different version of Halyard");
  if (err == MPI_SUCCESS) hy_tuning.workers = terms->workers;
  free(value);
  return err;
}

int hy_transports_start(bool for_threads) {
  int err = hy_shm_host_offer();
  if (err == MPI_SUCCESS && hy_peers.node_count > 1) err = publish_address();
  if (err == MPI_SUCCESS && hy_job.rank == 0) err = publish_terms(for_threads);
  if (err == MPI_SUCCESS) err = hy_job_fence(NULL);
  if (err == MPI_SUCCESS) err = accept_terms();
  if (err != MPI_SUCCESS) return err;
  for (int rank = 0; rank < hy_job.size; rank++) hy_peers.world[rank].transport = network->transport;
  hy_paths[HY_SLOT_SHM_DIRECT] = &hy_shm_direct_path;
  hy_cuda_ipc_start();
  hy_gpu_warnings_start();
  err = hy_shm_start();
  if (err == MPI_SUCCESS) err = hy_messaging_start(hy_main_worker());
  if (err != MPI_SUCCESS || hy_job.size == 1) return err;
  /* A rank of another node cannot ask for the watch when it cancels a message, so it is always on. */
  if (hy_peers.node_count > 1) hy_progress_thread_watch(hy_own_doorbell);
  return hy_progress_thread_start();
}

void hy_transports_flush(void) {
  HY_WAIT_UNTIL(hy_backlogs_are_empty());
  network->flush();
}

static int64_t last_moved_ns;

/* Polls while the launcher's barrier is pending. Its end rings no doorbell, so this sleeps for an eighth of
 * the time that it has been idle. */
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
  hy_progress_thread_pause();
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
  if (err == MPI_SUCCESS) err = hy_progress_thread_start();
  if (err != MPI_SUCCESS) return err;
  hy_progress_thread_watch(hy_own_doorbell);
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
  if (head.job != hy_job.id) hy_peer_foreign(peer)->disconnected = false;
  *out = peer;
  return MPI_SUCCESS;
}
