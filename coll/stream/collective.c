#include "coll/stream/collective.h"

#include "coll/calls/internal.h"
#include "coll/comm/topology/shape.h"
#include "coll/stream/pairing.h"
#include "runtime/datatype/arithmetic.h"

enum { COPIED_IN = 1, COPIED_OUT = 2 };

/* Replaces a buffer in device memory by as many elements of `type` in pinned memory. */
static int stage_buffer(const hy_collective_stager *stager, hy_buffer *buffer, hy_type *type, int copies) {
  hy_program *program = stager->program;
  if (buffer->bytes == 0 || !hy_memory_on_device(buffer->memory)) return MPI_SUCCESS;
  int64_t count = buffer->bytes / type->size, low = 0;
  hy_span own = hy_buffer_span(buffer, 0), area;
  int err = hy_program_reserve_staging(program, HY_AREA_PINNED, hy_scratch_bytes(count, type, &low), &area);
  if (err != MPI_SUCCESS) return err;
  *buffer = hy_buffer_in(HY_HOST, (char *)((uintptr_t)area.base - (uintptr_t)low), count, type);
  buffer->ordered = true;
  hy_span staged = hy_buffer_span(buffer, 0);
  staged.memory = area.memory;
  hy_phase *phase = hy_program_last_phase(program);
  if ((copies & COPIED_IN) != 0)
    err = hy_program_add_copy(program, &phase->before, staged, own, buffer->bytes, NULL);
  if ((copies & COPIED_OUT) != 0 && err == MPI_SUCCESS)
    err = hy_program_add_copy(program, &phase->after, own, staged, buffer->bytes, stager->limit);
  return err;
}

static int stage_side(const hy_collective_stager *stager, hy_buffers *side, int blocks, int copies) {
  int err = MPI_SUCCESS;
  for (int i = 0; side->list != NULL && i < blocks && err == MPI_SUCCESS; i++)
    err = stage_buffer(stager, (hy_buffer *)&side->list[i], hy_type_byte, copies);
  if (side->list != NULL || side->first.bytes == 0 || !hy_memory_on_device(side->first.memory)) return err;
  hy_buffer all = hy_buffer_slice(&side->first, 0, side->first.count * blocks);
  err = stage_buffer(stager, &all, hy_type_byte, copies);
  side->first = hy_buffer_slice(&all, 0, side->first.bytes);
  return err;
}

static int stage_reduction(const hy_collective_stager *stager, hy_reduction *reduction) {
  hy_type *given = reduction->in.bytes > 0 ? reduction->in.type : reduction->out.type;
  hy_type *type = reduction->op->code == HY_OP_USER ? hy_type_unplaced(given) : given->basic;
  int err = stage_buffer(stager, &reduction->in, type, COPIED_IN);
  return err != MPI_SUCCESS ? err : stage_buffer(stager, &reduction->out, type, COPIED_OUT);
}

/* The receive side is copied in as well, for what is in place, for a root's broadcast and for what no message
 * fills. */
static int stage_movement(const hy_collective_stager *stager, hy_collective *self) {
  const hy_coll_rule *rule = &hy_coll_rules[self->kind];
  const hy_comm *comm = self->schedule.comm;
  const hy_shape *shape = hy_coll_among_neighbors(self->kind) ? hy_shape_of(comm) : NULL;
  int sends = rule->send == HY_SIDE_ONE ? 1 : shape != NULL ? shape->destinations.count : comm->peer_count;
  int receives = rule->receive == HY_SIDE_ONE ? 1 : shape != NULL ? shape->sources.count : comm->peer_count;
  int err = stage_side(stager, &self->receive, receives, COPIED_IN | COPIED_OUT);
  if (self->in_place && self->kind >= HY_COLL_ALLTOALL)
    self->send = self->receive;
  else if (err == MPI_SUCCESS)
    err = stage_side(stager, &self->send, sends, COPIED_IN);
  return err;
}

int hy_collective_stage(hy_coll_adapter *adapter, hy_collective *self) {
  const hy_collective_stager *stager = HY_CONTAINER(adapter, hy_collective_stager, adapter);
  const hy_program *program = stager->program;
  hy_schedule *schedule = &self->schedule;
  if (schedule->devices != (uint64_t)1 << program->device || schedule->first != NULL ||
      !hy_program_reaches(program, hy_gpu_memory(program->device)))
    return MPI_SUCCESS;
  schedule->devices = 0;
  return hy_coll_reduces(self->kind) ? stage_reduction(stager, &self->reduction)
                                     : stage_movement(stager, self);
}

static int plan_for_stream(hy_coll_adapter *adapter, hy_collective *self) {
  (void)adapter;
  self->schedule.in_stream = self->schedule.on_gpus = true;
  return MPI_SUCCESS;
}

static bool is_message(const hy_step_view *view) {
  return view->kind == HY_STEP_SEND || view->kind == HY_STEP_RECEIVE;
}

static bool can_run(const hy_program *program, const hy_schedule *schedule) {
  for (const hy_step *step = schedule->first; step != NULL; step = step->next) {
    hy_step_view view = hy_step_view_of(schedule, step);
    bool has_kernel = view.arithmetic != HY_ARITHMETIC_NONE && view.arithmetic < HY_ARITHMETIC_DEVICE_END;
    if (view.kind == HY_STEP_OTHER || (view.kind == HY_STEP_COMBINE && !has_kernel)) return false;
    for (int i = 0; i < view.span_count && view.bytes > 0; i++)
      if (!hy_program_reaches(program, view.spans[i].memory)) return false;
  }
  return true;
}

/* The schedule itself never runs, so its envelopes are free to pair its messages, in the order that they
 * have. */
static int open_pairings(hy_program *program, const hy_schedule *schedule, hy_bytes *pairings) {
  hy_comm *comm = schedule->comm;
  for (const hy_step *step = schedule->first; step != NULL; step = step->next) {
    hy_step_view view = hy_step_view_of(schedule, step);
    if (!is_message(&view)) continue;
    bool sending = view.kind == HY_STEP_SEND;
    hy_pairing_terms terms = {
        .sending = sending,
        .exact = schedule->exact,
        .data = *view.data,
        .comm = comm,
        .rank = view.rank,
        .envelope = {schedule->context, sending ? comm->rank : view.rank, schedule->tag},
        .about = {.kind = HY_STALL_COLLECTIVE, .comm = comm, .tag = schedule->number}};
    hy_pairing *pairing = NULL;
    int err = hy_pairing_open(program, &terms, &pairing);
    if (err != MPI_SUCCESS) return err;
    hy_bytes_append(pairings, &pairing, sizeof(hy_pairing *));
  }
  return MPI_SUCCESS;
}

static int add_reduction(hy_program *program, const hy_step_view *view) {
  hy_stream_reduction *reduction = &hy_program_last_phase(program)->reduction;
  *reduction = (hy_stream_reduction){.arithmetic = view->arithmetic, .bytes = view->bytes};
  int err = hy_program_span(program, view->spans[0], &reduction->out);
  if (err == MPI_SUCCESS) err = hy_program_span(program, view->spans[1], &reduction->left);
  return err != MPI_SUCCESS ? err : hy_program_span(program, view->spans[2], &reduction->right);
}

/* A fence begins a phase. A combination has one on either side, so it has a phase to itself. */
static int add_phases(hy_program *program, const hy_schedule *schedule, hy_pairing *const *pairings) {
  int err = MPI_SUCCESS;
  for (const hy_step *step = schedule->first; step != NULL && err == MPI_SUCCESS; step = step->next) {
    hy_step_view view = hy_step_view_of(schedule, step);
    if (step->fenced) hy_program_add_phase(program);
    if (is_message(&view)) {
      err = hy_pairing_settle(*pairings);
      if (err == MPI_SUCCESS) err = hy_pairing_add(*pairings++);
    } else if (view.kind == HY_STEP_COPY) {
      err = hy_program_add_copy(program, &hy_program_last_phase(program)->before, view.spans[0],
                                view.spans[1], view.bytes, NULL);
    } else {
      err = add_reduction(program, &view);
    }
  }
  return err;
}

int hy_collective_translate(hy_program *program, const hy_coll_call *call, bool *done) {
  hy_request *request = NULL;
  *done = false;
  if (call->comm->remote_group != NULL) return MPI_SUCCESS;
  int err = hy_coll_init_alone(call, &(hy_coll_adapter){plan_for_stream}, &request);
  if (err != MPI_SUCCESS) return err;
  hy_program_own(program, hy_schedule_release_object, request);
  hy_schedule *schedule = (hy_schedule *)request;
  int64_t runs = can_run(program, schedule);
  err = hy_coll_allreduce(call->comm, &runs, 1, MPI_MIN);
  if (err != MPI_SUCCESS || !runs) return err;

  hy_bytes pairings = {0};
  hy_schedule_note(schedule,
                   open_pairings(program, schedule, &pairings)); /* the others would wait for ever */
  err = hy_error_recall(schedule->err, &schedule->cause);
  if (err == MPI_SUCCESS) err = add_phases(program, schedule, HY_ITEMS(hy_pairing *, pairings));
  hy_bytes_free(&pairings);
  if (err == MPI_SUCCESS) err = hy_program_set_up(program);
  err = hy_coll_agree(call->comm, err);
  *done = err == MPI_SUCCESS;
  return err;
}
