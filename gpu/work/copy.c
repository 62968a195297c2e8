/* Chooses how a copy is made. One that a GPU cannot make alone, because one side is pageable or lies strided
 * on another GPU, is staged through pinned host memory. */
#include <stdlib.h>

#include "gpu/memory/cpu_access.h"
#include "gpu/memory/kind.h"
#include "gpu/work/queue.h"
#include "gpu/work/work.h"
#include "runtime/memory/pipeline.h"

/* A staged copy of up to SHORT_BYTES starts at once, so it has read a host source when hy_copy returns. */
enum { SHORT_BYTES = 64 << 10, RUNNING_LIMIT = 8, LANES = 3 };
static hy_pipeline_queue long_copies = HY_PIPELINE_QUEUE_INIT(long_copies, RUNNING_LIMIT);

typedef struct staged_copy {
  hy_pipeline pipeline;
  hy_span to, from;
} staged_copy;

static int copy_in(hy_piece *piece) {
  hy_span from = hy_piece_of(piece, &((staged_copy *)piece->pipeline)->from);
  return hy_copy(&piece->staging, &from, piece->bytes, &piece->done);
}

static int copy_out(hy_piece *piece) {
  hy_span to = hy_piece_of(piece, &((staged_copy *)piece->pipeline)->to);
  return hy_copy(&to, &piece->staging, piece->bytes, &piece->done);
}

static int copy_staged(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done) {
  static hy_stage *const stages[] = {copy_in, copy_out, NULL};
  staged_copy *copy = malloc(sizeof *copy);
  if (copy == NULL) return hy_fail_memory("a copy between host and device");
  *copy = (staged_copy){{.stages = stages,
                         .bytes = bytes,
                         .piece_bytes = HY_STAGING_BYTES,
                         .lanes = LANES,
                         .buffers = 1,
                         .near = hy_memory_on_device(from->memory) ? from->memory : to->memory,
                         .queue = bytes > SHORT_BYTES ? &long_copies : NULL},
                        *to,
                        *from};
  return hy_pipeline_run(&copy->pipeline, done);
}

/* Whether the GPU that holds `own` can also reach `other`. Only its copy engines reach another GPU. */
static bool reachable(const hy_span *own, const hy_span *other, int64_t bytes) {
  bool contiguous = own->layout == NULL && other->layout == NULL;
  if (hy_memory_on_device(other->memory)) return contiguous || other->memory.device == own->memory.device;
  if (other->memory.kind == HY_MEMORY_STAGING) return true;
  return contiguous && bytes > SHORT_BYTES && hy_gpu_is_pinned(hy_span_address(other), bytes);
}

int hy_gpu_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done) {
  if (bytes == 0 || hy_gpu_copy_by_cpu(to, from, bytes)) return MPI_SUCCESS;
  const hy_span *own = hy_memory_on_device(to->memory) ? to : from;
  if (!reachable(own, own == to ? from : to, bytes)) return copy_staged(to, from, bytes, done);
  return hy_gpu_queue_copy(own->memory.device, to, from, bytes, NULL, 0, done);
}
