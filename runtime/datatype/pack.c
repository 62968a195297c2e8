/* MPI_Pack and its relatives, on any memory. */
#include <inttypes.h>
#include <string.h>

#include "runtime/datatype/calls.h"
#include "runtime/datatype/signature.h"
#include "runtime/object/check.h"

/* A piece in host memory stays in the cache between its two passes. */
enum { HOST_PIECE_BYTES = 32 * 1024 };

/* Checks the packed buffer, and waits for the application's GPU work on both. */
static inline int prepare(const hy_buffer *data, const void *packed, int64_t capacity, int64_t position,
                          int64_t bytes, hy_span *out) {
  if (position < 0 || position > capacity)
    return hy_fail(MPI_ERR_ARG, "position is %" PRId64 ", and the packed buffer has %" PRId64 " bytes",
                   position, capacity);
  if (bytes > capacity - position)
    return hy_fail(MPI_ERR_TRUNCATE,
                   "the data takes %" PRId64 " bytes, and the packed buffer has %" PRId64 " after position",
                   bytes, capacity - position);
  *out = (hy_span){0};
  if (bytes == 0) return MPI_SUCCESS;
  if (packed == NULL) return hy_fail(MPI_ERR_BUFFER, "the packed buffer is NULL");
  hy_buffer flat;
  int err = hy_check_buffer("the packed buffer", (char *)((uintptr_t)packed + position), bytes, hy_type_byte,
                            &flat);
  if (err != MPI_SUCCESS) return err;
  *out = hy_buffer_span(&flat, 0);
  err = hy_memory_order_now(data->memory);
  return err == MPI_SUCCESS ? hy_memory_order_now(out->memory) : err;
}

static inline int move_native(const hy_buffer *data, const void *packed, int64_t capacity, int64_t *position,
                              bool packing) {
  hy_span flat, typed = hy_buffer_span(data, 0);
  int err = prepare(data, packed, capacity, *position, data->bytes, &flat);
  if (err != MPI_SUCCESS || data->bytes == 0) return err;
  if (hy_memory_on_device(flat.memory) || hy_memory_on_device(typed.memory) || flat.layout != NULL)
    err = hy_copy_now(packing ? &flat : &typed, packing ? &typed : &flat, data->bytes);
  else if (packing)
    hy_layout_pack(flat.base, typed.base, typed.layout, 0, data->bytes);
  else
    hy_layout_unpack(typed.base, typed.layout, 0, flat.base, data->bytes);
  if (err == MPI_SUCCESS) *position += data->bytes;
  return err;
}

int hy_pack(const hy_buffer *data, void *packed, int64_t capacity, int64_t *position) {
  return move_native(data, packed, capacity, position, true);
}

int hy_unpack(const void *packed, int64_t capacity, int64_t *position, const hy_buffer *data) {
  return move_native(data, packed, capacity, position, false);
}

static int total_size(int64_t count, int64_t element_bytes, int64_t *size) {
  if (!__builtin_mul_overflow(count, element_bytes, size)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_VALUE_TOO_LARGE, "incount is %" PRId64 ", which is over 2^63 bytes", count);
}

int hy_pack_size(int64_t count, const hy_type *type, int64_t *size) {
  return total_size(count, type->size, size);
}

int hy_pack_external_size(const char *datarep, int64_t count, const hy_type *type, int64_t *size) {
  if (strcmp(datarep, "external32") != 0)
    return hy_fail(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\", and only \"external32\" can be packed",
                   datarep);
  return total_size(count, type->external_size, size);
}

/* Each piece passes through the two halves of a staging buffer. No element is wider in external32. */
static int convert_pieces(const hy_buffer *data, int64_t total, hy_span flat, const hy_span *staging,
                          bool packing) {
  bool on_device = hy_memory_on_device(data->memory) || hy_memory_on_device(flat.memory);
  int64_t piece = on_device ? HY_STAGING_BYTES / 2 : HOST_PIECE_BYTES, start = flat.offset;
  hy_span typed = hy_buffer_span(data, 0), native = *staging, external = *staging;
  external.base += piece;
  int err = MPI_SUCCESS;
  while (typed.offset < total && err == MPI_SUCCESS) {
    int64_t limit = typed.offset + hy_min(piece, total - typed.offset);
    int64_t bytes = hy_signature_measure(data->type, limit, HY_IN_BYTES, HY_IN_BYTES) - typed.offset;
    int64_t flat_bytes =
        start + hy_signature_measure(data->type, limit, HY_IN_BYTES, HY_IN_EXTERNAL_BYTES) - flat.offset;
    err = packing ? hy_copy_now(&native, &typed, bytes) : hy_copy_now(&external, &flat, flat_bytes);
    if (err == MPI_SUCCESS)
      err = hy_external_convert(data->type, typed.offset, bytes, native.base, external.base, packing);
    if (err == MPI_SUCCESS)
      err = packing ? hy_copy_now(&flat, &external, flat_bytes) : hy_copy_now(&typed, &native, bytes);
    typed.offset += bytes;
    flat.offset += flat_bytes;
  }
  return err;
}

int hy_external_copy(const hy_buffer *data, int64_t bytes, const hy_span *external, bool to_external) {
  hy_span staging;
  int err = hy_staging_acquire(hy_memory_on_device(data->memory) ? data->memory : external->memory,
                               HY_STAGING_BYTES, &staging);
  if (err != MPI_SUCCESS) return err;
  err = convert_pieces(data, bytes, *external, &staging, to_external);
  hy_staging_release(&staging, HY_STAGING_BYTES);
  return err;
}

static int move_external(const char *datarep, const hy_buffer *data, const void *packed, int64_t capacity,
                         int64_t *position, bool packing) {
  hy_span flat;
  int64_t bytes = 0;
  int err = hy_pack_external_size(datarep, data->count, data->type, &bytes);
  if (err == MPI_SUCCESS) err = prepare(data, packed, capacity, *position, bytes, &flat);
  if (err != MPI_SUCCESS || bytes == 0) return err;
  err = hy_external_copy(data, data->bytes, &flat, packing);
  if (err == MPI_SUCCESS) *position += bytes;
  return err;
}

int hy_pack_external(const char *datarep, const hy_buffer *data, void *packed, int64_t capacity,
                     int64_t *position) {
  return move_external(datarep, data, packed, capacity, position, true);
}

int hy_unpack_external(const char *datarep, const void *packed, int64_t capacity, int64_t *position,
                       const hy_buffer *data) {
  return move_external(datarep, data, packed, capacity, position, false);
}
