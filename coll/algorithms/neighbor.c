/* Neighbourhood collectives (MPI-5.0 8.6). */
#include "coll/collective.h"
#include "coll/node/node.h"

void hy_plan_among_neighbors(hy_collective *self) {
  hy_schedule *schedule = &self->schedule;
  const hy_shape *shape = hy_shape_of(schedule->comm);
  hy_exchange blocks = {HY_ALL,     HY_ALL,        self->kind >= HY_COLL_NEIGHBOR_ALLTOALL,
                        self->send, self->receive, false};
  if (hy_board_of(schedule, self->team) != NULL) {
    hy_node_neighbors(schedule, self->team, shape, &blocks);
    return;
  }
  for (int i = 0; i < shape->destinations.count; i++) {
    hy_buffer block = hy_exchange_block_for(&blocks, i);
    int to = shape->destinations.ranks[i];
    if (to != MPI_PROC_NULL && block.bytes > 0) hy_step_send(schedule, self->team, to, block);
  }
  for (int turn = 0; turn < shape->sources.count; turn++) {
    int i = hy_shape_source_in_turn(shape, turn), from = shape->sources.ranks[i];
    hy_buffer block = hy_exchange_block_from(&blocks, i);
    if (from != MPI_PROC_NULL && block.bytes > 0) hy_step_receive(schedule, self->team, from, block);
  }
}
