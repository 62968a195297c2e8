#include "coll/algorithms/levels.h"
#include "coll/algorithms/rails.h"
#include "coll/node/node.h"

static void bcast_down_tree(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root, int radix) {
  int64_t size = team->size, place = (team->rank - root + size) % size, span = 1;
  while (span < size && place % (span * radix) == 0) span *= radix;
  if (place > 0) {
    hy_step_receive(schedule, team, (int)((place - place % (span * radix) + root) % size), data);
    hy_schedule_fence(schedule);
  }
  while ((span /= radix) > 0)
    for (int64_t child = place + span; child < hy_min(place + span * radix, size); child += span)
      hy_step_send(schedule, team, (int)((child + root) % size), data);
}

/* A pipelined broadcast on a hypercube, in which every rank sends and receives one piece in each round.
 * Corner 0 is the root, and round j runs along dimension j modulo their number. Piece j leaves the root in
 * round j, doubles its holders in each later round, and reaches the last half of the corners in round j +
 * dimensions.
 *
 * Ranks beyond a power of two share a corner with another. One of such a pair receives for the corner and the
 * other sends. The receiver passes the pieces on to the sender, and they swap roles whenever the corner
 * gets a piece that it must forward. */
typedef struct cube {
  hy_schedule *schedule;
  const hy_team *team;
  hy_buffer data;
  int root, dimensions, pieces;
} cube;

static bool is_pair(const cube *self, int corner) {
  return corner > 0 && corner + (1 << self->dimensions) <= self->team->size;
}

/* The rank that sends, or else receives, for a corner in a round. */
static int rank_at(const cube *self, int corner, int round, bool sending) {
  int swaps = round / self->dimensions * __builtin_popcount(corner) +
              __builtin_popcount(corner & ((1 << round % self->dimensions) - 1));
  bool second = is_pair(self, corner) && (swaps + sending) % 2 != 0;
  return (int)(((int64_t)corner + (second ? (1 << self->dimensions) - 1 : 0) + self->root) %
               self->team->size);
}

/* The piece that a corner sends in a round; negative while it has none. */
static int piece_sent(const cube *self, int corner, int round) {
  int age = 0; /* rounds until its next dimension with a bit set */
  while (age < self->dimensions && (corner >> (round + age) % self->dimensions & 1) == 0) age++;
  return (int)hy_min(round - self->dimensions + age, self->pieces - 1);
}

static void move_piece(const cube *self, int piece, int other, bool sending) {
  if (piece < 0) return;
  int64_t bytes = self->data.bytes,
          most = hy_round_up((bytes + self->pieces - 1) / self->pieces, HY_CACHE_LINE);
  int64_t start = hy_min(piece * most, bytes);
  (sending ? hy_step_send : hy_step_receive)(
      self->schedule, self->team, other, hy_buffer_slice(&self->data, start, hy_min(most, bytes - start)));
}

static void bcast_in_pieces(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root,
                            int pieces) {
  cube self = {schedule, team, data, root, __builtin_ctz(hy_tree_of(team->size).leaves), pieces};
  int rank = team->rank, place = (rank - root + team->size) % team->size, corners = 1 << self.dimensions;
  int corner = place < corners ? place : place - corners + 1, rounds = pieces + self.dimensions - 1;
  for (int round = 0; round <= rounds; round++) {
    int other = corner ^ 1 << round % self.dimensions;
    int sender = rank_at(&self, corner, round, true), receiver = rank_at(&self, corner, round, false);
    if (round < rounds && rank == sender && other != 0)
      move_piece(&self, piece_sent(&self, corner, round), rank_at(&self, other, round, false), true);
    if (round < rounds && rank == receiver && corner != 0)
      move_piece(&self, piece_sent(&self, other, round), rank_at(&self, other, round, true), false);
    if (sender != receiver) {
      int mate = sender + receiver - rank;
      move_piece(&self, round - self.dimensions - 1, mate, rank == receiver);
      if (round == rounds) move_piece(&self, pieces - 1, mate, rank == sender);
    }
    hy_schedule_fence(schedule);
  }
}

/* Data is cut in bytes, as the ranks' datatypes may differ. */
static void bcast_bytes(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root,
                        hy_choice choice) {
  bool contiguous = hy_buffer_contiguous(&data);
  hy_buffer bytes = contiguous ? hy_buffer_in(data.memory, hy_buffer_start(&data), data.bytes, hy_type_byte)
                               : hy_scratch(schedule, data.memory, data.bytes, hy_type_byte);
  bytes.ordered = true;
  if (!contiguous && team->rank == root) hy_step_copy(schedule, bytes, data);
  hy_schedule_fence(schedule);
  (choice.algorithm == HY_RAILS ? hy_plan_bcast_on_rails : bcast_in_pieces)(schedule, team, bytes, root,
                                                                            choice.parameter);
  hy_schedule_fence(schedule);
  if (!contiguous && team->rank != root) hy_step_copy(schedule, data, bytes);
}

static void bcast_through_leaders(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  hy_rooted_levels levels = hy_rooted_levels_of(schedule, team, root);
  if (hy_is_leader(&levels)) hy_plan_bcast(schedule, &levels.leaders, data, levels.root);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, levels.part, data, levels.leader);
}

void hy_plan_bcast(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root) {
  if (team->size == 1) return;
  bool on_board = hy_board_of(schedule, team) != NULL;
  bool fills_rails =
      team->levels != NULL && data.bytes >= team->levels->narrowest * hy_slice_unit(hy_type_byte);
  hy_choice choice = {HY_TREE, 2, 0};
  if (!on_board || schedule->on_gpus)
    choice = hy_algorithm_for(HY_COLL_BCAST, team, schedule->on_gpus, data.bytes,
                              fills_rails ? HY_ANY_ALGORITHM : ~HY_ONLY(HY_RAILS));
  /* On a board, the root would send device data to each of the others itself. */
  if (choice.algorithm == HY_PIPELINE || choice.algorithm == HY_RAILS) {
    bcast_bytes(schedule, team, data, root, choice);
  } else if (on_board) {
    hy_node_exchange(schedule, team, &(hy_exchange){root, HY_ALL, false, {data, NULL}, {data, NULL}, false});
  } else if (choice.algorithm == HY_LEADERS) {
    bcast_through_leaders(schedule, team, data, root);
  } else {
    bcast_down_tree(schedule, team, data, root, choice.parameter);
  }
}
