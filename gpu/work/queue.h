/* gpu/work/queue.h: our streams on one GPU, and the batch of copies that waits for a launch.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/kernels/parameters.h"
#include "gpu/stream/stream.h"

/* All kernels run in the first lane. The others let the copy engines work in both directions at once. */
typedef enum hy_lane { HY_LANE_KERNELS, HY_LANE_TO_HOST, HY_LANE_FROM_HOST, HY_LANES } hy_lane;

typedef struct hy_gpu_queue {
  int device;
  hy_gpu_stream *lanes[HY_LANES];
  hy_copy_batch batch;
  /* What follows the batch. */
  hy_completion *completions[HY_BATCH_JOBS];
  CUstreamBatchMemOpParams signals[HY_BATCH_JOBS];
  int completion_count, signal_count;
  hy_link link; /* among the queues that have something to submit */
  struct hy_layout_cache *layouts;
} hy_gpu_queue;

int hy_gpu_queue_of(int device, hy_gpu_queue **out);

/* The GPU can reach both spans. `flag` may be NULL. */
int hy_gpu_queue_copy(hy_gpu_queue *queue, const hy_span *to, const hy_span *from, int64_t bytes,
                      uint32_t *flag, uint32_t value, hy_completion *done);
/* Completes when all kernels that were asked for so far have ended. */
void hy_gpu_queue_wait(hy_gpu_queue *queue, hy_completion *done);
