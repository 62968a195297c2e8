/* tests/standin/standin.h: what the stand-in's libcuda.so.1 exports beyond CUDA, for its libnccl.so.2.
 * Tests use tests/support/gpu.h instead. Threads: any. */
#pragma once
#pragma GCC visibility push(default)
#include <cuda.h>
#include <stdbool.h>

/* Counts a call. Returns the result that a test has planned for it, or 0. */
int standin_note(const char *call);
long standin_counter(const char *name);
void standin_adjust(const char *name, long change);
void standin_plan_failure(const char *call, long nth, int result);

/* Runs on the GPU with a copy of the payload, again and again until it returns true. It may not call CUDA. */
typedef bool standin_work(void *payload);
CUresult standin_launch(CUstream stream, standin_work *run, const void *payload, size_t bytes);

/* For running work: where the bytes at `address` really are. It cuts *bytes to the part that lies together,
 * and ends the process if a kernel could not touch them. */
void *standin_reach(const void *address, size_t *bytes);
#pragma GCC visibility pop
