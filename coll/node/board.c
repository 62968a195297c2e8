#include "coll/node/board.h"

#include <stdlib.h>
#include <unistd.h>

#include "coll/algorithms/algorithms.h"

enum {
  /* Bounds a process's mappings and shared pages. Communicators past it use messages. */
  MAX_BOARDS = 128,
  MAX_MEMBERS = 1024,
  SHARE_HEADER_ROOM = 16,
};

/* The segment starts with a count of its users, then each member's last finished round, a cell apart. */
static uint64_t *mark_of(const hy_board *board, int member) {
  return (uint64_t *)((char *)board->segment.address + (size_t)(member + 1) * HY_CELL_BYTES);
}

/* Beside the count: the complement of the first call that had device buffers, so that zero means none. */
static uint64_t *first_gpu_call(const hy_board *board) { return (uint64_t *)board->segment.address + 1; }

/* The rounds of the reader's call order both accesses. */
void hy_board_note_gpus(const hy_board *board, uint64_t call) {
  uint64_t *word = first_gpu_call(board), seen = __atomic_load_n(word, __ATOMIC_RELAXED);
  while (seen < ~call &&
         !__atomic_compare_exchange_n(word, &seen, ~call, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

bool hy_board_saw_gpus(const hy_board *board, uint64_t calls) {
  return ~__atomic_load_n(first_gpu_call(board), __ATOMIC_RELAXED) < calls;
}

const hy_board *hy_board_spoken;
static int boards;

void hy_board_init(hy_board *board) {
  board->state = HY_BOARD_NONE;
  board->devices = true; /* until the ranks have agreed */
  board->gpus_differ = false;
  board->bells = NULL;
  hy_list_init(&board->turns);
}

void hy_board_catch_up(hy_board *board) {
  uint64_t least = board->round - 1;
  for (int i = 0; i < board->size; i++) {
    uint64_t mark = __atomic_load_n(mark_of(board, i), __ATOMIC_ACQUIRE); /* from hy_board_finish */
    if (mark < least) least = mark;
  }
  if (least > board->finished) board->finished = least;
  hy_expected_bell = NULL;
}

static char *own_slot(const hy_board *board, const hy_shelf *shelf, uint64_t round) {
  return hy_shelf_slot(shelf, board->rank, round & (shelf->depth - 1));
}

HY_NOINLINE int hy_board_await_answer(const hy_board *board, int member, int64_t bytes, int patience) {
  const hy_board *own = hy_board_spoken;
  hy_claim_lines(own_slot(own, own->shelves, hy_board_answer_round(board)), own->short_slot_bytes);
  hy_expected_bell = board->bells[member - (member > board->rank)];
  const hy_shelf *shelf = board->shelves;
  if (bytes <= HY_CELL_DATA_BYTES || bytes > shelf->bytes) return patience;
  const char *data = hy_shelf_slot(shelf, member, board->round & (shelf->depth - 1));
  while (patience > 0 && hy_look_out(&board->current[member].round, data, (size_t)bytes) != board->round)
    patience--;
  return patience;
}

char *hy_board_reserve_slot(hy_board *board, uint64_t round, int64_t bytes) {
  hy_shelf *shelf = board->shelves;
  while (bytes > shelf->bytes) shelf++;
  board->shelf = shelf;
  board->cell_bytes = HY_CACHE_LINE;
  board->short_slot_bytes = shelf == board->shelves ? (size_t)bytes : 0;
  if (hy_board_trades(board)) {
    board->trade = (uint8_t)(1 << (shelf - board->shelves));
    return hy_board_has_room(board, round, board->depth) ? hy_board_traded_slot(board, shelf, board->rank)
                                                         : NULL;
  }
  /* Members in step need no long ring, and so keep to a few hot pages. */
  if (board->all_wait && round <= board->finished + HY_SPARE_SLOTS)
    return hy_shelf_slot(shelf, board->rank, shelf->depth + round % HY_SPARE_SLOTS);
  if (HY_UNLIKELY(!shelf->populated) && 2 * bytes >= shelf->bytes - getpagesize()) {
    hy_segment_populate(own_slot(board, shelf, 0), shelf->depth * (size_t)shelf->bytes);
    shelf->populated = true;
  }
  return hy_board_has_room(board, round, shelf->depth) ? own_slot(board, shelf, round) : NULL;
}

static void copied(hy_completion *completion, int err) {
  hy_board_copies *copies = HY_CONTAINER(completion, hy_board_copies, done);
  copies->pending--;
  hy_schedule_note(copies->schedule, err);
}

void hy_board_copies_init(hy_board_copies *copies, hy_schedule *schedule) {
  *copies = (hy_board_copies){{copied}, schedule, 0};
}

HY_NOINLINE void hy_board_upload(hy_board_copies *copies, hy_span to, const char *from, int64_t bytes) {
  int outcome = hy_copy(&to, &(hy_span){.base = (char *)from}, bytes, &copies->done);
  if (outcome == HY_PENDING) {
    copies->pending++;
  } else {
    hy_schedule_note(copies->schedule, outcome);
  }
}

/* Returns the segment's size. Long rings let a slot leave its readers' caches before it is written again. */
static size_t lay_out(hy_board *board, char *address) {
  enum { CELL_DEPTH = 64, CROWDED_CELLS = 4096 };
  /* Where ranks share cores, a member that fills its ring of short posts must yield, so those rings are
   * longer. */
  board->depth = CELL_DEPTH;
  while (hy_oversubscribed && 2 * board->depth * hy_max(board->size, 8) <= CROWDED_CELLS) board->depth *= 2;
  const struct {
    int64_t bytes;
    uint64_t depth;
  } rings[HY_SHELVES] = {{2 << 10, board->depth / 2}, {32 << 10, 16}, {HY_SLOT_BYTES, 4}};
  int64_t offset = (int64_t)(board->size + 1) * HY_CELL_BYTES;
  board->cells = (hy_cell *)((uintptr_t)address + (uintptr_t)offset);
  offset += (int64_t)board->depth * HY_CELL_BYTES * board->size;
  for (int i = 0; i < HY_SHELVES; i++) {
    board->shelves[i] = (hy_shelf){.base = (char *)((uintptr_t)address + (uintptr_t)offset),
                                   .bytes = rings[i].bytes,
                                   .depth = rings[i].depth};
    offset += rings[i].bytes * (int64_t)(rings[i].depth + HY_SPARE_SLOTS) * board->size;
  }

  board->share_bytes = (HY_SLOT_BYTES / (board->size - 1) - SHARE_HEADER_ROOM) & ~(int64_t)31;
  return (size_t)offset;
}

typedef struct setup {
  hy_board *board;
  const hy_team *node;
  uint64_t key;
  struct {
    char failed, devices;
  } anyone;
} setup;

static bool attach(setup *self) {
  hy_board *board = self->board;
  size_t bytes = lay_out(board, NULL);
  hy_bell **bells = malloc((size_t)board->size * sizeof *bells);
  bool allowed = bells != NULL && boards < MAX_BOARDS && board->size <= MAX_MEMBERS;
  if (!allowed || (board->rank == 0 ? hy_segment_create(bytes, false, &board->segment)
                                    : hy_segment_map(self->key, bytes, &board->segment)) != MPI_SUCCESS) {
    free(bells);
    return false;
  }
  boards++;
  __atomic_add_fetch((int *)board->segment.address, 1, __ATOMIC_RELAXED);
  lay_out(board, board->segment.address);
  hy_segment_populate(board->cells, (size_t)(board->shelves->base - (char *)board->cells));
  board->bells = bells;
  for (int i = 0; i < board->size; i++)
    if (i != board->rank) *bells++ = hy_team_peer(self->node, i)->bell;
  *bells = NULL;
  board->shelf = board->shelves;
  board->current = hy_board_cells(board, 1);
  board->own_mark = mark_of(board, board->rank);
  board->all_wait = board->speaks = false;
  board->trade = board->traded = 0;
  board->cell_bytes = HY_CACHE_LINE;
  board->short_slot_bytes = 0;
  board->round = 1;
  board->finished = 0;
  return true;
}

void hy_board_deinit(hy_board *board) {
  if (board->bells == NULL) return;
  if (hy_board_spoken == board) hy_board_spoken = NULL;
  free(board->bells);
  board->bells = NULL;
  boards--;
  /* Slower members may still read what this one posted. Each releases its reads to the last one here. */
  if (__atomic_sub_fetch((int *)board->segment.address, 1, __ATOMIC_ACQ_REL) == 0) {
    hy_segment_destroy(&board->segment);
  } else {
    hy_segment_unmap(&board->segment);
  }
}

static int create_segment(hy_schedule *schedule, void *argument) {
  (void)schedule;
  setup *self = argument;
  self->anyone.failed = (char)!attach(self);
  if (!self->anyone.failed) self->key = self->board->segment.key;
  return MPI_SUCCESS;
}

static int map_segment(hy_schedule *schedule, void *argument) {
  (void)schedule;
  setup *self = argument;
  self->anyone.failed = (char)(self->key == 0 || !attach(self));
  return MPI_SUCCESS;
}

static int conclude(hy_schedule *schedule, void *argument) {
  setup *self = argument;
  bool ready = !self->anyone.failed && schedule->err == MPI_SUCCESS;
  self->board->state = ready ? HY_BOARD_READY : HY_BOARD_NONE;
  self->board->devices = self->anyone.devices;
  if (!ready) hy_board_deinit(self->board);
  return MPI_SUCCESS;
}

void hy_board_plan_setup(hy_schedule *schedule, const hy_team *team, hy_board *board) {
  const hy_team *node = hy_team_node(team);
  setup *self = hy_schedule_allocate(schedule, sizeof *self);
  *self = (setup){board, node, 0, {false, (char)(hy_device != NULL)}};
  board->state = HY_BOARD_PENDING;
  board->rank = node->rank;
  board->size = node->size;
  schedule->turns = &board->turns;

  if (node->size > 1) {
    if (node->rank == 0) hy_step_call(schedule, create_segment, self);
    hy_plan_bcast(schedule, node, hy_buffer_of_bytes(&self->key, sizeof self->key), 0);
    if (node->rank != 0) hy_step_call(schedule, map_segment, self);
  }
  hy_plan_any(schedule, team, &self->anyone, sizeof self->anyone);
  hy_step_call(schedule, conclude, self);
}
