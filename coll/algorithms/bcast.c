/* The direct exchange of blocks, barrier and broadcast. */
#include "coll/node/node.h"

enum {
  WINDOW = 64, /* peers that a rank exchanges blocks with at a time */
  RADIX = 4,
  LONG_BYTES = 128 * 1024,
  LEAST_PIECE_BYTES = 4096,
};

static void exchange_messages(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange) {
  int size = team->size, rank = team->remote ? schedule->comm->rank % size : team->rank;
  bool sends = hy_includes(exchange->senders, team->rank),
       receives = hy_includes(exchange->receivers, team->rank);
  int targets = !sends ? 0 : exchange->receivers == HY_ALL ? size : 1;
  int sources = !receives ? 0 : exchange->senders == HY_ALL ? size : 1;
  for (int k = 0; k < targets || k < sources; k++) {
    int to = exchange->receivers == HY_ALL ? (rank + k) % size : exchange->receivers;
    int from = exchange->senders == HY_ALL ? (rank - k + size) % size : exchange->senders;
    if (k < targets && to != team->rank) {
      hy_buffer block = hy_exchange_block_for(exchange, to);
      if (block.bytes > 0) hy_step_send(schedule, team, to, block);
    }
    if (k < sources && from != team->rank) {
      hy_buffer block = hy_exchange_block_from(exchange, from);
      if (block.bytes > 0) hy_step_receive(schedule, team, from, block);
    }
    /* The groups of an inter-communicator meet their peers in different orders. */
    if (k % WINDOW == WINDOW - 1 && !team->remote) hy_schedule_fence(schedule);
  }
}

void hy_plan_exchange(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange) {
  if (team->size > 1 && hy_board_of(schedule, team) != NULL) {
    hy_node_exchange(schedule, team, exchange);
    return;
  }
  exchange_messages(schedule, team, exchange);
  if (exchange->keeps_own)
    hy_step_copy(schedule, hy_exchange_block_from(exchange, team->rank),
                 hy_exchange_block_for(exchange, team->rank));
}

/* Ranks that share cores have to be woken for each hop, so their tree is flat. */
static void bcast_down_tree(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root, int radix) {
  int64_t size = team->size, place = (team->rank - root + size) % size, span = 1;
  if (team->crowded) radix = team->size;
  while (span < size && place % (span * radix) == 0) span *= radix;
  if (place > 0) {
    hy_step_receive(schedule, team, (int)((place - place % (span * radix) + root) % size), data);
    hy_schedule_fence(schedule);
  }
  while ((span /= radix) > 0)
    for (int64_t child = place + span; child < hy_min(place + span * radix, size); child += span)
      hy_step_send(schedule, team, (int)((child + root) % size), data);
}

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
  if (hy_board_of(schedule, &levels->node) != NULL) {
    hy_plan_exchange(schedule, &levels->node, &arrive);
  } else {
    report_to_first(schedule, &levels->node);
  }
  if (levels->node.rank == 0) hy_plan_barrier(schedule, &levels->leaders);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, &levels->node, nothing, 0);
}

void hy_plan_barrier(hy_schedule *schedule, const hy_team *team) {
  if (team->size == 1) return;
  if (hy_board_of(schedule, team) != NULL) {
    hy_node_barrier(schedule);
  } else if (team->levels != NULL) {
    barrier_by_levels(schedule, team->levels);
  } else if (team->crowded && team->size > 2) {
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

/* No rank sends more than twice the data. Pieces are cut in bytes, as the ranks' datatypes may differ. */
static void bcast_in_pieces(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  bool contiguous = hy_buffer_contiguous(&data);
  hy_buffer bytes = contiguous
                        ? hy_buffer_in(data.memory, hy_buffer_span(&data, 0).base, data.bytes, hy_type_byte)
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
  hy_parts all = {bytes, pieces};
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
  const hy_levels *levels = team->levels;
  hy_place source = levels->places[root];
  bool node_first = levels->places[team->rank].node == source.node && source.rank != 0;
  if (node_first) hy_plan_bcast(schedule, &levels->node, data, source.rank);
  hy_schedule_fence(schedule);
  if (levels->node.rank == 0) hy_plan_bcast(schedule, &levels->leaders, data, source.node);
  hy_schedule_fence(schedule);
  if (!node_first) hy_plan_bcast(schedule, &levels->node, data, 0);
}

void hy_plan_bcast(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  if (team->size == 1) return;
  if (hy_board_of(schedule, team) != NULL) {
    hy_node_exchange(schedule, team, &(hy_exchange){root, HY_ALL, false, {data, NULL}, {data, NULL}, false});
  } else if (team->levels != NULL) {
    bcast_by_levels(schedule, team, data, root);
  } else if (data.bytes < LONG_BYTES || team->size == 2 || team->crowded) {
    bcast_down_tree(schedule, team, data, root, RADIX);
  } else if (data.bytes / team->size < LEAST_PIECE_BYTES) {
    bcast_down_tree(schedule, team, data, root, 2);
  } else {
    bcast_in_pieces(schedule, team, data, root);
  }
}
