/* Leads each collective to its algorithm. */
#include "coll/device/vote.h"
#include "coll/node/board.h"
#include "runtime/base/settings.h"

/* Whether it takes a receive count that is larger than what is sent, as other MPI libraries do. */
static bool is_lenient(const hy_collective *self) {
  bool kind =
      self->kind == HY_COLL_GATHER || self->kind == HY_COLL_SCATTER || self->kind == HY_COLL_ALLGATHER;
  return kind && hy_settings.check == 0 && !self->schedule.in_stream;
}

static void plan_movement(hy_collective *self) {
  hy_schedule *schedule = &self->schedule;
  const hy_team *team = self->team;
  const hy_buffers *send = &self->send, *receive = &self->receive;
  switch (self->kind) {
    case HY_COLL_BARRIER:
      hy_plan_barrier(schedule, team);
      break;
    case HY_COLL_BCAST:
      hy_plan_bcast(schedule, team, receive->first, self->root);
      break;
    case HY_COLL_GATHER:
    case HY_COLL_GATHERV:
      if (is_lenient(self))
        hy_plan_lenient_gather(schedule, team, send->first, receive, self->root);
      else
        hy_plan_gather(schedule, team, send->first, receive, self->root, self->kind == HY_COLL_GATHER);
      break;
    case HY_COLL_SCATTER:
    case HY_COLL_SCATTERV:
      if (is_lenient(self))
        hy_plan_lenient_scatter(schedule, team, send, receive->first, self->root);
      else
        hy_plan_scatter(schedule, team, send, receive->first, self->root, self->kind == HY_COLL_SCATTER);
      break;
    case HY_COLL_ALLGATHER:
    case HY_COLL_ALLGATHERV:
      hy_plan_allgather(schedule, team, send->first, receive);
      break;
    default:
      if (self->in_place) {
        hy_plan_alltoall_in_place(schedule, team, receive);
      } else {
        hy_plan_alltoall(schedule, team, send, receive);
      }
  }
}

/* Under a predefined op, ranks cut the data by its basic elements, whatever types they describe it with. */
static void plan_reduction(hy_collective *self) {
  hy_schedule *schedule = &self->schedule;
  const hy_reduction *given = &self->reduction;
  const hy_buffer *any = given->in.bytes > 0 ? &given->in : &given->out;
  bool users = given->op->code == HY_OP_USER;
  hy_reduction staged;
  const hy_reduction *reduction =
      hy_reduction_stage(schedule, given, users ? hy_type_unplaced(any->type) : any->type->basic,
                         users || (any->bytes <= HY_HOST_REDUCTION_BYTES && !schedule->in_stream), &staged);
  if (self->remote != NULL) {
    hy_plan_reduce_between_groups(self, reduction);
  } else if (self->kind == HY_COLL_REDUCE || self->kind == HY_COLL_ALLREDUCE) {
    hy_plan_reduce(schedule, self->team, reduction, self->kind == HY_COLL_REDUCE ? self->root : HY_ALL);
  } else if (reduction->bounds != NULL) {
    hy_plan_reduce_scatter(schedule, self->team, reduction);
  } else {
    hy_plan_scan(schedule, self->team, reduction, self->kind == HY_COLL_SCAN);
  }
  hy_reduction_unstage(schedule, given, reduction);
}

/* If only some ranks pass a count of 0, skipping the round would pair all their later calls with wrong ones.
 */
static void plan_empty_round(hy_collective *self) {
  if (!hy_coll_reduces(self->kind)) {
    plan_movement(self);
  } else if (self->reduction.op->code != HY_OP_USER) {
    hy_plan_barrier(&self->schedule, self->team);
  }
}

void hy_collective_plan_ordinary(hy_collective *self, hy_board *board) {
  self->schedule.board = board;
  if (HY_UNLIKELY(hy_collective_is_empty(self))) {
    if (hy_board_of(&self->schedule, self->team) != NULL) plan_empty_round(self);
  } else if (hy_coll_reduces(self->kind)) {
    plan_reduction(self);
  } else if (hy_coll_among_neighbors(self->kind)) {
    hy_plan_among_neighbors(self);
  } else if (self->remote != NULL) {
    if (is_lenient(self)) self->schedule.short_block = HY_SHORT_FITS; /* their blocks go directly */
    hy_plan_between_groups(self);
  } else {
    plan_movement(self);
  }
}

void hy_collective_plan(hy_collective *self) {
  if (HY_UNLIKELY(self->schedule.in_stream)) {
    self->votes = false;
    hy_collective_plan_ordinary(self, NULL);
    return;
  }
  self->schedule.board = self->board;
  hy_vote_find_providers(self);
  self->votes = hy_vote_is_due(self);
  if (HY_UNLIKELY(self->votes))
    hy_vote_plan(self);
  else
    hy_collective_plan_ordinary(self, self->board);
}
