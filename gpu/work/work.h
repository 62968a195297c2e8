/* gpu/work/work.h: copies and reductions on a GPU. Every build provides it.
 * Memory and layouts must stay valid until the completion runs. None of it waits for the application's
 * streams. Threads: the caller holds the engine lock. */
#pragma once
#include "gpu/gpu.h"

/* hy_copy, for any two spans of which one is on a device. */
int hy_gpu_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);

/* One launch that combines the sources, for a device row of runtime/datatype/arithmetic.h, and gives every
 * target the result. The order is that of the collectives: a full binary tree whose first leaves are pairs.
 * All spans are on one GPU, or mapped for it. A target may be a source. Ask hy_gpu_lacks_kernels first. */
enum { HY_GPU_REDUCE_WAYS = 16 };
int hy_gpu_reduce(int arithmetic, const hy_span *sources, int source_count, const hy_span *targets,
                  int target_count, int64_t bytes, hy_completion *done);

/* A copy within one GPU, or with memory mapped for it, after which the GPU itself stores `value` in pinned
 * memory. Another process can see it end while this one is busy. */
int hy_gpu_copy_and_signal(const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                           uint32_t value, hy_completion *done);

/* While a GPU is busy, copies gather until the engine next runs, to share a launch. This submits them now. */
void hy_gpu_flush(void);
