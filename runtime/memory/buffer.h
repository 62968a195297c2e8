/* runtime/memory/buffer.h: a user's (address, count, datatype), classified once at the entry point.
 * Ownership: a buffer borrows its datatype. Whoever keeps it past the call acquires the type. */
#pragma once
#include "runtime/datatype/type.h"
#include "runtime/memory/memory.h"

typedef struct hy_buffer {
  char *address; /* as the user gave it, so it may be MPI_BOTTOM */
  hy_type *type;
  int64_t count;
  int64_t bytes;
  hy_memory memory;
  bool ordered;    /* the application's earlier GPU work on it has already been waited for */
  bool persistent; /* a persistent request uses it again and again, so peers' mappings may last as long as
                      that */
  int64_t skip;    /* packed bytes before the part that is meant; see hy_buffer_range */
} hy_buffer;

static inline hy_buffer hy_buffer_in(hy_memory memory, const void *address, int64_t count, hy_type *type) {
  hy_buffer buffer = {(char *)address, type, count, count * type->size, memory, false, false, 0};
  return buffer;
}

/* Field by field: a wide load of what was just stored in narrow pieces stalls for as long as a short send
 * takes. */
static inline void hy_buffer_assign(hy_buffer *to, const hy_buffer *from) {
  *to = hy_buffer_in(from->memory, from->address, from->count, from->type);
  to->bytes = from->bytes;
  to->ordered = from->ordered;
  to->persistent = from->persistent;
  to->skip = from->skip;
}

static inline hy_buffer hy_buffer_of_bytes(const void *host_address, int64_t bytes) {
  hy_memory host = {HY_MEMORY_HOST, 0};
  return hy_buffer_in(host, host_address, bytes, hy_type_byte);
}

static inline hy_buffer hy_buffer_classify(const void *address, int64_t count, hy_type *type) {
  hy_memory host = {HY_MEMORY_HOST, 0};
  bool empty = HY_LIKELY(hy_device == NULL) || count == 0 || type->size == 0;
  return hy_buffer_in(empty ? host : hy_memory_classify((const char *)address + type->true_lb), address,
                      count, type);
}

static inline bool hy_buffer_contiguous(const hy_buffer *buffer) {
  return hy_type_is_run(buffer->type, buffer->count);
}

static inline hy_span hy_buffer_span(const hy_buffer *buffer, int64_t offset) {
  bool contiguous = hy_buffer_contiguous(buffer);
  hy_span span = {buffer->address + (contiguous ? buffer->type->true_lb : 0),
                  contiguous ? NULL : buffer->type->layout, buffer->skip + offset, buffer->memory};
  return span;
}

/* The first byte of a contiguous buffer. */
static inline char *hy_buffer_start(const hy_buffer *buffer) {
  return buffer->address + buffer->type->true_lb + buffer->skip;
}

/* Any range of the packed bytes, for transfers and copies. `count` stays that of the whole. */
static inline hy_buffer hy_buffer_range(const hy_buffer *whole, int64_t offset, int64_t bytes) {
  hy_buffer slice = *whole;
  slice.skip += offset;
  slice.bytes = bytes;
  return slice;
}

/* Packs the data into host memory, waiting for the GPU if it must. */
static inline int hy_buffer_snapshot(const hy_buffer *data, void *packed) {
  hy_span to = hy_span_of_host(packed), from = hy_buffer_span(data, 0);
  int err = hy_memory_order_now(data->memory);
  return err == MPI_SUCCESS ? hy_copy_now(&to, &from, data->bytes) : err;
}
