/* gpu/ipc/place.h: describes a span of device memory, layout included, to another process of this host.
 * Every build provides it.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/memory/buffer.h"

/* Plain bytes. The layout follows it directly. */
typedef struct hy_gpu_place {
  hy_ipc_key key;
  uint64_t base;
  int64_t offset, layout_bytes;
} hy_gpu_place;

static inline size_t hy_gpu_place_bytes(const hy_gpu_place *place) {
  return sizeof *place + place->layout_bytes;
}

/* Describes `bytes` of the span in at most `capacity` bytes. Returns NULL, or the reason why it cannot. */
const char *hy_gpu_place_export(const hy_span *span, int64_t bytes, size_t capacity, hy_gpu_place *out);

/* For a place that persistent requests use on both sides: lets a process with waiting kernels map it. */
static inline void hy_gpu_place_keep(hy_gpu_place *place) {
  if (place->key.use == HY_IPC_BUFFER) place->key.use = HY_IPC_WINDOW;
}

/* Like hy_device->ipc_acquire. The span borrows its layout from the place. */
const char *hy_gpu_place_map(const hy_gpu_place *place, int device, hy_ipc_map **map, hy_span *out);
/* The same for work that reads the memory or writes it with gaps, so it refuses a GPU that is far away. */
const char *hy_gpu_place_acquire(const hy_gpu_place *place, int device, hy_ipc_map **map, hy_span *out);

/* A buffer's place in a fixed size, with room for the layout of a subarray of three dimensions. */
typedef struct hy_gpu_exported_buffer {
  int64_t bytes;
  bool shared; /* it is empty, or `place` describes it */
  hy_gpu_place place;
  int64_t layout[40];
} hy_gpu_exported_buffer;

/* For a collective, which is persistent on all ranks or on none. The buffer may be in any memory. */
void hy_gpu_buffer_export(const hy_buffer *data, hy_gpu_exported_buffer *out);
