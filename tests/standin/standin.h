/* tests/standin/standin.h: what the stand-in's libcuda.so.1 exports beyond CUDA, for its other libraries.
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

/* For UCX: where device memory really is, or NULL for memory that the CPU can touch. */
void *standin_device_storage(const void *address, size_t bytes);

/* For GDRCopy. Pinning returns 0 unless the range holds cuMemAlloc memory of this process. Otherwise it
 * returns an epoch, and an access with that ends the process if the memory was allocated after the pinning.
 */
uint64_t standin_pin(uintptr_t address, size_t bytes);
void standin_access_pinned(uintptr_t address, void *host_address, size_t bytes, bool stores, uint64_t epoch);
#pragma GCC visibility pop
