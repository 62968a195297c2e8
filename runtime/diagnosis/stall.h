/* runtime/diagnosis/stall.h: tells our mpirun, or else rank 0, what a thread has been waiting for, for its
 * report on a hang. A thread that waits speaks after a quarter of a second without traffic, and then once a
 * second, so one that is silent is not waiting. Threads: the caller holds the lock of the worker that it
 * names or waits on. */
#pragma once
#include "runtime/p2p/context.h"

enum { HY_STALL_FIRST_MS = 250, HY_STALL_PERIOD_MS = 1000 };

typedef enum hy_stall_kind {
  HY_STALL_OTHER,
  HY_STALL_SEND,
  HY_STALL_RECEIVE,
  HY_STALL_COLLECTIVE,
  HY_STALL_FINALIZE
} hy_stall_kind;

typedef struct hy_stall {
  const struct hy_request *request; /* if set, its kind fills in the rest */
  hy_stall_kind kind;
  const struct hy_comm *comm;
  int rank, tag;                /* for a collective, `tag` is its number on the communicator, or -1 */
  const struct hy_buffer *data; /* may be NULL */
} hy_stall;

/* A host that the network does not reach at present, or NULL. The transport keeps it up to date. */
extern const char *hy_stall_silent_host;

/* In both, `about` may be NULL. The first fills in what a request stands for. The second takes all locks. */
hy_stall hy_stall_describe(const hy_stall *about);
HY_COLD void hy_stall_note(const hy_stall *about, int64_t idle_ns);

/* The sizes in this process's latest collectives, which show ranks that disagree even after one has left the
 * call. `bytes` is what all ranks must have in common, or HY_STALL_NO_SIZE, or below that a balance. */
enum { HY_STALL_SIZES = 32, HY_STALL_PERSISTENT_SIZES = 256, HY_STALL_NO_SIZE = -1 };
typedef struct hy_stall_size {
  int64_t call, bytes;
} hy_stall_size;
typedef struct hy_stall_size_ring {
  HY_CACHE_ALIGNED uint64_t count;
  hy_stall_size latest[HY_STALL_SIZES];
} hy_stall_size_ring;
extern hy_stall_size_ring hy_stall_sizes[HY_MAX_WORKERS];

/* Contexts are hashes, so they lie far apart. */
static inline int64_t hy_stall_call(uint64_t context, uint64_t number) { return (int64_t)(context + number); }

static inline void hy_stall_keep_size(uint64_t context, uint64_t number, int64_t bytes) {
  hy_stall_size_ring *ring = &hy_stall_sizes[hy_context_worker_index(context)];
  uint64_t at = ring->count++ % HY_STALL_SIZES;
  ring->latest[at].call = hy_stall_call(context, number);
  ring->latest[at].bytes = bytes;
}

/* A persistent request runs long after it was made, so its size is kept apart too. */
void hy_stall_keep_persistent_size(uint64_t context, int number, int64_t bytes);

/* Where blocks differ, a rank adds up the weights of those that it sends and subtracts those that it expects.
 * Over all ranks these sums cancel, and the weight of a single stray block names its two ends. */
enum { HY_STALL_RANK_BITS = 20, HY_STALL_WEIGHT_BITS = 62 };
static inline uint64_t hy_stall_wrap(uint64_t sum) { return sum % ((uint64_t)1 << HY_STALL_WEIGHT_BITS); }

static inline uint64_t hy_stall_weight(int from, int to, uint64_t detail) {
  uint64_t ends = (uint64_t)from << HY_STALL_RANK_BITS | (uint64_t)to;
  return hy_stall_wrap(hy_hash(ends, detail) << 2 * HY_STALL_RANK_BITS ^ ends);
}

static inline int64_t hy_stall_balance(uint64_t sum) {
  return HY_STALL_NO_SIZE - 1 - (int64_t)hy_stall_wrap(sum);
}
static inline uint64_t hy_stall_sum(int64_t balance) { return (uint64_t)(HY_STALL_NO_SIZE - 1 - balance); }

/* What mpirun is sent, as a record of runtime/job/bytes.h. Ranks are world ranks.
 *   numbers: milliseconds without traffic, kind, the peer or -1, context, the collective's number or -1,
 *            whether it is persistent
 *   texts:   the wait without its peer; the messages that are unmatched here; the location (where/stack.h)
 *   a count, then (first, length) for each run of the collective's members
 *   a count, then (context, collectives begun) for each communicator
 *   a count, then (hy_stall_call, bytes) for each of the latest collectives */
enum { HY_STALL_LIST_LIMIT = 1024, HY_STALL_NUMBERS = 1 << 30 };
