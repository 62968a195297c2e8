/* gpu/kernels/parameters.h: the kernels, and what the host hands to each. */
#pragma once
#include <stdint.h>

/* name in the module, parameter block, body */
#define HY_KERNELS(X) X(hy_copy_kernel, hy_copy_batch, hy_copy_body)

typedef struct hy_kernel_span {
  char *base;
  int64_t offset;
} hy_kernel_span;

typedef struct hy_copy_job {
  hy_kernel_span to, from;
  int64_t bytes;
} hy_copy_job;

enum { HY_BATCH_JOBS = 32 };
typedef struct hy_copy_batch {
  int count;
  hy_copy_job jobs[HY_BATCH_JOBS];
} hy_copy_batch;
