/* gpu/stream/order.h: makes calls on device memory follow the program's work in the default stream, which
 * stands for all blocking streams.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"

/* Marks the start of the run, against which the time spent waiting is measured. */
void hy_gpu_order_start(void);
/* hy_device->order. */
int hy_gpu_order(hy_memory memory, hy_completion *done);

/* Between these two, calls on the device's memory do not wait for its default stream, which is itself waiting
 * for one of our stream-ordered operations. */
enum { HY_GPU_ALL = HY_GPU_DEVICES };
void hy_gpu_suspend_ordering(int device);
void hy_gpu_resume_ordering(int device);
