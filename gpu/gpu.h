/* gpu/gpu.h: what the rest of the library asks of the GPUs. Every build provides it; one without GPU support
 * has no driver. A `device` is a CUDA ordinal in this process, and work runs in its primary context.
 * Copies between any kinds of memory are hy_copy, in runtime/memory/memory.h.
 * Threads: the caller holds the engine lock, unless a function says otherwise. */
#pragma once
#include "runtime/memory/memory.h"

enum { HY_GPU_DEVICES = 64, HY_GPU_INBOX_BYTES = 32 << 20 };

typedef struct hy_gpu_uuid {
  uint8_t bytes[16];
} hy_gpu_uuid;

typedef struct hy_gpu_identity {
  hy_gpu_uuid uuid;
  char bus_id[32];
  char name[96];
} hy_gpu_identity;

static inline bool hy_gpu_same(const hy_gpu_uuid *a, const hy_gpu_uuid *b) {
  return __builtin_memcmp(a, b, sizeof *a) == 0;
}

static inline hy_memory hy_gpu_memory(int device) {
  hy_memory memory = {HY_MEMORY_DEVICE, (uint8_t)device};
  return memory;
}

/* Loads the driver, if there is one, and sets hy_device. It speaks only of one that is too old, never calls
 * cuInit and may be repeated. Returns whether this process has a driver. */
bool hy_gpu_start(void);

/* For finalizing: gives back the mappings and the device memory that are kept for reuse. */
void hy_gpu_trim(void);

/* These two call cuInit, which is slow the first time, and make no context. The count is 0 on any failure. */
int hy_gpu_count(void);
int hy_gpu_identify(int device, hy_gpu_identity *out);
/* For a device that is in use. It is cheap after the first time. */
const hy_gpu_uuid *hy_gpu_uuid_of(int device);
/* The CUDA version that the driver supports, such as 13000, or 0. */
int hy_gpu_driver_version(void);
/* The device of this thread's context, or else the only one that has a context, or -1. Starts nothing. */
int hy_gpu_current(void);

/* Brackets driver calls: makes the device's context current, and lets them through while the application
 * captures a graph. Pairs may nest. Any thread may use them for a device that was prepared. */
int hy_gpu_push(int device);
void hy_gpu_pop(void);
/* Makes our streams and loads our kernels, which waits for the whole GPU. Work that needs them does it
 * otherwise, unless hy_gpu_lacks_kernels says that it must do without. */
int hy_gpu_prepare(int device);
/* The same, if that wait cannot deadlock. */
void hy_gpu_prepare_if_safe(int device);
/* Whether the kernels are missing, and the GPU may be stuck. Finding out can take a second. */
bool hy_gpu_lacks_kernels(int device);

/* A non-blocking stream, whose progress the engine watches. */
typedef struct hy_gpu_stream hy_gpu_stream;
int hy_gpu_stream_create(int device, hy_gpu_stream **out);
/* Nothing may be waiting on it. */
void hy_gpu_stream_destroy(hy_gpu_stream *stream);
struct CUstream_st *hy_gpu_stream_handle(const hy_gpu_stream *stream);
/* Completes when the work queued so far has ended. */
int hy_gpu_stream_wait(hy_gpu_stream *stream, hy_completion *done);

/* Freeing device memory waits for the whole GPU. Bracket GPU work that waits for other ranks with these two,
 * and no free starts meanwhile. They count in hy_device_holds. */
void hy_gpu_hold_frees(void);
void hy_gpu_allow_frees(void);

/* Device memory, aligned to 256 bytes and uninitialised. A shortage is MPI_ERR_NO_MEM. Peers can map it,
 * unless it is over the limit on what is kept for reuse. Release a block once no GPU work uses it. */
int hy_gpu_scratch_acquire(int device, int64_t bytes, hy_span *out);
/* The same for at least one byte that a peer is to write. It is never memory that peers cannot map. */
int hy_gpu_inbox_acquire(int device, int64_t bytes, hy_span *out);
void hy_gpu_scratch_release(const hy_span *scratch);

/* Memory that the application asks for, such as a window's. Peers can map it. */
int hy_gpu_allocate(int device, int64_t bytes, void **out);
/* These two are for calls that free device memory or a window on it. They wait for the whole GPU, as cudaFree
 * does, and make progress meanwhile. A hold puts their work off. */
void hy_gpu_free(int device, void *address);
void hy_gpu_close_kept_mappings(void);
