/* gpu/work/queue.h: one of our streams on a GPU, with the batch of copies that waits for a launch in it.
 * Each GPU has a queue for work on its own memory, one for each direction between it and the host, and one
 * for each other GPU. So the copy engines can use all links at once.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/kernels/parameters.h"
#include "gpu/stream/stream.h"

typedef enum hy_queue_role {
  HY_QUEUE_LOCAL,
  HY_QUEUE_TO_HOST,
  HY_QUEUE_FROM_HOST,
  HY_QUEUE_PEER
} hy_queue_role;

typedef struct hy_gpu_queue {
  struct hy_gpu_queue *next; /* of its device */
  int device;
  hy_queue_role role;
  hy_gpu_uuid peer; /* for HY_QUEUE_PEER */
  hy_gpu_stream *stream;
  hy_copy_batch batch;
  /* What follows the batch. */
  hy_completion *completions[HY_BATCH_JOBS];
  CUstreamBatchMemOpParams signals[HY_BATCH_JOBS];
  int completion_count, signal_count;
  hy_link link; /* among the queues that have something to submit */
  struct hy_layout_cache *layouts;
} hy_gpu_queue;

/* A copy by the device, which can reach both spans. Unless `flag` is NULL, the GPU then stores `value` there.
 */
int hy_gpu_queue_copy(int device, const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                      uint32_t value, hy_completion *done);
/* Completes when all work that was given to the queue so far has ended. */
void hy_gpu_queue_wait(hy_gpu_queue *queue, hy_completion *done);
