#include "coll/node/butterfly.h"

#include "coll/node/board.h"
#include "coll/state.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/trace.h"

enum { MOST_BITS = 4 };
_Static_assert(HY_BUTTERFLY_MOST_BRANCHES == 1 << MOST_BITS,
               "a round takes this many bits of a leaf's number");
_Static_assert(HY_BUTTERFLY_MOST_BRANCHES *HY_BUTTERFLY_BYTES <= HY_TILES * HY_TILE_BYTES,
               "each branch has a tile");

static int height_of(int size) { return __builtin_ctz((unsigned)hy_tree_of(size).leaves); }

int hy_butterfly_rounds(int size) { return (height_of(size) + MOST_BITS - 1) / MOST_BITS; }

/* The leaves of the branches that a round starts with. The first round is never the widest, as it has pairs.
 */
static int width_before(int size, int round) {
  return 1 << height_of(size) * round / hy_butterfly_rounds(size);
}

/* The member that has a leaf's value after the first round. */
static int holder(hy_tree tree, int leaf, int root) {
  return root != HY_ALL && hy_tree_leaf(tree, root) == leaf ? root : hy_tree_rank(tree, leaf);
}

/* Whether a member computes the value of its branch of that width. The root needs one copy of each branch's,
 * and takes it from the leaf that has the same place there as its own. */
static bool computes(hy_tree tree, int rank, int root, int width) {
  int leaf = hy_tree_leaf(tree, rank);
  return root == HY_ALL ||
         (rank == holder(tree, leaf, root) && (leaf ^ hy_tree_leaf(tree, root)) % width == 0);
}

void hy_butterfly_plan_round(int size, int rank, int root, int round, hy_butterfly_round *out) {
  hy_tree tree = hy_tree_of(size);
  int width = width_before(size, round), span = width_before(size, round + 1), own = hy_tree_leaf(tree, rank);
  out->posts = round == 0 || computes(tree, rank, root, width);
  out->count = out->pairs = 0;
  if (!computes(tree, rank, root, span)) return;
  for (int first = own & ~(span - width), leaf = first; leaf < first + span; leaf += width) {
    if (round > 0) {
      out->sources[out->count++] = leaf == own ? rank : holder(tree, leaf, root);
      continue;
    }
    out->sources[out->count++] = hy_tree_rank(tree, leaf);
    if (leaf >= tree.pairs) continue;
    out->sources[out->count++] = 2 * leaf + 1;
    out->pairs++;
  }
}

typedef struct butterfly {
  hy_step step;
  const hy_team *team;
  hy_reducer *reducer;
  const char *in;
  char *out, *value; /* `value` is the result of the latest round */
  int64_t bytes;
  int root, rounds;

  int round;
  int seen; /* sources, or -1 before posting */
  hy_butterfly_round plan;
  bool mismatched;
} butterfly;

static const char *own_value(const butterfly *self) { return self->round == 0 ? self->in : self->value; }

/* `more` says that this member has met another size, so that all who depend on it fail too. */
static bool post(butterfly *self, hy_board *board) {
  char *slot = hy_board_reserve(board, board->round, self->bytes, false);
  if (slot == NULL) return false;
  hy_board_write(board, slot, hy_span_of_host(own_value(self)), self->bytes);
  hy_board_post(board, slot, (hy_cell_header){.bytes = self->bytes, .more = self->mismatched});
  return true;
}

static bool gather(butterfly *self, hy_schedule *schedule, const hy_board *board) {
  for (; self->seen < self->plan.count; self->seen++) {
    int from = self->plan.sources[self->seen];
    if (from == board->rank) continue;
    const hy_cell_header *header = hy_board_poll(board, from, schedule->spins);
    if (header == NULL) return false;
    if (HY_LIKELY(header->bytes == self->bytes && !header->more)) continue;
    self->mismatched = true;
    hy_schedule_note(
        schedule,
        header->bytes != self->bytes
            ? hy_block_mismatch(schedule, hy_team_comm_rank(self->team, from), header->bytes, self->bytes)
            : hy_fail(MPI_ERR_COUNT, "the ranks passed different sizes to this collective call"));
  }
  return true;
}

/* Each pass combines the first `pairs` pairs of values. */
static void combine(const butterfly *self, const hy_board *board, char *tiles, char *out) {
  const char *values[HY_LENGTH(self->plan.sources)] = {0};
  int count = self->plan.count;
  for (int i = 0; i < count; i++)
    values[i] =
        self->plan.sources[i] == board->rank ? own_value(self) : hy_board_share(board, self->plan.sources[i]);
  for (int pairs = self->plan.pairs; count > 1; count -= pairs, pairs = count / 2) {
    for (int64_t i = 0; i < pairs; i++) {
      char *result = count == 2 ? out : tiles + i * HY_BUTTERFLY_BYTES;
      self->reducer(result, values[2 * i], values[2 * i + 1], self->bytes);
      values[i] = result;
    }
    for (int i = 2 * pairs; i < count; i++) values[i - pairs] = values[i];
  }
}

static int run_butterfly(hy_schedule *schedule, hy_step *step) {
  butterfly *self = (butterfly *)step;
  hy_board *board = hy_board_joined(schedule);
  for (; self->round < self->rounds; self->round++, self->seen = -1) {
    if (self->seen < 0) {
      hy_butterfly_plan_round(board->size, board->rank, self->root, self->round, &self->plan);
      if (self->plan.posts && !post(self, board)) return HY_AGAIN;
      self->seen = 0;
      schedule->moved = true;
    }
    if (!gather(self, schedule, board)) return HY_AGAIN;
    if (self->bytes > 0 && !self->mismatched)
      combine(self, board, hy_coll_state_of(schedule->comm)->tiles,
              self->round == self->rounds - 1 ? self->out : self->value);
    hy_board_finish(board, false);
  }
  /* A whole result proves that all members have come to the first round. */
  if (hy_includes(self->root, board->rank))
    board->finished = (uint64_t)hy_max((int64_t)board->finished, (int64_t)board->round - self->rounds - 1);
  self->round = 0;
  self->mismatched = false;
  hy_trace(HY_PATH_SHM_COLLECTIVE, -1, self->bytes, NULL);
  return MPI_SUCCESS;
}

void hy_node_butterfly(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root) {
  hy_reduction packed;
  const hy_reduction *data =
      reduction != NULL ? hy_reduction_stage(schedule, reduction, hy_type_byte, true, &packed) : NULL;
  hy_board_join(schedule);
  butterfly *step = hy_schedule_add(schedule, run_butterfly, sizeof *step);
  *step = (butterfly){
      .step = step->step, .team = team, .root = root, .rounds = hy_butterfly_rounds(team->size), .seen = -1};
  if (data == NULL) return;
  step->reducer = hy_op_reducer(reduction->op, reduction->in.type);
  step->in = hy_buffer_start(&data->in);
  step->out = data->out.bytes > 0 ? hy_buffer_start(&data->out) : NULL;
  step->bytes = data->in.bytes;
  step->value = hy_schedule_allocate(schedule, (size_t)step->bytes);
  hy_reduction_unstage(schedule, reduction, data);
}
