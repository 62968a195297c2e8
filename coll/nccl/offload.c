/* Decides which collectives are put to the vote. Every rank must decide alike, so a communicator's attempts
 * run one after the other, and only their results and facts that all ranks know have a say. */
#include "coll/nccl/offload.h"

#include <stdlib.h>

#include "coll/nccl/attempt.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/info.h"

/* Programs with host buffers or short blocks should not pay for votes. After a few refusals in a row, a kind
 * of collective goes without for twice as many calls each time. */
enum { FREE_REFUSALS = 3, LONGEST_PAUSE_LOG = 8 };

typedef struct comm_state {
  hy_extension extension;
  int mode;
  hy_clique *clique; /* NULL until the first attempt */
  /* Ranks learn the rest at different times, so it counts only in the order of the queue. */
  hy_link queue;
  bool given_up;
  struct record {
    uint16_t refusals, pause;
  } records[HY_COLL_KINDS];
} comm_state;

typedef struct candidate {
  hy_attempt attempt;
  comm_state *state;
  hy_link link; /* in the queue */
  bool waiting; /* others were before it, so sits_out has not been asked */
  hy_refusal rehearsed;
} candidate;

static void destroy_state(hy_extension *extension) {
  comm_state *state = (comm_state *)extension;
  if (state->clique != NULL) hy_clique_release(state->clique);
  free(state);
}

static HY_COLD comm_state *create_state(hy_comm *comm) {
  comm_state *state = hy_allocate_or_abort(sizeof *state);
  state->extension.destroy = destroy_state;
  state->mode = hy_settings.nccl;
  if (hy_info_find(comm->hints, HY_NCCL_HINT) != NULL)
    state->mode = hy_info_flag(comm->hints, HY_NCCL_HINT, false) ? HY_NCCL_ALWAYS : HY_NCCL_NEVER;
  if (comm->remote_group != NULL || comm->size == 1) state->mode = HY_NCCL_NEVER;
  hy_list_init(&state->queue);
  comm->extensions[HY_COMM_NCCL] = &state->extension;
  return state;
}

/* NCCL's order of summation is its own, and so is its treatment of NaN and of the two zeros. */
static bool reduction_suits(const hy_collective *collective, bool forced) {
  const hy_reduction *reduction = &collective->reduction;
  if (collective->kind >= HY_COLL_SCAN || reduction->op->code == HY_OP_USER) return false;
  hy_number number = reduction->in.type->basic->number;
  bool exact = number < HY_NUMBER_F16;
  return (forced || (exact && reduction->in.bytes >= hy_settings.nccl_reduce_bytes)) &&
         hy_nccl_can_reduce(reduction->op->code, number);
}

static bool suits(const hy_collective *collective, bool forced) {
  if (hy_coll_reduces(collective->kind)) return reduction_suits(collective, forced);
  if (collective->kind == HY_COLL_BARRIER) return false;
  if (forced || !collective->schedule.exact) return true;
  int64_t blocks = collective->kind == HY_COLL_BCAST ? 1 : collective->team->size;
  return hy_max(collective->send.first.bytes, collective->receive.first.bytes) * blocks >=
         hy_settings.nccl_move_bytes;
}

/* Call it once for each collective that suits, after the attempts before it have ended. */
static bool sits_out(comm_state *state, hy_coll_kind kind) {
  if (state->given_up) return true;
  if (state->records[kind].pause == 0) return false;
  state->records[kind].pause--;
  return true;
}

static void learn(comm_state *state, hy_coll_kind kind, hy_refusal refusal) {
  struct record *record = &state->records[kind];
  if (refusal >= HY_REFUSAL_FINAL) state->given_up = true;
  if (refusal == HY_REFUSAL_NONE) record->refusals = 0;
  if (refusal <= HY_REFUSAL_BUSY || state->mode != HY_NCCL_AUTO) return;
  record->refusals = hy_min(record->refusals + 1, FREE_REFUSALS + LONGEST_PAUSE_LOG);
  if (record->refusals > FREE_REFUSALS) record->pause = 1 << (record->refusals - FREE_REFUSALS);
}

static void conclude(hy_attempt *attempt, hy_refusal refusal) {
  hy_attempt_trace(attempt, refusal);
  if (refusal != HY_REFUSAL_NONE) hy_collective_plan_ordinary(attempt->collective);
}

static void conclude_in_queue(hy_attempt *attempt, hy_refusal refusal) {
  candidate *self = (candidate *)attempt;
  learn(self->state, attempt->collective->kind, refusal);
  hy_list_remove(&self->link);
  conclude(attempt, refusal);
}

static int take_turn(hy_schedule *schedule, void *argument) {
  candidate *self = argument;
  if (self->state->queue.next != &self->link) return HY_AGAIN;
  if (!self->waiting || !sits_out(self->state, self->attempt.collective->kind))
    return hy_attempt_run(schedule, &self->attempt);
  hy_list_remove(&self->link);
  hy_collective_plan_ordinary(self->attempt.collective);
  return MPI_SUCCESS;
}

static candidate *nominate(hy_collective *collective, comm_state *state) {
  hy_schedule *schedule = &collective->schedule;
  if (state->clique == NULL) state->clique = hy_clique_acquire(schedule->comm->group);
  bool forced = state->mode == HY_NCCL_ALWAYS;
  candidate *self = hy_schedule_allocate(schedule, sizeof *self);
  *self = (candidate){.attempt = {collective, state->clique, forced,
                                  .least_bytes = forced || schedule->exact ? 0 : hy_settings.nccl_move_bytes},
                      .state = state};
  hy_attempt_prepare(&self->attempt);
  return self;
}

static void plan_single(hy_collective *collective, comm_state *state) {
  candidate *self = nominate(collective, state);
  self->attempt.ended = conclude_in_queue;
  self->waiting = !hy_list_empty(&state->queue);
  hy_list_append(&state->queue, &self->link);
  if (self->attempt.device >= 0 && (self->attempt.forced || state->clique->nccl != NULL))
    hy_attempt_keep_going(&self->attempt);
  hy_step_call(&collective->schedule, take_turn, self);
}

static void conclude_rehearsal(hy_attempt *attempt, hy_refusal refusal) {
  ((candidate *)attempt)->rehearsed = refusal;
}

/* Persistent requests start in any order, so they stay out of the queue. A rehearsal at their creation starts
 * NCCL, and leaves those that it will never serve with the ordinary steps alone. */
static void plan_persistent(hy_collective *collective, comm_state *state) {
  candidate *self = nominate(collective, state);
  hy_schedule *rehearsal = NULL;
  if (hy_schedule_create(collective->schedule.comm, false, sizeof *rehearsal, &rehearsal) != MPI_SUCCESS)
    hy_fatal("out of memory for a collective operation");
  rehearsal->context = collective->schedule.context;
  rehearsal->tag = collective->schedule.tag;
  self->attempt.rehearsal = true;
  self->attempt.ended = conclude_rehearsal;
  hy_step_call(rehearsal, hy_attempt_run, &self->attempt);
  hy_schedule_note(&collective->schedule, hy_schedule_run(rehearsal));
  if (self->rehearsed > HY_REFUSAL_BUSY) {
    conclude(&self->attempt, self->rehearsed);
    return;
  }
  self->attempt.rehearsal = false;
  self->attempt.ended = conclude;
  hy_attempt_keep_going(&self->attempt);
  hy_step_call(&collective->schedule, hy_attempt_run, &self->attempt);
}

static comm_state *state_of(const hy_collective *collective) {
  hy_comm *comm = collective->schedule.comm;
  comm_state *state = (comm_state *)comm->extensions[HY_COMM_NCCL];
  return HY_LIKELY(state != NULL) ? state : create_state(comm);
}

static bool is_persistent(const hy_collective *collective) {
  return collective->schedule.request.kind->start != NULL;
}

static bool accepts(const hy_collective *collective) {
  comm_state *state = state_of(collective);
  if (state->mode == HY_NCCL_NEVER || !suits(collective, state->mode == HY_NCCL_ALWAYS)) return false;
  return is_persistent(collective) || !hy_list_empty(&state->queue) || !sits_out(state, collective->kind);
}

static void plan(hy_collective *collective) {
  (is_persistent(collective) ? plan_persistent : plan_single)(collective, state_of(collective));
}

int hy_nccl_offload_start(void) {
  static const hy_offload offload = {accepts, plan};
  if (hy_device == NULL || hy_settings.nccl == HY_NCCL_NEVER || hy_job.size == 1) return MPI_SUCCESS;
  hy_collective_offload = &offload;
  hy_cliques_start();
  return hy_vote_enrol(
      hy_hash(hy_hash(hy_settings.nccl, hy_settings.nccl_move_bytes), hy_settings.nccl_reduce_bytes));
}

void hy_nccl_offload_stop(void) {
  if (hy_collective_offload == NULL || hy_attempt_in_flight()) return;
  hy_cliques_close();
  hy_nccl_await_destruction();
}
