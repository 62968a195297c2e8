#include "coll/node/node.h"

static void report_to_first(hy_schedule *schedule, const hy_team *team) {
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  if (team->rank != 0) hy_step_send(schedule, team, 0, nothing);
  for (int from = 1; team->rank == 0 && from < team->size; from++)
    hy_step_receive(schedule, team, from, nothing);
  hy_schedule_fence(schedule);
}

static void barrier_by_levels(hy_schedule *schedule, const hy_levels *levels) {
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  hy_exchange arrive = {HY_ALL, 0, false, {nothing, NULL}, {nothing, NULL}, false};
  if (hy_board_of(schedule, &levels->part) != NULL) {
    hy_plan_exchange(schedule, &levels->part, &arrive);
  } else {
    report_to_first(schedule, &levels->part);
  }
  if (levels->part.rank == 0) hy_plan_barrier(schedule, &levels->leaders);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, &levels->part, nothing, 0);
}

void hy_plan_barrier(hy_schedule *schedule, const hy_team *team) {
  if (team->size == 1) return;
  if (hy_board_of(schedule, team) != NULL) {
    hy_node_barrier(schedule);
  } else if (team->levels != NULL) {
    barrier_by_levels(schedule, team->levels);
  } else if (team->oversubscribed && team->size > 2) {
    report_to_first(schedule, team);
    hy_plan_bcast(schedule, team, hy_buffer_of_bytes(NULL, 0), 0);
  } else {
    for (int64_t size = team->size, distance = 1; distance < size; distance *= 2) {
      hy_step_send(schedule, team, (int)((team->rank + distance) % size), hy_buffer_of_bytes(NULL, 0));
      hy_step_receive(schedule, team, (int)((team->rank - distance + size) % size),
                      hy_buffer_of_bytes(NULL, 0));
      hy_schedule_fence(schedule);
    }
  }
}
