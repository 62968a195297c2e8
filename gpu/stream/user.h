/* gpu/stream/user.h: one of the program's CUDA streams, as trigger.c and user.c share it.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/driver.h"
#include "runtime/memory/stream_work.h"

/* A word in pinned memory. It is 0 when it is acquired, and is used again only once it is 0 again. */
typedef struct hy_trigger_flag {
  hy_link link; /* while it is spare */
  uint32_t value;
} hy_trigger_flag;

struct hy_user_stream {
  CUstream handle;
  int device;

  /* These belong to trigger.c. */
  bool blocking; /* the default stream waits for it */
  bool released;
  hy_link link;     /* among the streams that have triggers */
  hy_link queued;   /* triggers that have yet to be reached, in order */
  hy_link captured; /* triggers of graphs, in the order of their capture */
  int64_t triggers;
  cuuint64_t last_capture;

  /* The GPU writes these two: whether it waits for another GPU, and the latest mark that it has passed. */
  hy_trigger_flag *waiting, *passed;
  uint32_t marks;
};

typedef struct hy_capture {
  CUgraph graph; /* NULL unless the stream is being captured */
  cuuint64_t id;
} hy_capture;
int hy_user_stream_capture(const hy_user_stream *stream, hy_capture *out);
/* A thread of the driver calls `release` once the graph and its launches are gone, or soon after a failure.
 */
int hy_capture_own(const hy_capture *capture, CUhostFn release, void *argument);

static inline CUstreamBatchMemOpParams hy_stream_store(uint32_t *word, uint32_t value) {
  return (CUstreamBatchMemOpParams){.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32,
                                                   .address = (CUdeviceptr)word,
                                                   .value = value}};
}

static inline CUstreamBatchMemOpParams hy_stream_await(uint32_t *word, unsigned comparison, uint32_t value) {
  return (CUstreamBatchMemOpParams){.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                                                  .address = (CUdeviceptr)word,
                                                  .value = value,
                                                  .flags = comparison}};
}

/* Adds such operations to the stream. Other threads may run inside the library meanwhile. */
int hy_user_stream_add(const hy_user_stream *stream, CUstreamBatchMemOpParams *operations, unsigned count);

extern const hy_stream_work hy_cuda_stream_work;
