#include "runtime/memory/pipeline.h"

#include <stdlib.h>

static int64_t buffer_bytes(const hy_pipeline *pipeline) {
  return pipeline->buffers * hy_min(pipeline->piece_bytes, pipeline->bytes);
}

static int acquire_buffer(const hy_pipeline *pipeline, hy_span *out) {
  if (pipeline->buffers == 0) return MPI_SUCCESS;
  if (pipeline->stages_on_device) {
    int err = hy_device->staging_acquire(pipeline->near.device, buffer_bytes(pipeline), out);
    if (err == MPI_SUCCESS || buffer_bytes(pipeline) > HY_STAGING_BYTES) return err;
  }
  return hy_staging_acquire(pipeline->near, buffer_bytes(pipeline), out);
}

static void release_buffer(const hy_pipeline *pipeline, const hy_span *buffer) {
  if (hy_memory_on_device(buffer->memory))
    hy_device->scratch_release(buffer);
  else if (buffer->base != NULL)
    hy_staging_release(buffer, buffer_bytes(pipeline));
}

static void take_next_piece(hy_piece *piece) {
  hy_pipeline *pipeline = piece->pipeline;
  piece->offset = pipeline->started_bytes;
  piece->bytes = hy_min(pipeline->piece_bytes, pipeline->bytes - piece->offset);
  piece->next_stage = 0;
  pipeline->started_bytes += piece->bytes;
}

/* Runs the lane's stages until one is pending. `err` is the outcome of the previous one. */
static void advance(hy_piece *piece, int err) {
  hy_pipeline *pipeline = piece->pipeline;
  while (err != HY_PENDING) {
    hy_error_note(&pipeline->err, &pipeline->cause, err);
    hy_stage *stage = pipeline->stages[piece->next_stage++];
    if ((pipeline->err != MPI_SUCCESS && !pipeline->runs_after_failure) ||
        (stage == NULL && pipeline->started_bytes == pipeline->bytes)) {
      pipeline->busy_lanes--;
      return;
    }
    if (stage == NULL) take_next_piece(piece);
    err = stage != NULL ? stage(piece) : MPI_SUCCESS;
  }
}

/* Returns the pipeline's outcome. */
static int destroy(hy_pipeline *pipeline) {
  for (int lane = 0; lane < pipeline->lanes; lane++)
    release_buffer(pipeline, &pipeline->pieces[lane].staging);
  if (pipeline->queue != NULL) pipeline->queue->vacancies++;
  if (pipeline->cleanup != NULL) pipeline->cleanup(pipeline);
  int err = hy_error_recall(pipeline->err, &pipeline->cause);
  free(pipeline);
  return err;
}

static void on_stage_done(hy_completion *done, int err);

static int start(hy_pipeline *pipeline) {
  if (pipeline->queue != NULL) pipeline->queue->vacancies--;
  int lane = 0;
  do {
    hy_piece *piece = &pipeline->pieces[lane];
    *piece = (hy_piece){.done = {on_stage_done}, .pipeline = pipeline, .lane = lane};
    take_next_piece(piece);
    pipeline->busy_lanes++;
    advance(piece, acquire_buffer(pipeline, &piece->staging));
  } while (++lane < pipeline->lanes && pipeline->started_bytes < pipeline->bytes);
  return pipeline->busy_lanes > 0 ? HY_PENDING : destroy(pipeline);
}

static void admit_waiting(hy_pipeline_queue *queue) {
  if (queue->admitting) return; /* a completion below has led here again */
  queue->admitting = true;
  while (queue->vacancies > 0 && !hy_list_empty(&queue->waiting)) {
    hy_pipeline *pipeline = HY_CONTAINER(queue->waiting.next, hy_pipeline, link);
    hy_completion *done = pipeline->done;
    hy_list_remove(&pipeline->link);
    hy_completion_follow(done, start(pipeline));
  }
  queue->admitting = false;
}

static void on_stage_done(hy_completion *done, int err) {
  hy_piece *piece = HY_CONTAINER(done, hy_piece, done);
  hy_pipeline *pipeline = piece->pipeline;
  advance(piece, err);
  if (pipeline->busy_lanes > 0) return;
  hy_pipeline_queue *queue = pipeline->queue;
  hy_completion *whole = pipeline->done;
  whole->run(whole, destroy(pipeline));
  if (queue != NULL) admit_waiting(queue);
}

int hy_pipeline_run(hy_pipeline *pipeline, hy_completion *done) {
  hy_pipeline_queue *queue = pipeline->queue;
  pipeline->done = done;
  if (queue == NULL || (queue->vacancies > 0 && hy_list_empty(&queue->waiting))) return start(pipeline);
  hy_list_append(&queue->waiting, &pipeline->link);
  return HY_PENDING;
}
