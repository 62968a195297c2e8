/* An access by one rank. Device data passes through pinned buffers, one of which the GPU fills or empties
 * while the kernel has the other. */
#include <stdlib.h>

#include "io/access/access.h"
#include "runtime/base/error.h"

typedef struct lane {
  hy_strand strand;
  hy_work task;
  hy_span staging; /* unused for host data */
  hy_region piece;
  int64_t index, moved; /* where the piece starts in the access, and how much of it the file gave or took */
} lane;

typedef struct pipeline {
  hy_join join;
  hy_io *access;
  int64_t assigned;
  lane lanes[2];
} pipeline;

static int move_piece(hy_work *task) {
  lane *l = HY_CONTAINER(task, lane, task);
  const hy_io *access = l->strand.access;
  hy_span span = l->staging.base != NULL ? l->staging : hy_buffer_span(&access->memory, 0);
  hy_host_data data = {span.base, span.layout, span.offset};
  const hy_file *file = access->file;
  if (!hy_io_writes(access)) return hy_disk_read(&file->disk, &l->piece, data, file->atomic, &l->moved);
  l->moved = l->piece.bytes;
  return hy_disk_write(&file->disk, &l->piece, data, file->atomic);
}

enum { FETCH, MOVE, DELIVER, STAGES };

static int step(hy_strand *strand) {
  lane *l = HY_CONTAINER(strand, lane, strand);
  pipeline *p = HY_CONTAINER(strand->join, pipeline, join);
  hy_io *access = strand->access;
  bool staged = l->staging.base != NULL, writing = hy_io_writes(access);
  int stage = strand->stage;
  strand->stage = (stage + 1) % STAGES;
  if (access->err != MPI_SUCCESS) return hy_strand_end(strand);
  if (stage == MOVE) return hy_file_call(access->file, &l->task, access->background, &strand->resume);
  if (stage == DELIVER) {
    access->moved += l->moved;
    if (l->moved < l->piece.bytes) p->assigned = access->region.bytes;
    return staged && !writing && l->moved > 0
               ? hy_io_copy(access, l->index, &l->staging, l->moved, &strand->resume)
               : MPI_SUCCESS;
  }
  int64_t left = access->region.bytes - p->assigned;
  if (left == 0) return hy_strand_end(strand);
  l->index = p->assigned;
  l->piece = hy_region_part(&access->region, l->index, staged ? hy_min(left, HY_STAGING_BYTES) : left);
  p->assigned += l->piece.bytes;
  return staged && writing ? hy_io_copy(access, l->index, &l->staging, l->piece.bytes, &strand->resume)
                           : MPI_SUCCESS;
}

static void finish(hy_join *join) {
  pipeline *p = HY_CONTAINER(join, pipeline, join);
  hy_io *access = p->access;
  for (size_t i = 0; i < HY_LENGTH(p->lanes); i++)
    if (p->lanes[i].staging.base != NULL) hy_staging_release(&p->lanes[i].staging);
  free(p);
  hy_io_complete(access);
}

void hy_io_alone(hy_io *access) {
  pipeline *p = hy_allocate_or_abort(sizeof *p);
  p->join = (hy_join){1, finish};
  p->access = access;
  for (size_t i = 0; i < HY_LENGTH(p->lanes) && p->assigned < access->region.bytes; i++) {
    lane *l = &p->lanes[i];
    l->task.run = move_piece;
    if (hy_memory_on_device(access->memory.memory))
      hy_io_note(access, hy_staging_acquire(access->memory.memory, &l->staging));
    hy_strand_start(&l->strand, step, access, &p->join);
  }
  hy_join_release(&p->join);
}
