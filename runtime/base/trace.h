/* runtime/base/trace.h: counts the operations that each path carries, and prints them under
 * HALYARD_LOG=paths. Each worker has its own counts. Threads: the caller holds some lock. */
#pragma once
#include "runtime/base/compiler.h"

/* constant, name, help */
// clang-format off
#define HY_PATHS(X) \
  X(SHM_EAGER, "shm-eager", "short messages that travel with their envelope through shared memory") \
  X(SHM_RING, "shm-ring", "long messages streamed through a shared-memory ring") \
  X(SHM_DIRECT, "shm-direct", "long messages copied once, between two processes' memory") \
  X(SHM_COLLECTIVE, "shm-collective", "steps of collectives that ran on shared slots, without messages") \
  X(SELF_COPY, "self-copy", "long messages from a rank to itself") \
  X(UCX_EAGER, "ucx-eager", "messages that travel with their envelope through UCX") \
  X(UCX_RENDEZVOUS, "ucx-rendezvous", "long messages that UCX moves between the users' buffers") \
  X(PIPELINE, "pipeline", "messages staged piece by piece through host buffers") \
  X(CUDA_IPC, "cuda-ipc", "messages copied by the GPU through a CUDA IPC mapping") \
  X(CUDA_COLLECTIVE, "cuda-collective", "collectives in which one rank of each GPU worked on all ranks' device buffers") \
  X(CUDA_STREAM, "cuda-stream", "messages that the GPUs repeat by themselves in the program's streams, counted once when they are matched") \
  X(RMA_MAPPED, "rma-mapped", "one-sided accesses that the origin makes on memory that it has mapped") \
  X(RMA_IPC, "rma-cuda-ipc", "one-sided accesses that the origin's GPU makes through a CUDA IPC mapping") \
  X(RMA_DIRECT, "rma-direct", "puts and gets that the kernel copies between two processes") \
  X(RMA_UCX, "rma-ucx", "puts, gets and atomics that UCX makes on registered memory") \
  X(RMA_REQUEST, "rma-request", "one-sided accesses that the target carries out") \
  X(NCCL, "nccl", "collectives offloaded to NCCL") \
  X(NO_OFFLOAD, "no-offload", "collectives on device memory whose ranks voted against NCCL")
// clang-format on

#define HY_PATH_CONSTANT(constant, ...) HY_PATH_##constant,
typedef enum hy_path_id { HY_PATHS(HY_PATH_CONSTANT) HY_PATH_COUNT } hy_path_id;

typedef struct hy_path_row {
  const char *name, *help;
} hy_path_row;
extern const hy_path_row hy_path_rows[HY_PATH_COUNT];

/* Called for each operation while it is set. A process of another job has a rank past this job's last. */
typedef void hy_trace_listener(hy_path_id path, int world_rank, int64_t bytes, const char *reason);
extern hy_trace_listener *hy_trace_observer;
/* The listener that serves HALYARD_LOG=paths and the profile. Any other must call it. */
hy_trace_listener hy_trace_report;
/* Has it pass each operation's peer and size on. */
void hy_trace_add_profiler(hy_trace_listener *listener);

/* Other figures that MPI_T shows. A COUNTER only grows, and a LEVEL is a present amount.
 * constant, name, class, help */
// clang-format off
#define HY_COUNTERS(X) \
  X(POSTED_RECEIVES, "posted_receives", LEVEL, "receives that wait for a message") \
  X(UNEXPECTED_MESSAGES, "unexpected_messages", LEVEL, "messages that wait for a receive") \
  X(IPC_HITS, "ipc_cache_hits", COUNTER, "uses of a peer's device memory that was already mapped") \
  X(IPC_MISSES, "ipc_cache_misses", COUNTER, "uses of a peer's device memory that had to be mapped") \
  X(GPU_FALLBACKS, "gpu_fallbacks", COUNTER, "times that the set-up forced device data through the host") \
  X(ENDPOINTS, "endpoints", LEVEL, "pairs of a worker and a peer that have exchanged packets") \
  X(LOCK_WAITS, "lock_waits", COUNTER, "times that a thread found a lock taken and waited for it")
// clang-format on

#define HY_COUNTER_CONSTANT(constant, ...) HY_COUNTER_##constant,
typedef enum hy_counter_id { HY_COUNTERS(HY_COUNTER_CONSTANT) HY_COUNTER_COUNT } hy_counter_id;

/* Each path has two figures, for operations and for bytes. The counters follow. */
enum { HY_FIRST_COUNTER = 2 * HY_PATH_COUNT, HY_FIGURES = HY_FIRST_COUNTER + HY_COUNTER_COUNT };
typedef struct hy_tally {
  int64_t figures[HY_FIGURES];
} hy_tally;
/* That of a worker whose lock this thread holds. */
extern HY_THREAD_LOCAL hy_tally *hy_own_tally;
/* Over all workers. The caller holds all locks. */
int64_t hy_tally_total(int figure);

static inline void hy_count(hy_counter_id counter, int64_t change) {
  hy_own_tally->figures[HY_FIRST_COUNTER + counter] += change;
}

/* world_rank is the other side's hy_peer.index, or -1. reason says why no faster path served, or is NULL. */
static inline void hy_trace(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  int64_t *figures = &hy_own_tally->figures[2 * (size_t)path];
  figures[0]++;
  figures[1] += bytes;
  if (HY_UNLIKELY(hy_trace_observer != NULL)) hy_trace_observer(path, world_rank, bytes, reason);
}
