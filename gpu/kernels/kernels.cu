#include "gpu/kernels/kernels.h"

// __grid_constant__ lets a body index its parameters where they are, instead of in a copy for each thread.
#define HY_DEFINE_KERNEL(name, parameters, body)                      \
  extern "C" __global__ void __launch_bounds__(HY_BLOCK_THREADS)      \
      name(const __grid_constant__ parameters block) {                \
    body(&block, (int64_t)blockIdx.x *HY_BLOCK_THREADS + threadIdx.x, \
         (int64_t)gridDim.x * HY_BLOCK_THREADS);                      \
  }
HY_KERNELS(HY_DEFINE_KERNEL)
