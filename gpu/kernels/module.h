/* gpu/kernels/module.h: loads Halyard's kernels. Loading may wait for all work on the GPU, as it does for
 * the program's own kernels. gpu/gpu.h has the calls that do it.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/driver.h"
#include "gpu/kernels/parameters.h"

#define HY_KERNEL_FIELD(name, parameters, body) CUfunction name;
typedef struct hy_kernels {
  HY_KERNELS(HY_KERNEL_FIELD)
  bool loaded;
  bool unusable; /* the driver or the GPU cannot run them */
} hy_kernels;

/* By device. */
extern hy_kernels hy_gpu_kernels[HY_GPU_DEVICES];

/* Whether hy_gpu_load_kernels has something to do. */
static inline bool hy_gpu_awaits_kernels(int device) {
  return !hy_gpu_kernels[device].loaded && !hy_gpu_kernels[device].unusable;
}
