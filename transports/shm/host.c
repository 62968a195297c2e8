#include "transports/shm/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "runtime/base/error.h"
#include "runtime/base/system/futex.h"
#include "runtime/job/job.h"
#include "transports/shm/handover.h"
#include "transports/shm/segment.h"

enum { CPU_WORDS = 8192 / 64, SECOND_NS = 1000 * 1000 * 1000 };

typedef struct header {
  uint64_t next_key, spares[HY_SHM_SPARES];
  uint32_t joined;
  uint64_t cpus[CPU_WORDS]; /* the union of the ranks' affinity masks */
  bool noticed;
  HY_CACHE_ALIGNED int32_t sleepers;
  hy_shm_record records[]; /* in rank order */
} header;

hy_shm_host_file hy_shm_host = {.fd = -1};

static struct {
  int leader; /* the world rank that makes the file */
  int count, position;
} host;
static hy_handover handover;
static uint64_t probe_value;

static size_t header_bytes(void) {
  return hy_round_up((int64_t)(sizeof(header) + host.count * sizeof(hy_shm_record)), getpagesize());
}

int hy_shm_host_extend(uint64_t end) {
  /* Past this limit the kernel sends SIGXFSZ. */
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur)
    return hy_fail(MPI_ERR_NO_MEM, "shared memory would pass the limit on file size (ulimit -f)");
  /* Unlike ftruncate, this never shrinks the file, so ranks may race. */
  int failure = 0;
  do failure = posix_fallocate(hy_shm_host.fd, (off_t)end - 1, 1);
  while (failure == EINTR);
  return failure == 0 ? MPI_SUCCESS
                      : hy_fail(MPI_ERR_NO_MEM, "cannot grow shared memory: %s", strerror(failure));
}

int hy_shm_host_offer(void) {
  for (int rank = hy_job.size - 1; rank >= 0; rank--) {
    if (hy_job.hosts[rank] != hy_job.hosts[hy_job.rank]) continue;
    host.leader = rank;
    host.count++;
    host.position += rank < hy_job.rank;
  }
  if (host.count > HY_HOST_RANKS)
    return hy_fail(MPI_ERR_OTHER, "%d ranks are on one host; the limit is %d", host.count, HY_HOST_RANKS);
  /* Under Yama, this lets the launcher's other children read our memory. Each such call replaces the last, so
   * it comes before UCX grants its own, wider permission. */
  if (hy_peers.local_count > 1) prctl(PR_SET_PTRACER, getppid(), 0, 0, 0);
  if (hy_job.rank != host.leader) return MPI_SUCCESS;

  hy_shm_host.fd = memfd_create("halyard", MFD_CLOEXEC);
  if (hy_shm_host.fd < 0) return hy_fail(MPI_ERR_OTHER, "cannot make shared memory: %s", strerror(errno));
  int err = hy_shm_host_extend(header_bytes());
  if (err != MPI_SUCCESS || host.count == 1) return err;
  err = hy_handover_open(&handover);
  return err == MPI_SUCCESS ? hy_job_put_for_start("shm", &handover.ticket, sizeof handover.ticket) : err;
}

static int share_file(void) {
  if (host.count == 1) return MPI_SUCCESS;
  if (hy_job.rank == host.leader) return hy_handover_serve(&handover, hy_shm_host.fd, host.count - 1);
  void *ticket = NULL;
  size_t bytes = 0;
  int err = hy_job_get(host.leader, "shm", &ticket, &bytes);
  if (err != MPI_SUCCESS) return err;
  err = bytes == sizeof(hy_handover_ticket)
            ? hy_handover_fetch(ticket, &hy_shm_host.fd)
            : hy_fail(MPI_ERR_OTHER, "rank %d runs a different version of Halyard", host.leader);
  free(ticket);
  return err;
}

static bool read_numbers(const char *path, double numbers[2]) {
  char text[64] = "";
  FILE *file = fopen(path, "re");
  if (file == NULL) return false;
  bool got = fgets(text, sizeof text, file) != NULL;
  fclose(file);
  char *rest = text;
  numbers[0] = strtod(rest, &rest);
  numbers[1] = strtod(rest, &rest);
  return got && numbers[0] > 0;
}

/* The cores that the container's CPU quota pays for, under either version of cgroups. */
static double quota_cores(void) {
  double quota[2], period[2];
  if (read_numbers("/sys/fs/cgroup/cpu.max", quota) && quota[1] > 0) return quota[0] / quota[1];
  if (read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota) &&
      read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period))
    return quota[0] / period[0];
  return HY_HOST_RANKS;
}

static void sign_in(header *shared) {
  hy_shm_record *own = &shared->records[host.position];
  probe_value = hy_hash(hy_job.id, hy_job.rank);
  own->pid = getpid();
  own->probe = &probe_value;
  own->probe_value = probe_value;

  uint64_t cpus[CPU_WORDS] = {0};
  sched_getaffinity(0, sizeof cpus, (cpu_set_t *)cpus);
  for (int word = 0; word < CPU_WORDS; word++)
    __atomic_fetch_or(&shared->cpus[word], cpus[word], __ATOMIC_RELAXED);

  /* Each rank's increment releases its record to the loads below. */
  uint32_t joined = __atomic_add_fetch(&shared->joined, 1, __ATOMIC_ACQ_REL);
  if (joined == (uint32_t)host.count) hy_futex_wake(&shared->joined);
  for (; joined < (uint32_t)host.count; joined = __atomic_load_n(&shared->joined, __ATOMIC_ACQUIRE))
    hy_futex_wait(&shared->joined, joined, SECOND_NS);
}

int hy_shm_host_join(void) {
  hy_segment segment;
  int err = share_file();
  if (err == MPI_SUCCESS) err = hy_segment_map(0, header_bytes(), &segment);
  if (err != MPI_SUCCESS) return err;
  header *shared = segment.address;
  hy_shm_host.next_key = &shared->next_key;
  hy_shm_host.spares = shared->spares;
  hy_shm_host.noticed = &shared->noticed;
  hy_shm_host.records = &shared->records[host.position - hy_peers.self->local_rank];

  hy_shm_host.first_key = header_bytes();

  size_t directory_bytes = sizeof(uint64_t) * hy_tuning.workers * hy_peers.local_count * hy_peers.local_count;
  bool makes_directory = hy_peers.self->local_rank == 0;
  if (makes_directory && (err = hy_segment_create(directory_bytes, false, &segment)) != MPI_SUCCESS)
    return err;
  if (makes_directory) hy_shm_host.records[0].directory_key = segment.key;
  sign_in(shared);
  if (!makes_directory) err = hy_segment_map(hy_shm_host.records[0].directory_key, directory_bytes, &segment);
  hy_shm_host.ring_keys = segment.address;

  for (int rank = 0; rank < hy_peers.local_count; rank++)
    hy_peers.local[rank]->doorbell = &hy_shm_host.records[rank].doorbell;
  hy_workers_use_doorbell(hy_peers.self->doorbell, &shared->sleepers);
  int cores = CPU_COUNT_S(sizeof shared->cpus, (cpu_set_t *)shared->cpus);
  hy_tuning_compute(host.count, (int)hy_max(hy_min(cores, host.count > 1 ? (int64_t)quota_cores() : 1), 1));
  return err;
}
