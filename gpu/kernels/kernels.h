/* gpu/kernels/kernels.h: the kernels' parameter blocks and bodies. A body is a plain function of (parameters,
 * thread, threads) that compiles for the GPU and, as C++, for the CPU. Threads never cooperate, and the grid
 * has one dimension. A kernel takes its parameter block as its one argument. */
#pragma once
#include "gpu/kernels/parameters.h"

/* Every access to global memory goes through it, so that a stand-in for the GPU can check the address. */
#ifndef HY_REACH
#define HY_REACH(address, bytes) (address)
#endif

static inline void hy_copy_body(const hy_copy_batch *batch, int64_t thread, int64_t threads) {
  for (int j = 0; j < batch->count; j++) {
    const hy_copy_job *job = &batch->jobs[j];
    for (int64_t i = thread; i < job->bytes; i += threads)
      *(char *)HY_REACH(job->to.base + job->to.offset + i, 1) =
          *(const char *)HY_REACH(job->from.base + job->from.offset + i, 1);
  }
}
