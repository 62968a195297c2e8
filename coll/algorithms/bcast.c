#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

enum {
  RADIX = 4,
  LONG_BYTES = 128 * 1024,
  LEAST_PIECE_BYTES = 4096,
};

/* Ranks that share cores have to be woken for each hop, so their tree is flat. */
static void bcast_down_tree(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root, int radix) {
  int64_t size = team->size, place = (team->rank - root + size) % size, span = 1;
  if (team->oversubscribed) radix = team->size;
  while (span < size && place % (span * radix) == 0) span *= radix;
  if (place > 0) {
    hy_step_receive(schedule, team, (int)((place - place % (span * radix) + root) % size), data);
    hy_schedule_fence(schedule);
  }
  while ((span /= radix) > 0)
    for (int64_t child = place + span; child < hy_min(place + span * radix, size); child += span)
      hy_step_send(schedule, team, (int)((child + root) % size), data);
}

/* No rank sends more than twice the data. Pieces are cut in bytes, as the ranks' datatypes may differ. */
static void bcast_in_pieces(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  bool contiguous = hy_buffer_contiguous(&data);
  hy_buffer bytes = contiguous ? hy_buffer_in(data.memory, hy_buffer_start(&data), data.bytes, hy_type_byte)
                               : hy_scratch(schedule, data.memory, data.bytes, hy_type_byte);
  bytes.ordered = true;
  if (!contiguous && team->rank == root) hy_step_copy(schedule, bytes, data);
  hy_schedule_fence(schedule);

  hy_buffer *pieces = hy_schedule_allocate(schedule, (size_t)team->size * sizeof *pieces);
  int64_t piece_bytes = hy_round_up(data.bytes / team->size + 1, HY_CACHE_LINE);
  for (int i = 0; i < team->size; i++) {
    int64_t start = hy_min(i * piece_bytes, data.bytes);
    pieces[i] = hy_buffer_slice(&bytes, start, hy_min(piece_bytes, data.bytes - start));
  }
  hy_buffers all = {bytes, pieces};
  hy_plan_scatter(schedule, team, &all, pieces[team->rank], root, false);
  /* The root lacks nothing and may be read-only memory, so the ring is cut before it. */
  int size = team->size, next = (team->rank + 1) % size, previous = (team->rank - 1 + size) % size;
  for (int k = 0; k < size - 1; k++) {
    hy_schedule_fence(schedule);
    if (next != root) hy_step_send(schedule, team, next, pieces[(team->rank - k + size) % size]);
    if (team->rank != root) hy_step_receive(schedule, team, previous, pieces[(previous - k + size) % size]);
  }
  hy_schedule_fence(schedule);
  if (!contiguous && team->rank != root) hy_step_copy(schedule, data, bytes);
}

static void bcast_by_levels(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  hy_summit summit = hy_summit_of(schedule, team, root);
  if (hy_summit_attends(&summit)) hy_plan_bcast(schedule, &summit.speakers, data, summit.root);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, summit.part, data, summit.speaker);
}

void hy_plan_bcast(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  if (team->size == 1) return;
  if (hy_board_of(schedule, team) != NULL) {
    hy_node_exchange(schedule, team, &(hy_exchange){root, HY_ALL, false, {data, NULL}, {data, NULL}, false});
  } else if (team->levels != NULL) {
    bcast_by_levels(schedule, team, data, root);
  } else if (data.bytes < LONG_BYTES || team->size == 2 || team->oversubscribed) {
    bcast_down_tree(schedule, team, data, root, RADIX);
  } else if (data.bytes / team->size < LEAST_PIECE_BYTES) {
    bcast_down_tree(schedule, team, data, root, 2);
  } else {
    bcast_in_pieces(schedule, team, data, root);
  }
}
