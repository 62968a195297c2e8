/* Inclusive and exclusive scans. */
#include "coll/node/node.h"

enum {
  BOARD_READ_BYTES = 64 * 1024, /* the most that the last rank reads of the others' inputs */
  SHORT_BYTES = 2048,
};

/* Each rank passes its result to the next, segment by segment. It combines from the left, as a board does. */
static void scan_along_chain(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive, int segments) {
  int rank = team->rank;
  bool last = rank == team->size - 1, in_place = hy_buffer_same(&reduction->in, &reduction->out);
  int64_t count = reduction->in.count, segment = (count + segments - 1) / segments;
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

/* Each round multiplies the run of ranks that a value covers by the radix. An exclusive scan shifts the
 * inputs up first. */
static void scan_by_doubling(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive, int radix) {
  int rank = team->rank, lowest = inclusive ? 0 : 1;
  hy_buffer value = reduction->in, out = reduction->out;
  hy_buffer room =
      hy_scratch(schedule, hy_reduction_memory(reduction), value.count * hy_min(rank, radix - 1), value.type);
  hy_buffers incoming = {hy_buffer_slice(&room, 0, value.count), NULL};
  if (!inclusive) {
    if (rank + 1 < team->size) hy_step_send(schedule, team, rank + 1, value);
    if (rank == 0) return;
    hy_step_receive(schedule, team, rank - 1, incoming.first);
    hy_schedule_fence(schedule);
    hy_step_copy(schedule, out, incoming.first);
    hy_schedule_fence(schedule);
    value = out;
  }
  for (int64_t span = 1; span < team->size; span *= radix) {
    int sources = (int)hy_min(radix - 1, (rank - lowest) / span);
    for (int64_t to = rank + span; to < hy_min(rank + span * radix, team->size); to += span)
      hy_step_send(schedule, team, (int)to, value);
    for (int i = 0; i < sources; i++)
      hy_step_receive(schedule, team, (int)(rank - (i + 1) * span), hy_buffers_at(&incoming, i));
    for (int i = 0; i < sources; i++) {
      hy_step_combine(schedule, reduction->op, out, hy_buffers_at(&incoming, i), value);
      value = out;
    }
  }
  hy_step_copy(schedule, out, value);
}

static void scan_by_messages(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive, bool from_left);

/* These two give each part but the first the total of the parts before it. `sum` is that of this part, on its
 * last member. */
static void total_through_leaders(hy_schedule *schedule, const hy_team *team, const hy_op *op, hy_buffer sum,
                                  hy_buffer before) {
  const hy_levels *levels = team->levels;
  int here = levels->places[team->rank].part, last = levels->part.size - 1;
  if (levels->part.rank == last) {
    hy_team *lasts = hy_schedule_allocate(schedule, sizeof *lasts + levels->leaders.size * sizeof(int));
    int *ranks = (int *)(lasts + 1);
    for (int i = 0; i < levels->leaders.size; i++)
      ranks[i] = hy_team_comm_rank(team, levels->starts[i + 1] - 1);
    *lasts = (hy_team){.rank = here, .size = levels->leaders.size, .peers = team->peers, .ranks = ranks};
    scan_by_messages(schedule, lasts, &(hy_reduction){op, sum, before, NULL}, false, false);
    hy_schedule_fence(schedule);
  }
  if (here > 0) hy_plan_bcast(schedule, &levels->part, before, last);
}

/* The whole cut into a slice for each rail, and an empty one for each other member. */
static hy_buffers slices_of(hy_schedule *schedule, const hy_levels *levels, const hy_buffer *whole) {
  hy_buffer *list = hy_schedule_allocate(schedule, levels->part.size * sizeof *list);
  for (int64_t i = 0, first = 0; i < levels->part.size; first += list[i++].count)
    list[i] = hy_buffer_slice(whole, first,
                              whole->count * hy_min(i + 1, levels->narrowest) / levels->narrowest - first);
  return (hy_buffers){list[0], list};
}

static void total_on_rails(hy_schedule *schedule, const hy_team *team, const hy_op *op, hy_buffer sum,
                           hy_buffer before) {
  const hy_levels *levels = team->levels;
  const hy_team *part = &levels->part;
  hy_buffers sums = slices_of(schedule, levels, &sum), results = slices_of(schedule, levels, &before);
  hy_buffer own = hy_scratch_like(schedule, &sums.list[part->rank]), result = results.list[part->rank];
  hy_plan_scatter(schedule, part, &sums, own, part->size - 1, false);
  hy_schedule_fence(schedule);
  if (own.bytes > 0)
    scan_by_messages(schedule, &levels->rail, &(hy_reduction){op, own, result, NULL}, false, false);
  hy_schedule_fence(schedule);
  if (before.bytes > 0) hy_plan_allgather_adjacent(schedule, part, result, &results);
}

/* Each part scans by itself, and then adds the total of the parts before it. */
static void scan_in_parts(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                          bool inclusive, bool on_rails) {
  const hy_team *part = &team->levels->part;
  int here = team->levels->places[team->rank].part, last = part->size - 1;
  hy_memory memory = hy_reduction_memory(reduction);
  hy_buffer in = reduction->in, before = hy_scratch(schedule, memory, here > 0 ? in.count : 0, in.type);
  hy_buffer sum = inclusive ? reduction->out : hy_scratch(schedule, memory, in.count, in.type);
  scan_by_messages(schedule, part, &(hy_reduction){reduction->op, in, sum, NULL}, true, false);
  hy_schedule_fence(schedule);
  (on_rails ? total_on_rails : total_through_leaders)(schedule, team, reduction->op, sum, before);
  if (here > 0) hy_step_combine(schedule, reduction->op, sum, before, sum);
  if (inclusive) return;
  if (part->rank < last) hy_step_send(schedule, part, part->rank + 1, sum);
  if (part->rank > 0)
    hy_step_receive(schedule, part, part->rank - 1, reduction->out);
  else if (here > 0)
    hy_step_copy(schedule, reduction->out, before);
}

/* The algorithms combine in different orders, so the kind of memory may choose only a chain's segments. */
static void scan_by_messages(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             bool inclusive, bool from_left) {
  int64_t bytes = reduction->in.bytes;
  hy_choice choice = hy_algorithm_for(HY_COLL_SCAN, team, false, bytes, HY_ANY_ALGORITHM);
  if (team->size == 1) {
    if (inclusive) hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (from_left || choice.algorithm == HY_PIPELINE) {
    choice = hy_algorithm_for(HY_COLL_SCAN, team, schedule->on_gpus, bytes, HY_ONLY(HY_PIPELINE));
    scan_along_chain(schedule, team, reduction, inclusive, choice.parameter);
  } else if (choice.algorithm == HY_LEADERS || choice.algorithm == HY_RAILS) {
    scan_in_parts(schedule, team, reduction, inclusive, choice.algorithm == HY_RAILS);
  } else {
    scan_by_doubling(schedule, team, reduction, inclusive, choice.parameter);
  }
}

void hy_plan_scan(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, bool inclusive) {
  int64_t bytes = reduction->in.bytes;
  bool suits_board = team->on_node && reduction->op->code != HY_OP_USER &&
                     (team->size <= 3 || bytes * team->size <= BOARD_READ_BYTES);
  bool one_short_hop = team->size == 2 && bytes <= SHORT_BYTES; /* a ring streams these faster than a board */
  if (suits_board && team->size > 1 && !one_short_hop && hy_board_of(schedule, team) != NULL)
    hy_node_scan(schedule, team, reduction, team->rank + inclusive);
  else
    scan_by_messages(schedule, team, reduction, inclusive, suits_board); /* in the order of a board */
}
