#include "gpu/kernels/jobs.h"

#include "runtime/datatype/arithmetic.h"

enum {
  MOST_THREADS = 1 << 19, /* more than the largest GPU holds at once would only queue */
  WARP_THREADS = 32,
};

uint64_t hy_kernel_alignment(const hy_span *span) {
  if (span->layout == NULL) return (uintptr_t)hy_span_address(span);
  return (uintptr_t)span->base | span->offset | hy_layout_unit(span->layout);
}

static int widest_unit(uint64_t bits) { return 1 << __builtin_ctzll(bits | HY_WORD_BYTES); }

static int64_t threads_for(int64_t bytes, int step) {
  return hy_min(hy_round_up((bytes + step - 1) / step, WARP_THREADS), MOST_THREADS);
}

void hy_kernel_size_copy(hy_copy_job *job, uint64_t alignment, int64_t first_thread) {
  job->unit = widest_unit(alignment | job->bytes);
  job->end_thread = first_thread + threads_for(job->bytes, job->unit);
}

static void plan_tree(hy_reduce_job *job) {
  int leaves = 1 << (31 - __builtin_clz(job->source_count)), pairs = job->source_count - leaves;
  for (int leaf = 0, source = 0; leaf < leaves; leaf++, source++) {
    source += leaf < pairs;
    job->merges[source] = (leaf < pairs) + __builtin_ctz(leaf + 1);
  }
}

int64_t hy_kernel_size_reduction(hy_reduce_job *job, uint64_t alignment) {
#define NUMBER_BYTES(OP, NUMBER, expression) [HY_##OP##_##NUMBER] = sizeof(hy_##NUMBER),
  static const uint8_t number_bytes[] = {HY_DEVICE_ROWS(NUMBER_BYTES)};
  job->step = HY_WORD_BYTES - HY_WORD_BYTES % number_bytes[job->arithmetic];
  job->unit = widest_unit(alignment | job->bytes | job->step);
  plan_tree(job);
  return threads_for(job->bytes, job->step);
}

int hy_kernel_launch(int device, CUstream stream, CUfunction kernel, void *parameters, int64_t threads) {
  unsigned blocks = (threads + HY_BLOCK_THREADS - 1) / HY_BLOCK_THREADS;
  return HY_CUDA_ON(device, cuLaunchKernel, kernel, blocks, 1, 1, HY_BLOCK_THREADS, 1, 1, 0, stream,
                    &parameters, NULL);
}
