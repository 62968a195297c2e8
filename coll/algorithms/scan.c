/* Inclusive and exclusive scans. */
#include "coll/node/node.h"

enum {
  BOARD_READ_BYTES = 64 * 1024, /* the most that the last rank reads of the others' inputs */
  SHORT_BYTES = 2048,
  SEGMENT_BYTES = 256 * 1024,
  GPU_SEGMENT_BYTES = 16 << 20,
};

/* Each rank passes its result to the next, segment by segment. It combines from the left, as a board does. */
static void scan_along_chain(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive) {
  int rank = team->rank;
  bool last = rank == team->size - 1, in_place = hy_buffer_same(&reduction->in, &reduction->out);
  int64_t count = reduction->in.count, segment_bytes = schedule->on_gpus ? GPU_SEGMENT_BYTES : SEGMENT_BYTES;
  int64_t segment = hy_min(hy_max(segment_bytes / reduction->in.type->size, 1), count);
  bool needs_spare = rank > 0 && (inclusive ? in_place : !last);
  hy_buffer spare =
      hy_scratch(schedule, hy_reduction_memory(reduction), needs_spare ? segment : 0, reduction->in.type);
  for (int64_t first = 0; first < count; first += segment) {
    int64_t length = hy_min(segment, count - first);
    hy_buffer own = hy_buffer_slice(&reduction->in, first, length);
    if (rank == 0) {
      hy_step_send(schedule, team, 1, own);
      continue;
    }
    hy_buffer out = hy_buffer_slice(&reduction->out, first, length),
              aside = hy_buffer_slice(&spare, 0, length);
    hy_buffer sum = inclusive ? out : aside;
    if (needs_spare && in_place) {
      hy_schedule_fence(schedule);
      hy_step_copy(schedule, aside, own);
      hy_schedule_fence(schedule);
      own = aside;
    }
    hy_step_receive(schedule, team, rank - 1, out);
    if (inclusive || !last) hy_step_combine(schedule, reduction->op, sum, out, own);
    if (!last) hy_step_send(schedule, team, rank + 1, sum);
  }
  if (rank == 0 && inclusive) hy_step_copy(schedule, reduction->out, reduction->in);
}

/* Each round doubles the run of ranks that a value covers. An exclusive scan shifts the inputs up first. */
static void scan_by_doubling(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive) {
  int rank = team->rank, lowest = inclusive ? 0 : 1;
  hy_buffer value = reduction->in, out = reduction->out;
  hy_buffer incoming =
      hy_scratch(schedule, hy_reduction_memory(reduction), rank > 0 ? value.count : 0, value.type);
  if (!inclusive) {
    if (rank + 1 < team->size) hy_step_send(schedule, team, rank + 1, value);
    if (rank == 0) return;
    hy_step_receive(schedule, team, rank - 1, incoming);
    hy_schedule_fence(schedule);
    hy_step_copy(schedule, out, incoming);
    hy_schedule_fence(schedule);
    value = out;
  }
  for (int64_t distance = 1; distance < team->size; distance *= 2) {
    if (rank + distance < team->size) hy_step_send(schedule, team, (int)(rank + distance), value);
    if (rank - distance < lowest) continue;
    hy_step_receive(schedule, team, (int)(rank - distance), incoming);
    hy_step_combine(schedule, reduction->op, out, incoming, value);
    value = out;
  }
  hy_step_copy(schedule, out, value);
}

void hy_plan_scan(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, bool inclusive) {
  int64_t bytes = reduction->in.bytes;
  bool suits_board = team->on_node && reduction->op->code != HY_OP_USER &&
                     (team->size <= 3 || bytes * team->size <= BOARD_READ_BYTES);
  bool one_short_hop = team->size == 2 && bytes <= SHORT_BYTES; /* a ring streams these faster than a board */
  if (team->size == 1) {
    if (inclusive) hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (suits_board && !one_short_hop && hy_board_of(schedule, team) != NULL) {
    hy_node_scan(schedule, team, reduction, team->rank + inclusive);
  } else if (suits_board || team->oversubscribed || bytes / SEGMENT_BYTES >= team->size) {
    scan_along_chain(schedule, team, reduction, inclusive);
  } else {
    scan_by_doubling(schedule, team, reduction, inclusive);
  }
}
