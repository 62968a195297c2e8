/* For tests that call the CUDA driver themselves. Link test_cuda, which only GPU builds have. */
#pragma once
#include <cuda.h>
#include <stdbool.h>
#include <stddef.h>

#define ASSERT_CUDA(call) ASSERT_EQ(call, CUDA_SUCCESS)

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the primary context of device `index` modulo their number current. */
CUresult use_device(int index);

/* Queues a kernel that waits and then fills `count` ints. Its first use in a context loads code, which waits
 * for all work of that context. */
CUresult slow_fill(CUstream stream, int *words, size_t count, int value, int delay_us);

/* The rest needs the stand-in; on a real GPU the counts are 0 and nothing fails. */
bool on_standin(void);
/* How often this process made a CUDA or NCCL call, such as "cuMemAlloc", or one of these:
 *   so far  "launches", "copies", code "loads"; the "host bytes", "peer bytes read" and "peer bytes written"
 * of copies; "host kernel touches" and "peer kernel touches", for the allocations that kernels used now
 * "contexts", device "allocations", IPC "mappings", GDRCopy's "pins", "busy streams", "communicators" */
long standin_count(const char *name);
/* Makes the nth of the coming calls, from 1, return `result`. It replaces an earlier plan for that call. */
void standin_fail(const char *call, long nth, int result);
/* While it is paused, this process's GPU work does not advance. */
void standin_pause(bool paused);

#ifdef __cplusplus
}
#endif
