/* An access by one rank. Host data goes to or from the file in one piece. Device data passes through pinned
 * buffers, one of which the GPU fills or empties while the system call has the other. */
#include "io/access/access.h"
#include "runtime/memory/pipeline.h"

enum { LANES = 2 };

typedef struct file_call {
  hy_work work;
  const hy_piece *piece;
  int64_t moved; /* how much of the piece the file gave or took */
} file_call;

typedef struct lone_access {
  hy_pipeline pipeline;
  hy_io *access;
  file_call calls[LANES];
} lone_access;

static lone_access *owner_of(const hy_piece *piece) { return (lone_access *)piece->pipeline; }

static int read_or_write(hy_work *work) {
  file_call *call = HY_CONTAINER(work, file_call, work);
  const hy_piece *piece = call->piece;
  const hy_io *access = owner_of(piece)->access;
  const hy_file *file = access->file;
  hy_span span = piece->staging.base != NULL ? piece->staging : hy_buffer_span(&access->memory, 0);
  hy_host_data data = {span.base, span.layout, span.offset};
  hy_region part = hy_region_part(&access->region, piece->offset, piece->bytes);
  if (!hy_io_writes(access)) return hy_disk_read(&file->disk, &part, data, file->atomic, &call->moved);
  call->moved = piece->bytes;
  return hy_disk_write(&file->disk, &part, data, file->atomic);
}

static int fetch(hy_piece *piece) {
  const hy_io *access = owner_of(piece)->access;
  if (piece->staging.base == NULL || !hy_io_writes(access)) return MPI_SUCCESS;
  return hy_io_copy(access, piece->offset, &piece->staging, piece->bytes, &piece->done);
}

static int call_system(hy_piece *piece) {
  lone_access *self = owner_of(piece);
  file_call *call = &self->calls[piece->lane];
  *call = (file_call){.work.run = read_or_write, .piece = piece};
  return hy_file_call(self->access->file, &call->work, self->access->background, &piece->done);
}

static int deliver(hy_piece *piece) {
  hy_io *access = owner_of(piece)->access;
  int64_t moved = owner_of(piece)->calls[piece->lane].moved;
  access->moved += moved;
  if (moved < piece->bytes) hy_pipeline_cut_short(piece->pipeline);
  if (piece->staging.base == NULL || hy_io_writes(access)) return MPI_SUCCESS;
  return hy_io_copy(access, piece->offset, &piece->staging, moved, &piece->done);
}

static void finish(hy_completion *step, int err) {
  hy_io *access = HY_CONTAINER(step, hy_io, step);
  hy_io_note(access, err);
  hy_io_complete(access);
}

void hy_io_start_independent(hy_io *access) {
  static hy_stage *const stages[] = {fetch, call_system, deliver, NULL};
  if (access->err != MPI_SUCCESS || access->region.bytes == 0) {
    hy_io_complete(access);
    return;
  }
  bool staged = hy_memory_on_device(access->memory.memory);
  lone_access *self = hy_allocate_or_abort(sizeof *self);
  self->access = access;
  self->pipeline = (hy_pipeline){.stages = stages,
                                 .bytes = access->region.bytes,
                                 .piece_bytes = staged ? HY_STAGING_BYTES : access->region.bytes,
                                 .lanes = LANES,
                                 .buffers = staged,
                                 .near = access->memory.memory};
  access->step.run = finish;
  hy_completion_follow(&access->step, hy_pipeline_run(&self->pipeline, &access->step));
}
