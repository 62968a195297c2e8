#include "gpu/ipc/place.h"

#include <string.h>

const char *hy_gpu_place_export(const hy_span *span, int64_t bytes, size_t capacity, hy_gpu_place *out) {
  size_t layout_bytes = hy_layout_bytes(span->layout);
  int64_t low = span->offset, high = low + bytes;
  if (sizeof *out + layout_bytes > capacity) return "the datatype's description is long";
  if (span->layout != NULL && !hy_layout_bounds(span->layout, span->offset, bytes, &low, &high))
    return "the datatype's bounds overflow";
  const char *refusal = hy_device->ipc_export((char *)((uintptr_t)span->base + low), high - low, &out->key);
  if (refusal != NULL) return refusal;
  out->base = (uintptr_t)span->base;
  out->offset = span->offset;
  out->layout_bytes = layout_bytes;
  if (layout_bytes > 0) memcpy(out + 1, span->layout, layout_bytes);
  return NULL;
}

const char *hy_gpu_place_map(const hy_gpu_place *place, int device, hy_ipc_map **map, hy_span *out) {
  const char *refusal = hy_device->ipc_acquire(&place->key, device, map);
  if (refusal != NULL) return refusal;
  const hy_layout *layout = place->layout_bytes > 0 ? (const hy_layout *)(place + 1) : NULL;
  *out = (hy_span){hy_device->ipc_address(*map, place->base), layout, place->offset, hy_gpu_memory(device)};
  return NULL;
}

const char *hy_gpu_place_acquire(const hy_gpu_place *place, int device, hy_ipc_map **map, hy_span *out) {
  if (hy_device->ipc_is_far(&place->key.gpu, device)) return "a PCIe host bridge lies between the GPUs";
  return hy_gpu_place_map(place, device, map, out);
}

void hy_gpu_buffer_export(const hy_buffer *data, hy_gpu_exported_buffer *out) {
  hy_span span = hy_buffer_span(data, 0);
  size_t capacity = sizeof *out - offsetof(hy_gpu_exported_buffer, place);
  *out = (hy_gpu_exported_buffer){.bytes = data->bytes, .shared = data->bytes == 0};
  if (!out->shared && hy_memory_on_device(data->memory))
    out->shared = hy_gpu_place_export(&span, data->bytes, capacity, &out->place) == NULL;
  if (data->persistent) hy_gpu_place_keep(&out->place);
}
