#include "coll/stream/descriptor.h"

#include <stdlib.h>
#include <string.h>

/* One element describes them all, except in an array section. Returns the bits that limit the width of an
 * access. */
static uint64_t list_runs(const hy_buffer *data, struct MPIX_ABI_Prequest *fields, hy_bytes *runs) {
  hy_span span = hy_buffer_span(data, 0);
  fields->buffer = span.layout == NULL ? hy_span_address(&span) : span.base;
  if (span.layout == NULL || data->bytes == 0) return (uintptr_t)fields->buffer;
  fields->element_bytes = data->type->placed ? data->bytes : data->type->size;
  fields->extent = data->type->extent;
  hy_cursor cursor = hy_cursor_over(span.layout, span.offset, fields->element_bytes);
  int64_t offset = 0;
  for (hy_run run; hy_cursor_next(&cursor, &run); offset += run.bytes, fields->run_count++)
    hy_bytes_append(runs, (int64_t[]){offset, run.displacement}, 2 * sizeof(int64_t));
  return (uintptr_t)span.base | span.offset | hy_layout_unit(span.layout);
}

int hy_descriptor_upload(hy_program *program, const struct MPIX_ABI_Prequest *fields, const hy_buffer *data,
                         MPIX_Prequest *out) {
  struct MPIX_ABI_Prequest head = *fields;
  hy_bytes runs = {0};
  uint64_t bits = list_runs(data, &head, &runs) | head.partition_bytes | head.parts * head.part_bytes;
  head.unit = 1 << __builtin_ctzll(bits | HY_LAYOUT_MAX_UNIT);
  if (head.unit == 2) head.unit = 1; /* mpi-ext.h has no code for that width */

  size_t words_at = sizeof head + hy_bytes_size(&runs),
         bytes = words_at + 2 * (size_t)head.partitions * sizeof(uint32_t);
  hy_span to;
  char *image = calloc(1, bytes);
  int err = image != NULL ? hy_program_reserve(program, HY_AREA_DEVICE, (int64_t)bytes, &to)
                          : hy_fail_memory("an MPIX_Prequest");
  if (err == MPI_SUCCESS) {
    head.runs = (const int64_t *)(void *)(to.base + sizeof head);
    head.claimed = (uint32_t *)(void *)(to.base + words_at);
    head.moved = head.claimed + head.partitions;
    memcpy(image, &head, sizeof head);
    memcpy(image + sizeof head, hy_bytes_front(&runs), hy_bytes_size(&runs));
    hy_span from = hy_span_of_host(image);
    err = hy_copy_now(&to, &from, (int64_t)bytes);
  }
  if (err == MPI_SUCCESS) *out = (MPIX_Prequest)(void *)to.base;
  free(image);
  hy_bytes_free(&runs);
  return err;
}
