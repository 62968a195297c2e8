#include "coll/stream/batch.h"

#include "coll/stream/matched.h"
#include "coll/stream/prequest.h"
#include "coll/stream/staged.h"

static int phase_count(const hy_program *program) { return HY_COUNT(hy_phase, program->phases); }
static const hy_phase *phase_at(const hy_program *program, int index) {
  return &HY_ITEMS(hy_phase, program->phases)[index];
}

/* The first that has messages or a reduction, or else the last. */
static int shared_phase(const hy_program *program) {
  int index = 0;
  for (; index < phase_count(program) - 1; index++) {
    const hy_phase *phase = phase_at(program, index);
    if (hy_bytes_size(&phase->sides) + hy_bytes_size(&phase->relayed) > 0 || phase->reduction.bytes > 0)
      break;
  }
  return index;
}

static void add_program(hy_batch *batch, hy_program *program) {
  hy_program_begin_queueing(program);
  hy_phase_merge(&batch->shared, phase_at(program, shared_phase(program)));
  hy_bytes_append(&batch->programs, &program, sizeof(hy_program *));
}

void hy_batch_add(hy_batch *batch, hy_request *request, MPI_Status *status) {
  const hy_matched *matched = hy_matched_of(request);
  if (matched != NULL) {
    add_program(batch, matched->program);
    hy_status_write(&matched->status, status);
    if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
    return;
  }
  hy_prequest *prequest = hy_prequest_of(request);
  hy_program *program = prequest != NULL ? hy_prequest_program(prequest) : hy_staged_program(request);
  if (program != NULL) add_program(batch, program);
  hy_relayed relayed = {request, status};
  HY_APPEND(batch->shared.relayed, relayed);
}

static int relay(hy_stream *stream, const hy_phase *phase, int actions) {
  int count = HY_COUNT(hy_relayed, phase->relayed);
  return count > 0 ? hy_relay_add(stream, actions, HY_ITEMS(hy_relayed, phase->relayed), count) : MPI_SUCCESS;
}

/* A side whose partner has been started earlier in the same stream need not wait for that. */
static int wait_for_sides(hy_stream *stream, const hy_phase *phase) {
  hy_bytes awaited = {0};
  for (int i = 0; i < HY_COUNT(hy_round_side, phase->sides); i++) {
    const hy_round_side *side = &HY_ITEMS(hy_round_side, phase->sides)[i];
    const hy_round_flags *partner = HY_ITEMS(hy_round_flags *, phase->partners)[i];
    if (partner == NULL || (int32_t)(partner->queued_starts - side->own->queued_starts) < 0)
      hy_bytes_append(&awaited, &(uint32_t *){&side->own->started.word}, sizeof(uint32_t *));
    if (side->other == NULL) hy_bytes_append(&awaited, &(uint32_t *){&side->own->sent}, sizeof(uint32_t *));
  }
  int err = hy_device->stream_work->wait(stream->cuda, HY_ITEMS(uint32_t *, awaited),
                                         HY_COUNT(uint32_t *, awaited));
  hy_bytes_free(&awaited);
  return err;
}

/* With both actions, one trigger serves the relayed messages. They start before any wait. */
static int run_phase(hy_stream *stream, const hy_phase *phase, int actions) {
  const hy_stream_work *work = hy_device->stream_work;
  const hy_round_side *sides = HY_ITEMS(hy_round_side, phase->sides);
  int side_count = HY_COUNT(hy_round_side, phase->sides), err = MPI_SUCCESS;
  if ((actions & HY_STARTS) != 0) {
    for (int i = 0; i < side_count; i++) sides[i].own->queued_starts++;
    err = work->start(stream->cuda, HY_ITEMS(hy_stream_copy, phase->before),
                      HY_COUNT(hy_stream_copy, phase->before), sides, side_count);
  }
  if (err == MPI_SUCCESS) err = relay(stream, phase, actions);
  if (err != MPI_SUCCESS || (actions & HY_WAITS) == 0) return err;
  err = wait_for_sides(stream, phase);
  if (err == MPI_SUCCESS)
    err = work->finish(stream->cuda, HY_ITEMS(hy_stream_copy, phase->after),
                       HY_COUNT(hy_stream_copy, phase->after), sides, side_count);
  if (err != MPI_SUCCESS) return err;
  return work->finish(stream->cuda, HY_ITEMS(hy_stream_copy, phase->ends),
                      HY_COUNT(hy_stream_copy, phase->ends), NULL, 0);
}

static int reduce(const hy_program *program, int index) {
  const hy_stream_reduction *reduction = &phase_at(program, index)->reduction;
  return reduction->bytes > 0 ? hy_device->stream_work->reduce(program->stream->cuda, reduction)
                              : MPI_SUCCESS;
}

static int run_phases(const hy_program *program, int first, int end) {
  int err = MPI_SUCCESS;
  for (int i = first; i < end && err == MPI_SUCCESS; i++) {
    err = run_phase(program->stream, phase_at(program, i), HY_STARTS | HY_WAITS);
    if (err == MPI_SUCCESS) err = reduce(program, i);
  }
  return err;
}

/* A start that is queued is followed by a wait, or holds its request in a trigger. One in a graph may be
 * alone. */
static int note_uses(const hy_batch *batch, hy_program *const *programs, int count) {
  const hy_stream_work *work = hy_device->stream_work;
  bool capturing = count > 0 && work->is_capturing(batch->stream->cuda);
  if (count == 0 || (batch->actions == HY_STARTS && !capturing)) return MPI_SUCCESS;
  hy_bytes uses = {0};
  for (int i = 0; i < count; i++) {
    hy_bytes_append(&uses, &(hy_stream_use *){&programs[i]->use}, sizeof(hy_stream_use *));
    if (!capturing) hy_program_pass_on_staging(programs[i]);
  }
  int err = work->note_uses(batch->stream->cuda, HY_ITEMS(hy_stream_use *, uses), count);
  hy_bytes_free(&uses);
  return err;
}

int hy_batch_submit(hy_batch *batch) {
  hy_program *const *programs = HY_ITEMS(hy_program *, batch->programs);
  int count = HY_COUNT(hy_program *, batch->programs), err = MPI_SUCCESS;
  for (int i = 0; i < count && (batch->actions & HY_STARTS) != 0 && err == MPI_SUCCESS; i++) {
    err = hy_program_set_up(programs[i]);
    if (err == MPI_SUCCESS) err = run_phases(programs[i], 0, shared_phase(programs[i]));
  }
  if (err == MPI_SUCCESS) err = run_phase(batch->stream, &batch->shared, batch->actions);
  for (int i = 0; i < count && (batch->actions & HY_WAITS) != 0 && err == MPI_SUCCESS; i++) {
    int shared = shared_phase(programs[i]);
    err = reduce(programs[i], shared);
    if (err == MPI_SUCCESS) err = run_phases(programs[i], shared + 1, phase_count(programs[i]));
  }
  if (err == MPI_SUCCESS) err = note_uses(batch, programs, count);
  for (int i = 0; i < count; i++) hy_program_end_queueing(programs[i], (batch->actions & HY_WAITS) != 0);
  hy_phase_deinit(&batch->shared);
  hy_bytes_free(&batch->programs);
  return err;
}
