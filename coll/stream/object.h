/* coll/stream/object.h: what is behind an MPIX_Stream.
 * Ownership: the user's handle is one reference, and each communicator, program and queued operation holds
 * another. Threads:   the caller holds the process lock. */
#pragma once
#include "runtime/memory/device.h"
#include "runtime/object/kinds/comm.h"

typedef struct hy_stream {
  hy_object object;
  hy_user_stream *cuda; /* NULL unless it stands for a CUDA stream */
  int err;              /* the first failure of a queued operation that no call has returned yet */
  hy_cause cause;
  hy_link spare_areas; /* that work which is queued later may use: see area.h */
} hy_stream;

/* Both find the CUDA stream of a communicator, or of a request's scope. Without one, the first gives NULL. */
hy_stream *hy_stream_find(const hy_scope *scope);
int hy_stream_of(const hy_scope *scope, hy_stream **out);

static inline int hy_stream_take_error(hy_stream *stream) {
  int err = hy_error_recall(stream->err, &stream->cause);
  stream->err = MPI_SUCCESS;
  return err;
}
