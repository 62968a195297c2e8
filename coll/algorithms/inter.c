/* Collectives between the two groups of an inter-communicator (MPI-5.0 6.2.2). Each group's rank 0 carries
 * what the whole group shares; blocks that differ go directly. */
#include "coll/collective.h"

static void swap_with_leader(hy_collective *self, hy_buffer out, hy_buffer in) {
  hy_schedule *schedule = &self->schedule;
  hy_schedule_fence(schedule);
  if (self->team->rank != 0) return;
  hy_step_send(schedule, self->remote, 0, out);
  hy_step_receive(schedule, self->remote, 0, in);
  hy_schedule_fence(schedule);
}

static void bcast(hy_collective *self, hy_buffer data) {
  hy_schedule *schedule = &self->schedule;
  if (self->root == MPI_ROOT) {
    hy_step_send(schedule, self->remote, 0, data);
    return;
  }
  if (self->team->rank == 0) hy_step_receive(schedule, self->remote, self->root, data);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, self->team, data, 0);
}

void hy_plan_between_groups(hy_collective *self) {
  hy_schedule *schedule = &self->schedule;
  hy_coll_kind kind = self->kind;
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  bool gathers = kind == HY_COLL_GATHER || kind == HY_COLL_GATHERV;
  bool scatters = kind == HY_COLL_SCATTER || kind == HY_COLL_SCATTERV;
  if (self->root == MPI_PROC_NULL) return;
  if (kind == HY_COLL_BARRIER) {
    hy_plan_barrier(schedule, self->team);
    swap_with_leader(self, nothing, nothing);
    hy_plan_bcast(schedule, self->team, nothing, 0);
  } else if (kind == HY_COLL_BCAST) {
    bcast(self, self->receive.first);
  } else if (gathers && self->root != MPI_ROOT) {
    if (self->send.first.bytes > 0) hy_step_send(schedule, self->remote, self->root, self->send.first);
  } else if (scatters && self->root != MPI_ROOT) {
    if (self->receive.first.bytes > 0)
      hy_step_receive(schedule, self->remote, self->root, self->receive.first);
  } else {
    /* A root's other side is empty, so it only sends or only receives. */
    bool personalized = scatters || kind >= HY_COLL_ALLTOALL;
    hy_plan_exchange(schedule, self->remote,
                     &(hy_exchange){HY_ALL, HY_ALL, personalized, self->send, self->receive, false});
  }
}

void hy_plan_reduce_between_groups(hy_collective *self, const hy_reduction *reduction) {
  hy_schedule *schedule = &self->schedule;
  if (self->root == MPI_ROOT) {
    hy_step_receive(schedule, self->remote, 0, reduction->out);
    return;
  }
  hy_buffer shape = hy_buffer_slice(&reduction->in, 0, self->team->rank == 0 ? reduction->in.count : 0);
  hy_buffer sum = hy_scratch_like(schedule, &shape);
  hy_plan_reduce(schedule, self->team, &(hy_reduction){reduction->op, reduction->in, sum, NULL}, 0);
  if (self->kind == HY_COLL_REDUCE) {
    hy_schedule_fence(schedule);
    if (self->team->rank == 0) hy_step_send(schedule, self->remote, self->root, sum);
  } else if (self->kind == HY_COLL_ALLREDUCE) {
    swap_with_leader(self, sum, reduction->out);
    hy_plan_bcast(schedule, self->team, reduction->out, 0);
  } else {
    hy_buffer theirs = hy_scratch_like(schedule, &shape);
    swap_with_leader(self, sum, theirs);
    hy_plan_scatter_result(schedule, self->team, reduction, theirs);
  }
}
