/* gpu/release/delay.h: explains a driver call that has waited for the whole GPU for HALYARD_STALL_SECONDS. It
 * takes a thread, because a rank that is held up in CUDA tells mpirun nothing. Threads: any. */
#pragma once

typedef struct hy_gpu_delay hy_gpu_delay;

/* Bracket the call. Both texts are literals. */
hy_gpu_delay *hy_gpu_delay_begin(const char *activity, const char *advice);
void hy_gpu_delay_end(hy_gpu_delay *delay);
