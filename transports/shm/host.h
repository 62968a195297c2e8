/* transports/shm/host.h: the anonymous file that a host's ranks share, and each rank's record in it.
 * The host's first rank makes the file and hands it over a Unix socket that checks the user id and a secret.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/engine/endpoint.h"

enum { HY_HOST_RANKS = 4096, HY_SHM_SPARES = 1024 };

/* A sender whose ring is not being polled sets its own bit, and then `any`. */
typedef struct hy_shm_flags {
  HY_CACHE_ALIGNED uint32_t any;
  uint64_t senders[HY_HOST_RANKS / 64];
} hy_shm_flags;

typedef struct hy_shm_record {
  HY_CACHE_ALIGNED hy_doorbell doorbell;
  int pid;
  const uint64_t *probe; /* in the rank's own address space; it points to `probe_value` there */
  uint64_t probe_value;
  uint64_t directory_key; /* in a node's first record: where its `ring_keys` lie */
  hy_shm_flags flags[HY_MAX_WORKERS];
} hy_shm_record;

typedef struct hy_shm_host_file {
  int fd;
  hy_shm_record *records; /* indexed by local rank */
  uint64_t *ring_keys;    /* by worker, receiver and sender; 0 for a ring that has not been made */
  uint64_t first_key;     /* where the records end and segments begin */
  bool *noticed;
  uint64_t *next_key; /* how much has been handed out from there */
  uint64_t *spares;   /* HY_SHM_SPARES ranges that have come back: see segment.c */
} hy_shm_host_file;
extern hy_shm_host_file hy_shm_host;

/* The two halves of joining, before and after the start-up fence. Joining also sets the doorbells and
 * hy_tuning. */
int hy_shm_host_offer(void);
int hy_shm_host_join(void);

/* Takes local ranks. */
static inline uint64_t *hy_shm_ring_key(const hy_worker *worker, int from, int to) {
  return &hy_shm_host
              .ring_keys[((size_t)worker->index * hy_peers.local_count + to) * hy_peers.local_count + from];
}

/* True for one call on the whole host. */
static inline bool hy_shm_host_first_to_notice(void) {
  return !__atomic_exchange_n(hy_shm_host.noticed, true, __ATOMIC_RELAXED);
}

/* Makes the file reach to `end`. */
int hy_shm_host_extend(uint64_t end);
