/* Reduces straight out of a board's slots. Short data is posted whole, and each rank that wants the result
 * reduces all of it. Long data is split into a part for each rank, who reduces that part and posts the
 * result. */
#include "coll/node/butterfly.h"
#include "coll/node/node.h"
#include "coll/state.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/trace.h"

enum {
  /* What a rank may have to read before splitting pays for its second round. */
  WHOLE_READ_BYTES = 32 * 1024,
};

typedef enum stage { POST, FOLD, COLLECT } stage;

typedef struct fold {
  hy_step step;
  const hy_team *team;
  hy_reducer *reducer;
  const char *in;
  char *tiles; /* see hy_coll_state */
  char *out;   /* NULL if this rank gets nothing */
  int64_t bytes, unit;
  const int64_t *bounds;  /* of the parts, if the result stays scattered */
  int64_t part_bytes;     /* otherwise, of each part; 0 if data is posted whole */
  int64_t piece, longest; /* what one round moves of a part, and the longest part */
  int inputs;             /* it folds the ranks below this one */
  bool from_left;         /* as a scan does, and not along the tree */
  bool posts_input;       /* other ranks need it */

  int64_t offset;
  stage stage;
  int seen;
  int owed_rounds; /* see pass_owed_rounds */
} fold;

typedef struct range {
  int64_t start, bytes;
} range;

static bool is_split(const fold *self) { return self->bounds != NULL || self->part_bytes > 0; }

/* The input that `member` folds in this round. */
static range piece_of(const fold *self, int member) {
  int64_t start = 0, end = self->bytes;
  if (self->bounds != NULL) {
    start = self->bounds[member];
    end = self->bounds[member + 1];
  } else if (self->part_bytes > 0) {
    start = member * self->part_bytes;
    end = hy_min(start + self->part_bytes, end);
  }
  start = hy_min(start + self->offset, end);
  return (range){start, hy_min(end - start, self->piece)};
}

/* A rank whose input nobody needs still posts its size, if the others check all sizes; see gather_cells. */
static bool posts_at_once(const fold *self) { return self->posts_input || self->longest > self->piece; }

static bool post(const fold *self, hy_board *board) {
  hy_cell_header header = {.bytes = self->bytes};
  int64_t bytes = self->posts_input ? hy_min(self->longest - self->offset, self->piece) : 0;
  header.stride = is_split(self) ? (int32_t)bytes : 0;
  char *slot = hy_board_reserve(board, board->round, is_split(self) ? bytes * (board->size - 1) : bytes,
                                self->posts_input && self->inputs == board->size);
  char *share = slot;
  if (slot == NULL) return false;
  if (!is_split(self)) {
    hy_board_write(board, share, (hy_span){.base = (char *)self->in, .offset = self->offset}, bytes);
  } else {
    for (int to = 0; to < board->size; to++) {
      if (to == board->rank) continue;
      range piece = piece_of(self, to);
      hy_board_write(board, share, (hy_span){.base = (char *)self->in, .offset = piece.start}, piece.bytes);
      share += bytes;
    }
  }
  if (posts_at_once(self)) hy_board_post(board, slot, header);
  return true;
}

/* One stretch of every rank's input. */
typedef struct tile {
  const hy_board *board;
  hy_reducer *reducer;
  const char *own;
  int64_t offset, bytes;
  hy_tree tree;
} tile;

static const char *input(const tile *at, int member) {
  return (member == at->board->rank ? at->own : hy_board_share(at->board, member)) + at->offset;
}

/* Returns the value of `width` leaves, which it puts in `out` unless that is a single input. */
static const char *fold_tree(const tile *at, int leaf, int width, char *out, char *spare) {
  const char *left, *right;
  if (width > 1) {
    left = fold_tree(at, leaf, width / 2, spare, spare + HY_TILE_BYTES);
    right = fold_tree(at, leaf + width / 2, width / 2, spare + HY_TILE_BYTES, spare + 2 * HY_TILE_BYTES);
  } else {
    left = input(at, hy_tree_rank(at->tree, leaf));
    if (leaf >= at->tree.pairs) return left;
    right = input(at, 2 * leaf + 1);
  }
  at->reducer(out, left, right, at->bytes);
  return out;
}

static void fold_from_left(const tile *at, int inputs, char *out, char *spare) {
  const char *value = input(at, 0);
  for (int i = 1; i < inputs; i++) {
    at->reducer(i == inputs - 1 ? out : spare, value, input(at, i), at->bytes);
    value = spare;
  }
}

static void fold_in_tiles(const fold *self, const hy_board *board, range piece, char *out) {
  char *spare = self->tiles;
  tile at = {board, self->reducer, self->in + piece.start, 0, piece.bytes, hy_tree_of(self->inputs)};
  int64_t step = piece.bytes <= HY_TILE_BYTES ? HY_TILE_BYTES : HY_TILE_BYTES / self->unit * self->unit;
  for (; at.offset < piece.bytes; at.offset += step) {
    at.bytes = hy_min(step, piece.bytes - at.offset);
    if (self->from_left) {
      fold_from_left(&at, self->inputs, out + at.offset, spare);
    } else {
      fold_tree(&at, 0, at.tree.leaves, out + at.offset, spare);
    }
  }
}

static inline void fold_piece(const fold *self, const hy_board *board, range piece, char *out) {
  tile at = {.board = board, .own = self->in + piece.start};
  if (self->inputs > 2 || (self->inputs == 2 && board->rank > 1 && self->from_left)) {
    fold_in_tiles(self, board, piece, out);
  } else if (self->inputs == 2) {
    self->reducer(out, input(&at, 0), input(&at, 1), piece.bytes);
  } else if (input(&at, 0) != out) {
    hy_copy_bytes(out, input(&at, 0), (size_t)piece.bytes);
  }
}

/* A rank that needs several rounds checks all sizes in the first. On a mismatch all those ranks stop there,
 * which is also where the others end. Returns HY_AGAIN until the cells are there. */
static int gather_cells(fold *self, hy_schedule *schedule, int wanted) {
  const hy_board *board = hy_board_joined(schedule);
  for (; self->seen < wanted; self->seen++) {
    if (self->seen == board->rank) continue;
    const hy_cell_header *header = hy_board_poll(board, self->seen, schedule->spins);
    if (header == NULL) return HY_AGAIN;
    if (HY_UNLIKELY(header->bytes != self->bytes))
      return hy_block_mismatch(schedule, hy_team_comm_rank(self->team, self->seen), header->bytes,
                               self->bytes);
  }
  return MPI_SUCCESS;
}

/* All have posted in this round, so the next one has room. */
static void fold_and_post(const fold *self, hy_board *board, range piece) {
  board->finished = board->round - 1;
  char *slot = hy_board_reserve(board, board->round + 1, piece.bytes, self->out != NULL);
  fold_piece(self, board, piece, slot);
  hy_board_finish(board, true);
  hy_board_post(board, slot, (hy_cell_header){0});
}

static bool collect(fold *self, hy_board *board, int spins) {
  for (; self->out != NULL && self->seen < board->size; self->seen++) {
    int from = (board->rank + self->seen) % board->size;
    if (hy_board_poll(board, from, spins) == NULL) return false;
    range piece = piece_of(self, from);
    hy_copy_bytes(self->out + piece.start, hy_board_share(board, from), (size_t)piece.bytes);
  }
  hy_board_finish(board, self->out != NULL);
  return true;
}

static int run_round(fold *self, hy_schedule *schedule) {
  hy_board *board = hy_board_joined(schedule);
  if (self->stage == POST) {
    if (!post(self, board)) return HY_AGAIN;
    self->stage = FOLD;
    self->seen = 0;
    schedule->moved = true;
  }
  if (self->stage == FOLD) {
    int wanted = self->offset == 0 && self->longest > self->piece ? board->size : self->inputs;
    int err = gather_cells(self, schedule, wanted);
    if (err == HY_AGAIN) return err;
    if (err != MPI_SUCCESS && !posts_at_once(self))
      hy_board_post(board, board->current[board->rank].data, (hy_cell_header){.bytes = self->bytes});
    range piece = piece_of(self, board->rank);
    if (err != MPI_SUCCESS || self->part_bytes == 0) {
      if (err == MPI_SUCCESS && self->out != NULL && piece.bytes > 0)
        fold_piece(self, board, piece, self->out + self->offset);
      hy_board_finish(board, self->seen == board->size);
      return err;
    }
    fold_and_post(self, board, piece);
    self->stage = COLLECT;
    self->seen = 0;
    schedule->moved = true;
  }
  return collect(self, board, schedule->spins) ? MPI_SUCCESS : HY_AGAIN;
}

/* After a mismatch on a large board. Ranks with short data pass all rounds of a butterfly, so the others do
 * too, and tell them of the failure. */
static int pass_owed_rounds(fold *self, hy_board *board) {
  for (; self->owed_rounds > 0; self->owed_rounds--) {
    const char *room = hy_board_reserve(board, board->round, 0, false);
    if (room == NULL) return HY_AGAIN;
    hy_board_post(board, room, (hy_cell_header){.bytes = self->bytes, .more = true});
    hy_board_finish(board, false);
  }
  return MPI_SUCCESS;
}

static int run_fold(hy_schedule *schedule, hy_step *step) {
  fold *self = (fold *)step;
  if (HY_UNLIKELY(self->owed_rounds > 0)) return pass_owed_rounds(self, hy_board_joined(schedule));
  int err = MPI_SUCCESS;
  for (; err == MPI_SUCCESS && self->offset < self->longest; self->offset += self->piece) {
    err = run_round(self, schedule);
    if (err == HY_AGAIN) return err;
    self->stage = POST;
  }
  self->offset = 0;
  hy_trace(HY_PATH_SHM_COLLECTIVE, -1, self->bytes, NULL);
  if (HY_LIKELY(err == MPI_SUCCESS) || self->part_bytes == 0 ||
      self->team->size < HY_BUTTERFLY_FEWEST_MEMBERS)
    return err;
  hy_schedule_note(schedule, err);
  self->owed_rounds = hy_butterfly_rounds(self->team->size) - 1;
  return pass_owed_rounds(self, hy_board_joined(schedule));
}

static int64_t whole_units(int64_t bytes, int64_t unit) {
  return (unit & (unit - 1)) == 0 ? bytes & -unit : bytes / unit * unit;
}

static void pipeline(fold *step) {
  step->piece = whole_units(hy_board_pipeline_piece(step->bytes, HY_SLOT_BYTES), step->unit);
}

/* Adds a step that folds whole inputs on all ranks. */
static fold *add_fold(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  hy_reduction packed;
  const hy_reduction *data = hy_reduction_stage(schedule, reduction, hy_type_byte, true, &packed);
  hy_board_join(schedule);
  fold *step = hy_schedule_add(schedule, run_fold, sizeof *step);
  step->team = team;
  step->tiles = hy_coll_state_of(schedule->comm)->tiles;
  step->reducer = hy_op_reducer(reduction->op, reduction->in.type);
  step->in = hy_buffer_start(&data->in);
  step->out = data->out.bytes > 0 ? hy_buffer_start(&data->out) : NULL;
  step->longest = step->bytes = data->in.bytes;
  step->unit = reduction->in.type->basic->size;
  step->bounds = NULL;
  step->part_bytes = 0;
  step->piece = whole_units(hy_board_piece(step->bytes, HY_SLOT_BYTES), step->unit);
  step->inputs = team->size;
  step->from_left = false;
  step->posts_input = true;
  step->offset = step->owed_rounds = 0;
  step->stage = POST;
  hy_reduction_unstage(schedule, reduction, data);
  return step;
}

void hy_node_reduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root) {
  if (team->size >= HY_BUTTERFLY_FEWEST_MEMBERS && reduction->bounds == NULL &&
      reduction->in.bytes <= HY_BUTTERFLY_BYTES) {
    hy_node_butterfly(schedule, team, reduction, root);
    return;
  }
  fold *step = add_fold(schedule, team, reduction);
  if (reduction->bounds != NULL) {
    step->bounds = reduction->bounds;
    step->longest = 0;
    for (int i = 0; i < team->size; i++)
      step->longest = hy_max(step->longest, step->bounds[i + 1] - step->bounds[i]);
  } else if (team->size > 2 && step->bytes * team->size > WHOLE_READ_BYTES &&
             (root == HY_ALL || !team->oversubscribed || team->size >= HY_BUTTERFLY_FEWEST_MEMBERS)) {
    step->longest = step->part_bytes = hy_round_up((step->bytes + team->size - 1) / team->size, step->unit);
  } else {
    step->posts_input = root != team->rank;
    if (!hy_includes(root, team->rank)) step->inputs = 0;
    if (root != HY_ALL) pipeline(step);
    return;
  }
  step->piece = whole_units(hy_board_piece(step->longest, schedule->board->share_bytes), step->unit);
}

void hy_node_scan(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int inputs) {
  fold *step = add_fold(schedule, team, reduction);
  step->inputs = inputs;
  step->from_left = true;
  step->posts_input = team->rank < team->size - 1;
  pipeline(step);
}
