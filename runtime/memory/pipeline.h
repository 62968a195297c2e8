/* runtime/memory/pipeline.h: moves data piece by piece through staging buffers. Each piece passes through
 * the same stages, such as "copy from the GPU" and then "send". A lane carries one piece at a time in a
 * buffer of its own, so with several lanes the stages overlap. Messages, copies, reductions and file
 * accesses all stage their data this way.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/memory/memory.h"

enum { HY_PIPELINE_LANES = 4 };

typedef struct hy_pipeline hy_pipeline;

typedef struct hy_piece {
  hy_completion done; /* a stage that returns HY_PENDING ends by running it */
  hy_pipeline *pipeline;
  int64_t offset, bytes; /* in the whole */
  hy_span staging;       /* the lane's buffer; its base is NULL if there is none */
  int lane, next_stage;
} hy_piece;

/* Follows the HY_PENDING rule, with piece->done as the completion. */
typedef int hy_stage(hy_piece *piece);

/* Bounds the staging memory of a class of pipelines: only so many run at once, and the rest wait in order. */
typedef struct hy_pipeline_queue {
  int vacancies;
  hy_link waiting;
  bool admitting;
} hy_pipeline_queue;
#define HY_PIPELINE_QUEUE_INIT(queue, running) \
  { (running), HY_LIST_INIT((queue).waiting), false }

struct hy_pipeline {
  /* The caller sets these, and leaves the rest zero. */
  hy_stage *const *stages;    /* ends with NULL */
  int64_t bytes, piece_bytes; /* empty data is one empty piece */
  int lanes;                  /* at most HY_PIPELINE_LANES */
  int buffers;                /* how many pieces a lane's buffer holds; 0 for no staging */
  hy_memory near;             /* the memory that the staged data comes from or goes to */
  bool stages_on_device;      /* the buffers are on the GPU of `near`, unless that is full */
  hy_pipeline_queue *queue;   /* NULL to start at once */
  /* After a failure no further stage starts, unless this is set because a peer expects every piece. */
  bool runs_after_failure;
  void (*cleanup)(hy_pipeline *self); /* optional; runs at the end */

  int err; /* the first failure; stages may read it */
  hy_cause cause;
  int64_t started_bytes;
  int busy_lanes;
  hy_completion *done;
  hy_link link; /* in the queue */
  hy_piece pieces[HY_PIPELINE_LANES];
};

/* Follows the HY_PENDING rule. The pipeline is the first member of a block from malloc, which it frees at the
 * end. Pieces start in order. */
int hy_pipeline_run(hy_pipeline *pipeline, hy_completion *done);

/* For a stage that finds the end of the data: the pieces that have started are the last. */
static inline void hy_pipeline_cut_short(hy_pipeline *pipeline) { pipeline->started_bytes = pipeline->bytes; }

/* Where the piece lies in a span that starts at the whole's first byte. */
static inline hy_span hy_piece_of(const hy_piece *piece, const hy_span *whole) {
  hy_span part = *whole;
  part.offset += piece->offset;
  return part;
}
