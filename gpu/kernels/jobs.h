/* gpu/kernels/jobs.h: sizes the kernels' jobs, and launches them. Threads: any. */
#pragma once
#include "gpu/kernels/module.h"

/* The widest access to the span is the lowest bit that is set in this. A job takes those of all its spans. */
uint64_t hy_kernel_alignment(const hy_span *span);
/* Completes a copy that has its spans and bytes, and whose threads follow `first_thread`. */
void hy_kernel_size_copy(hy_copy_job *job, uint64_t alignment, int64_t first_thread);
/* Completes a reduction that has its arithmetic, spans and bytes. Returns the threads that it needs. */
int64_t hy_kernel_size_reduction(hy_reduce_job *job, uint64_t alignment);
int hy_kernel_launch(int device, CUstream stream, CUfunction kernel, void *parameters, int64_t threads);
