/* gpu/memory/kind.h: tells kinds of memory apart, and pins host memory.
 * Threads: any. */
#pragma once
#include "gpu/gpu.h"

/* hy_device->classify and hy_device->pin. */
hy_memory hy_gpu_classify(const void *address);
int hy_gpu_pin(void *address, size_t bytes, hy_memory near);

/* Whether the application has page-locked all of this host memory. */
bool hy_gpu_is_pinned(const void *address, int64_t bytes);
