/* gpu/stream/stream.h: turns points in a CUDA stream into completions. gpu/gpu.h has the rest.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/driver.h"
#include "runtime/base/list.h"
#include "runtime/diagnosis/time/timeline.h"

struct hy_gpu_stream {
  CUstream handle;
  int device;
  hy_link marks; /* oldest first */
  hy_link link;  /* among the streams that have marks */
  hy_gpu_track track;
};

/* Watches a stream that someone else made. */
void hy_gpu_stream_init(hy_gpu_stream *stream, int device, const char *purpose, CUstream handle);

/* Runs the completions from the engine once the work queued so far has ended, all on one event. They get
 * `err`, or else the GPU's error. */
void hy_gpu_stream_notify(hy_gpu_stream *stream, hy_completion *const *completions, int count, int err);

static inline bool hy_gpu_stream_idle(const hy_gpu_stream *stream) { return hy_list_empty(&stream->marks); }
