#include "runtime/diagnosis/check/buffers.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/diagnosis/where/stack.h"
#include "runtime/engine/lock.h"
#include "runtime/job/bytes.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/comm.h"

/* The addresses that a buffer covers. */
typedef struct footprint {
  hy_buffer data;
  intptr_t low, high;
  hy_bytes runs; /* sorted, with addresses as displacements; empty until they are needed */
} footprint;

typedef struct watch {
  hy_request_kind kind; /* which the request points at */
  const hy_request_kind *own_kind;
  void (*own_destroy)(hy_object *);
  footprint place;
  hy_call_site made;
  bool receiving, in_flight;
  uint64_t checksum; /* of a send in flight */
  hy_link link;      /* of a receive in flight */
} watch;

static hy_link receives = HY_LIST_INIT(receives);

static watch *watch_of(const hy_request *request) { return HY_CONTAINER(request->kind, watch, kind); }

static footprint footprint_of(const hy_buffer *data) {
  hy_span span = hy_buffer_span(data, 0);
  int64_t low = span.offset, high = low + data->bytes;
  if (span.layout != NULL) hy_layout_bounds(span.layout, span.offset, data->bytes, &low, &high);
  return (footprint){.data = *data, .low = (intptr_t)span.base + low, .high = (intptr_t)span.base + high};
}

static int compare_runs(const void *left, const void *right) {
  int64_t a = ((const hy_run *)left)->displacement, b = ((const hy_run *)right)->displacement;
  return (a > b) - (a < b);
}

/* Returns the end of the runs, which start at the front of place->runs. */
static const hy_run *list_runs(footprint *place) {
  if (hy_bytes_size(&place->runs) == 0) {
    hy_span span = hy_buffer_span(&place->data, 0);
    hy_cursor cursor = hy_cursor_over(span.layout, span.offset, place->data.bytes);
    for (hy_run run; hy_cursor_next(&cursor, &run);) {
      run.displacement += (intptr_t)span.base;
      hy_bytes_append(&place->runs, &run, sizeof run);
    }
    qsort(hy_bytes_front(&place->runs), hy_bytes_size(&place->runs) / sizeof(hy_run), sizeof(hy_run),
          compare_runs);
  }
  return (const void *)(hy_bytes_front(&place->runs) + hy_bytes_size(&place->runs));
}

/* Returns whether they share a byte, and the address of the first. */
static bool overlap(footprint *one, footprint *other, int64_t *address) {
  if (one->low >= other->high || other->low >= one->high) return false;
  const hy_run *a_end = list_runs(one), *b_end = list_runs(other);
  const hy_run *a = (const void *)hy_bytes_front(&one->runs), *b = (const void *)hy_bytes_front(&other->runs);
  while (a < a_end && b < b_end) {
    *address = hy_max(a->displacement, b->displacement);
    if (a->displacement + a->bytes <= *address)
      a++;
    else if (b->displacement + b->bytes <= *address)
      b++;
    else
      return true;
  }
  return false;
}

static void check_overlaps(footprint *place) {
  HY_LIST_EACH (link, &receives) {
    watch *earlier = HY_CONTAINER(link, watch, link);
    int64_t address = 0;
    if (!overlap(place, &earlier->place, &address)) continue;
    char message[MPI_MAX_ERROR_STRING];
    snprintf(message, sizeof message,
             "%s: the buffer overlaps, at 0x%" PRIx64
             ", that of a receive request that has not been completed",
             hy_thread.call, (uint64_t)address);
    hy_job_fail(MPI_ERR_BUFFER, message, &earlier->made);
  }
}

void hy_buffers_check_receive(const hy_buffer *data, int peer) {
  if (data->bytes == 0 || peer == MPI_PROC_NULL) return;
  footprint place = footprint_of(data);
  check_overlaps(&place);
  hy_bytes_free(&place.runs);
}

/* Device memory is not read, because that would wait for the GPU. */
static uint64_t checksum_of(const hy_buffer *data) {
  uint64_t sum = 0, piece[512];
  for (int64_t done = 0; done < data->bytes && !hy_memory_on_device(data->memory); done += sizeof piece) {
    int64_t bytes = hy_min(data->bytes - done, sizeof piece), words = (bytes + 7) / 8;
    hy_span to = hy_span_of_host(piece), from = hy_buffer_span(data, done);
    piece[words - 1] = 0;
    hy_copy_on_host(&to, &from, bytes);
    for (int64_t i = 0; i < words; i++) sum = hy_hash(sum, piece[i]);
  }
  return sum;
}

static void begin_flight(watch *self) {
  self->in_flight = true;
  if (self->receiving) {
    check_overlaps(&self->place);
    hy_list_append(&receives, &self->link);
  } else {
    self->checksum = checksum_of(&self->place.data);
  }
}

static void end_flight(watch *self) {
  if (self->in_flight && self->receiving) hy_list_remove(&self->link);
  self->in_flight = false;
}

static int start(hy_request *request) {
  watch *self = watch_of(request);
  begin_flight(self);
  int err = self->own_kind->start(request);
  if (err != MPI_SUCCESS) end_flight(self);
  return err;
}

static int query(hy_request *request, bool last) {
  watch *self = watch_of(request);
  if (self->in_flight && !self->receiving && checksum_of(&self->place.data) != self->checksum) {
    char message[MPI_MAX_ERROR_STRING];
    snprintf(message, sizeof message, "%s: the buffer of a send request has changed since the send began",
             hy_thread.call);
    hy_job_fail(MPI_ERR_BUFFER, message, &self->made);
  }
  end_flight(self);
  return self->own_kind->query != NULL ? self->own_kind->query(request, last) : MPI_SUCCESS;
}

static void destroy(hy_object *object) {
  hy_request *request = (hy_request *)object;
  watch *self = watch_of(request);
  end_flight(self);
  request->kind = self->own_kind;
  self->own_destroy(object);
  hy_object_release(&self->place.data.type->object);
  hy_bytes_free(&self->place.runs);
  free(self);
}

/* A stream runs it, so the program's kernels may write its buffer after the start. */
static bool is_for_stream(const hy_request *request) {
  return request->kind->start != NULL &&
         ((const hy_comm *)request->scope)->extensions[HY_COMM_STREAM] != NULL;
}

void hy_buffers_watch(hy_request *request, const hy_buffer *data, bool receiving, int peer,
                      const void *return_address) {
  if (data->bytes == 0 || peer == MPI_PROC_NULL || is_for_stream(request)) return;
  watch *self = hy_allocate_or_abort(sizeof *self);
  *self = (watch){.kind = *request->kind,
                  .own_kind = request->kind,
                  .own_destroy = request->object.destroy,
                  .place = footprint_of(data),
                  .made = hy_call_site_of("request", hy_thread.call, return_address),
                  .receiving = receiving};
  hy_object_acquire(&data->type->object);
  self->kind.query = query;
  if (self->kind.start != NULL) self->kind.start = start;
  request->kind = &self->kind;
  request->object.destroy = destroy;
  if (request->active) begin_flight(self);
}
