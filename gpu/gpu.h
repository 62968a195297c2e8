/* gpu/gpu.h: what the files of this folder share. Only GPU builds have it, and other folders go through
 * hy_device. Work runs in each device's primary context.
 * Threads: the caller holds the process lock, unless a function says otherwise. */
#pragma once
#include "gpu/query.h"

/* Entries of hy_device, which runtime/memory/device.h describes. */
const hy_gpu_uuid *hy_gpu_uuid_of(int device);
int hy_gpu_scratch_acquire(int device, int64_t bytes, hy_span *out);
int hy_gpu_staging_acquire(int device, int64_t bytes, hy_span *out);
void hy_gpu_scratch_release(const hy_span *scratch);
int hy_gpu_allocate(int device, int64_t bytes, void **out);
void hy_gpu_free(int device, void *address);
void hy_gpu_close_window_mappings(void);
int hy_gpu_load_kernels(int device, hy_completion *done);
bool hy_gpu_lacks_kernels(int device);
void hy_gpu_preload_kernels(void);

/* Brackets driver calls: makes the device's context current, and lets them through while the application
 * captures a graph. Pairs may nest. Any thread may use them for a device that has been used before. */
int hy_gpu_push(int device);
void hy_gpu_pop(void);

/* A non-blocking stream, whose progress the engine watches. `purpose` names it in a timeline. */
typedef struct hy_gpu_stream hy_gpu_stream;
int hy_gpu_stream_create(int device, const char *purpose, hy_gpu_stream **out);
/* Nothing may be waiting on it. */
void hy_gpu_stream_destroy(hy_gpu_stream *stream);
struct CUstream_st *hy_gpu_stream_handle(const hy_gpu_stream *stream);
/* Completes when the work queued so far has ended. */
int hy_gpu_stream_wait(hy_gpu_stream *stream, hy_completion *done);

/* Freeing device memory waits for the whole GPU. So GPU work that waits for other ranks lies between stopping
 * and allowing frees, which count in hy_device_remote_waits. Before it is queued, any thread must also await
 * a free that has begun. */
void hy_gpu_stop_frees(void);
void hy_gpu_await_frees(void);
void hy_gpu_allow_frees(void);

/* The first two, for a call that may wait. */
static inline void hy_gpu_hold_frees(void) {
  hy_gpu_stop_frees();
  hy_gpu_await_frees();
}
