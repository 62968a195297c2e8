/* gpu/work/work.h: copies and reductions on a GPU. These are entries of hy_device, which
 * runtime/memory/device.h describes. */
#pragma once
#include "gpu/gpu.h"

int hy_gpu_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);
int hy_gpu_copy_and_signal(const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                           uint32_t value, hy_completion *done);
void hy_gpu_flush(void);
int hy_gpu_reduce(int arithmetic, const hy_span *sources, int source_count, const hy_span *targets,
                  int target_count, int64_t bytes, hy_completion *done);
