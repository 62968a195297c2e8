#include "coll/node/node.h"

/* The reverse of a broadcast down a tree. */
static void report_to_first(hy_schedule *schedule, const hy_team *team) {
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  int64_t radix = hy_algorithm_for(HY_COLL_BCAST, team, false, 0, HY_ONLY(HY_TREE)).parameter,
          rank = team->rank, span = 1;
  for (; span < team->size && rank % (span * radix) == 0; span *= radix)
    for (int64_t child = rank + span; child < hy_min(rank + span * radix, team->size); child += span)
      hy_step_receive(schedule, team, (int)child, nothing);
  hy_schedule_fence(schedule);
  if (rank != 0) hy_step_send(schedule, team, (int)(rank - rank % (span * radix)), nothing);
}

static void barrier_through_leaders(hy_schedule *schedule, const hy_levels *levels) {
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

static void disseminate(hy_schedule *schedule, const hy_team *team, int radix) {
  hy_buffer nothing = hy_buffer_of_bytes(NULL, 0);
  for (int64_t size = team->size, span = 1; span < size; span *= radix) {
    for (int64_t distance = span; distance < hy_min(span * radix, size); distance += span) {
      hy_step_send(schedule, team, (int)((team->rank + distance) % size), nothing);
      hy_step_receive(schedule, team, (int)((team->rank - distance + size) % size), nothing);
    }
    hy_schedule_fence(schedule);
  }
}

void hy_plan_barrier(hy_schedule *schedule, const hy_team *team) {
  if (team->size == 1) return;
  if (hy_board_of(schedule, team) != NULL) {
    hy_node_barrier(schedule, team);
    return;
  }
  hy_choice choice = hy_algorithm_for(HY_COLL_BARRIER, team, false, 0, HY_ANY_ALGORITHM);
  if (choice.algorithm == HY_LEADERS) {
    barrier_through_leaders(schedule, team->levels);
  } else if (choice.algorithm == HY_TREE) {
    report_to_first(schedule, team);
    hy_plan_bcast(schedule, team, hy_buffer_of_bytes(NULL, 0), 0);
  } else {
    disseminate(schedule, team, choice.parameter);
  }
}
