/* The direct exchange of blocks. */
#include "coll/node/node.h"

enum { WINDOW = 64 }; /* peers that a rank exchanges blocks with at a time */

static bool is_skipped(const hy_team *team, int other, bool skips_part) {
  return skips_part ? team->levels->places[other].part == team->levels->places[team->rank].part
                    : other == team->rank;
}

static void exchange_messages(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange,
                              bool skips_part) {
  int size = team->size, rank = team->remote ? schedule->comm->rank % size : team->rank;
  bool sends = hy_includes(exchange->senders, team->rank),
       receives = hy_includes(exchange->receivers, team->rank);
  int targets = !sends ? 0 : exchange->receivers == HY_ALL ? size : 1;
  int sources = !receives ? 0 : exchange->senders == HY_ALL ? size : 1;
  for (int k = 0; k < targets || k < sources; k++) {
    int to = exchange->receivers == HY_ALL ? (rank + k) % size : exchange->receivers;
    int from = exchange->senders == HY_ALL ? (rank - k + size) % size : exchange->senders;
    if (k < targets && !is_skipped(team, to, skips_part)) {
      hy_buffer block = hy_exchange_block_for(exchange, to);
      if (block.bytes > 0) hy_step_send(schedule, team, to, block);
    }
    if (k < sources && !is_skipped(team, from, skips_part)) {
      hy_buffer block = hy_exchange_block_from(exchange, from);
      if (block.bytes > 0) hy_step_receive(schedule, team, from, block);
    }
    /* The groups of an inter-communicator meet their peers in different orders. */
    if (k % WINDOW == WINDOW - 1 && !team->remote) hy_schedule_fence(schedule);
  }
}

static hy_buffers blocks_of_part(hy_schedule *schedule, const hy_team *team, const hy_buffers *all) {
  const hy_levels *levels = team->levels;
  const int *members = levels->members + levels->starts[levels->places[team->rank].part];
  if (all->list == NULL && levels->in_order) return (hy_buffers){hy_buffers_at(all, members[0]), NULL};
  hy_buffer *list = hy_schedule_allocate(schedule, levels->part.size * sizeof *list);
  for (int i = 0; i < levels->part.size; i++) list[i] = hy_buffers_at(all, members[i]);
  return (hy_buffers){list[0], list};
}

static bool is_alltoall_on_large_node(const hy_schedule *schedule, const hy_team *team,
                                      const hy_exchange *exchange) {
  return exchange->personalized && exchange->senders == HY_ALL && team->levels != NULL &&
         team->levels->part.size > HY_FEW_RANKS && hy_board_of(schedule, &team->levels->part) != NULL;
}

void hy_plan_exchange(hy_schedule *schedule, const hy_team *team, const hy_exchange *exchange) {
  if (team->size > 1 && hy_board_of(schedule, team) != NULL) {
    hy_node_exchange(schedule, team, exchange);
    return;
  }
  bool part_on_board = is_alltoall_on_large_node(schedule, team, exchange);
  exchange_messages(schedule, team, exchange, part_on_board);
  if (part_on_board)
    hy_node_exchange(schedule, &team->levels->part,
                     &(hy_exchange){HY_ALL, HY_ALL, true, blocks_of_part(schedule, team, &exchange->out),
                                    blocks_of_part(schedule, team, &exchange->in), exchange->keeps_own});
  else if (exchange->keeps_own)
    hy_step_copy(schedule, hy_exchange_block_from(exchange, team->rank),
                 hy_exchange_block_for(exchange, team->rank));
}
