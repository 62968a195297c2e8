/* gpu/work/layouts.h: copies of layouts in device memory, kept by content, so that a datatype that is made
 * again, or that a peer describes again, is not uploaded again.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/work/queue.h"

/* The copy serves the next kernel that is given to the queue. */
int hy_gpu_layout(hy_gpu_queue *queue, const hy_layout *layout, const hy_layout **out);
