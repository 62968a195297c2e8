#include "tests/gpu/partition_kernel.h"

extern "C" __global__ void partition_kernel(PartitionKernel kernel) {
  while (!partition_step(&kernel)) continue;
}
