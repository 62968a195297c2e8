/* Neighbourhood collectives (MPI-5.0 8.6). */
#include "coll/collective.h"
#include "coll/node/node.h"

void hy_plan_among_neighbors(hy_collective *self) {
  hy_schedule *schedule = &self->schedule;
  const hy_shape *shape = hy_shape_of(schedule->comm);
  bool personal = self->kind >= HY_COLL_NEIGHBOR_ALLTOALL;
  if (hy_board_of(schedule, self->team) != NULL) {
    hy_node_neighbors(schedule, self->team, shape,
                      &(hy_exchange){HY_ALL, HY_ALL, personal, self->send, self->receive});
    return;
  }
  for (int i = 0; i < shape->destinations.count; i++) {
    hy_buffer block = hy_parts_at(&self->send, personal ? i : 0);
    int to = shape->destinations.ranks[i];
    if (to != MPI_PROC_NULL && block.bytes > 0) hy_step_send(schedule, self->team, to, block);
  }
  for (int k = 0; k < shape->sources.count; k++) {
    int i = hy_shape_source_in_turn(shape, k);
    hy_buffer block = hy_parts_at(&self->receive, i);
    int from = shape->sources.ranks[i];
    if (from != MPI_PROC_NULL && block.bytes > 0) hy_step_receive(schedule, self->team, from, block);
  }
}
