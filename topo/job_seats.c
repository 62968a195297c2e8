#include "topo/job_seats.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/query.h"
#include "runtime/base/settings.h"
#include "runtime/engine/peer.h"
#include "runtime/job/job.h"
#include "topo/self.h"

static const char NOTICE_KEY[] = "nvlink";

static hy_seat seat_on(const hy_peer *peer, hy_whereabouts domain) {
  uint64_t host = peer->node;
  return (hy_seat){
      host, domain.id == 0 || domain.spans_hosts ? domain.id : hy_hash(domain.id, peer->job + host) | 1};
}

/* As srun --gpus-per-task and users' wrapper scripts arrange it. */
static bool sees_one_gpu(void) {
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  return hy_device != NULL && list != NULL && isalnum((unsigned char)*list) && strchr(list, ',') == NULL;
}

static hy_whereabouts locate_domain(void) {
  hy_whereabouts found[HY_RESOURCES] = {0};
  if (hy_settings.assigned_gpu || sees_one_gpu() || hy_gpu_current() >= 0)
    hy_self_locate(1 << HY_RESOURCE_NVLINK, found);
  return found[HY_RESOURCE_NVLINK];
}

hy_seat hy_self_seat(void) { return seat_on(hy_peers.self, locate_domain()); }

/* mpirun's word for it saves loading the machine. */
static hy_whereabouts domain_at_start(void) {
  const char *assigned = getenv("HALYARD_ASSIGNED_NVLINK");
  if (assigned == NULL || hy_gpu_current() >= 0) return locate_domain();
  char *scope = NULL;
  uint64_t id = strtoull(assigned, &scope, 16);
  return (hy_whereabouts){id, strcmp(scope, ":fabric") == 0, true};
}

typedef struct notice {
  uint64_t may_use_gpus, domain, spans_hosts;
} notice;

/* Fewer ranks have no order or level that is better than another. */
static bool job_has_choices(void) { return hy_job.size > 2; }

static bool has_gpus(void) { return hy_device != NULL || hy_settings.assigned_gpu; }

int hy_self_publish(void) {
  bool gpus = has_gpus();
  if (!job_has_choices() || (!gpus && hy_job.rank > 0)) return MPI_SUCCESS;
  hy_whereabouts domain = domain_at_start();
  return hy_job_put(NOTICE_KEY, &(notice){gpus, domain.id, domain.spans_hosts}, sizeof(notice));
}

static int read_notice(int world_rank, notice *out) {
  void *data = NULL;
  size_t bytes = 0;
  int err = hy_job_get(world_rank, NOTICE_KEY, &data, &bytes);
  *out = err == MPI_SUCCESS && bytes == sizeof *out ? *(const notice *)data : (notice){0};
  free(data);
  return err;
}

static notice first;

int hy_job_read_first_notice(void) { return job_has_choices() ? read_notice(0, &first) : MPI_SUCCESS; }
bool hy_job_may_use_gpus(void) { return first.may_use_gpus; }

/* In a session that follows MPI_Finalize, Slurm's PMIx has forgotten what the ranks of this host published.
 */
bool hy_job_has_published_seats(void) {
  notice own;
  return first.may_use_gpus && (!has_gpus() || read_notice(hy_job.rank, &own) == MPI_SUCCESS);
}

/* A rank without a driver has published nothing. */
hy_seat hy_published_seat(int world_rank) {
  notice read;
  read_notice(world_rank, &read);
  return seat_on(&hy_peers.world[world_rank], (hy_whereabouts){read.domain, read.spans_hosts, true});
}
