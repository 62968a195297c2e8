#include "transports/shm/remote.h"

#include <errno.h>

#include "runtime/job/job.h"
#include "transports/shm/host.h"

typedef ssize_t mover(pid_t, const struct iovec *, unsigned long, const struct iovec *, unsigned long,
                      unsigned long);

enum { UNKNOWN, REACHABLE, REFUSED };
static uint8_t reach[HY_HOST_RANKS];

/* One call moves at most 2 GiB, so it may stop anywhere in the list. */
static bool move(mover *call, hy_peer *peer, char *local, size_t bytes, const struct iovec *remote,
                 int count) {
  for (size_t skip = 0; bytes > 0;) {
    struct iovec here = {local, bytes};
    struct iovec rest = {(char *)remote->iov_base + skip, remote->iov_len - skip};
    ssize_t moved = call(hy_shm_host.records[peer->local_rank].pid, &here, 1, skip > 0 ? &rest : remote,
                         skip > 0 ? 1 : count, 0);
    if (moved < 0 && errno == ESRCH) hy_job_suspect_loss();
    if (moved <= 0) return false;
    local += moved;
    bytes -= moved;
    for (skip += moved; count > 1 && skip >= remote->iov_len; remote++, count--) skip -= remote->iov_len;
  }
  return true;
}

bool hy_shm_read(hy_peer *peer, void *local, size_t bytes, const struct iovec *remote, int count) {
  return move(process_vm_readv, peer, local, bytes, remote, count);
}

bool hy_shm_write(hy_peer *peer, const void *local, size_t bytes, const struct iovec *remote, int count) {
  return move(process_vm_writev, peer, (char *)local, bytes, remote, count);
}

bool hy_shm_reachable(hy_peer *peer) {
  uint8_t known = __atomic_load_n(&reach[peer->local_rank], __ATOMIC_RELAXED);
  if (known == UNKNOWN) {
    /* In another PID namespace the number names a different process, so the value is checked too. */
    const hy_shm_record *record = &hy_shm_host.records[peer->local_rank];
    uint64_t value = 0;
    struct iovec probe = {(void *)record->probe, sizeof value};
    bool found = hy_shm_read(peer, &value, sizeof value, &probe, 1) && value == record->probe_value;
    known = found ? REACHABLE : REFUSED;
    __atomic_store_n(&reach[peer->local_rank], known, __ATOMIC_RELAXED);
  }
  return known == REACHABLE;
}
