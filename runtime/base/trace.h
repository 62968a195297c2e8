/* runtime/base/trace.h: counts the operations that each path carries, and prints them under
 * HALYARD_LOG=paths. Threads: the caller holds the engine lock. */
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
  X(RMA_MAPPED, "rma-mapped", "one-sided accesses that the origin makes on memory that it has mapped") \
  X(RMA_IPC, "rma-cuda-ipc", "one-sided accesses that the origin's GPU makes through a CUDA IPC mapping") \
  X(RMA_DIRECT, "rma-direct", "puts and gets that the kernel copies between two processes") \
  X(RMA_UCX, "rma-ucx", "puts and gets that UCX makes on registered memory") \
  X(RMA_REQUEST, "rma-request", "one-sided accesses that the target carries out") \
  X(NCCL, "nccl", "collectives offloaded to NCCL") \
  X(NO_OFFLOAD, "no-offload", "collectives on device memory whose ranks voted against NCCL")
// clang-format on

#define HY_PATH_CONSTANT(constant, ...) HY_PATH_##constant,
typedef enum hy_path_id { HY_PATHS(HY_PATH_CONSTANT) HY_PATH_COUNT } hy_path_id;

typedef struct hy_path_row {
  const char *name, *help;
  int64_t operations, bytes;
} hy_path_row;
extern hy_path_row hy_path_rows[HY_PATH_COUNT];
extern hy_path_id hy_trace_latest;

/* Called for each operation while it is set. */
typedef void hy_trace_listener(hy_path_id path, int world_rank, int64_t bytes, const char *reason);
extern hy_trace_listener *hy_trace_observer;
/* The listener that serves HALYARD_LOG=paths and the profile. Any other must call it. */
hy_trace_listener hy_trace_report;
/* Has it pass each operation's peer and size on. */
void hy_trace_count_peers(void (*count)(int world_rank, int64_t bytes));

/* world_rank is the other side, or -1. reason says why a faster path was not taken, or is NULL. */
static inline void hy_trace(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  hy_trace_latest = path;
  hy_path_rows[path].operations++;
  hy_path_rows[path].bytes += bytes;
  if (HY_UNLIKELY(hy_trace_observer != NULL)) hy_trace_observer(path, world_rank, bytes, reason);
}

/* Other figures that MPI_T shows. A COUNTER only grows, and a LEVEL is a present amount.
 * constant, name, class, help */
// clang-format off
#define HY_COUNTERS(X) \
  X(POSTED_RECEIVES, "posted_receives", LEVEL, "receives that wait for a message") \
  X(UNEXPECTED_MESSAGES, "unexpected_messages", LEVEL, "messages that wait for a receive") \
  X(IPC_HITS, "ipc_cache_hits", COUNTER, "uses of a peer's device memory that was already mapped") \
  X(IPC_MISSES, "ipc_cache_misses", COUNTER, "uses of a peer's device memory that had to be mapped") \
  X(GPU_FALLBACKS, "gpu_fallbacks", COUNTER, "times that the set-up forced device data through the host")
// clang-format on

#define HY_COUNTER_CONSTANT(constant, ...) HY_COUNTER_##constant,
typedef enum hy_counter_id { HY_COUNTERS(HY_COUNTER_CONSTANT) HY_COUNTER_COUNT } hy_counter_id;
extern int64_t hy_counters[HY_COUNTER_COUNT];
