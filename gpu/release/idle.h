/* gpu/release/idle.h: finds out whether this process has any work on its GPUs, in whatever stream.
 * The only calls that tell, cuCtxRecordEvent and cuCtxSynchronize, ruin a graph capture that is under way,
 * and nothing tells whether one is. So the question is asked only in a program that has never begun one.
 * Threads: the caller holds the engine lock, and no other thread may use CUDA. */
#pragma once
#include "gpu/gpu.h"

/* Whether hy_gpu_proven_idle may still succeed. Any thread may ask. */
bool hy_gpu_idleness_provable(void);
/* Brings that answer up to date. */
void hy_gpu_look_for_captures(int device);
/* Waits a moment for short work. After a wait in vain it says no at once for some milliseconds. */
bool hy_gpu_proven_idle(void);
/* The same for one GPU, while that is provable. Once in ten seconds it may wait for a second. */
bool hy_gpu_falls_idle(int device);
