#include "coll/node/board.h"

#include <stdlib.h>
#include <unistd.h>

#include "coll/algorithms/algorithms.h"

enum {
  /* Bounds a process's mappings and shared pages. Communicators past it use messages. */
  MAX_BOARDS = 128,
  MAX_MEMBERS = 1024,
  SHARE_HEADER_ROOM = 16,
  HOT_SLOTS = 2, /* they follow each ring; see hot_slot */
};

/* The segment starts with a count of its users, then each member's last finished round, a cell apart. */
static uint64_t *finished_round_of(const hy_board *board, int member) {
  return (uint64_t *)((char *)board->segment.address + (size_t)(member + 1) * HY_CELL_BYTES);
}

static int board_count; /* of this process; atomic */

void hy_board_init(hy_board *board) {
  board->state = HY_BOARD_NONE;
  board->doorbells = NULL;
  board->writer = (hy_writer){0};
  hy_list_init(&board->queue);
}

void hy_board_catch_up(hy_board *board) {
  uint64_t least = board->round - 1;
  for (int i = 0; i < board->size; i++) {
    uint64_t round =
        __atomic_load_n(finished_round_of(board, i), __ATOMIC_ACQUIRE); /* from hy_board_finish */
    if (round < least) least = round;
  }
  if (least > board->finished) board->finished = least;
}

static int64_t ring_bytes(const hy_slot_class *slots) {
  return slots->bytes * (int64_t)(slots->depth + HOT_SLOTS);
}

/* Members that wait for each other cannot run ahead, so two slots do, and those stay in the cache. Two
 * members even share one pair, so that each writes to the lines that it has just read: an allreduce of 16 to
 * 256 KiB takes a fifth less time (halyard-bench --touch, two AMD EPYC cores). */
static char *hot_slot(const hy_board *board, const hy_slot_class *slots, uint64_t round) {
  char *ring = board->size == 2 ? slots->ring - board->rank * ring_bytes(slots) : slots->ring;
  return ring + (int64_t)(slots->depth + (round + board->rank) % HOT_SLOTS) * slots->bytes;
}

char *hy_board_reserve_slot(hy_board *board, uint64_t round, int64_t bytes, bool mutual) {
  hy_slot_class *slots = board->classes;
  while (bytes > slots->bytes) slots++;
  bool hot = mutual && round <= board->finished + HOT_SLOTS;
  board->shares_slot = hot && board->size == 2;
  if (hot) return hot_slot(board, slots, round);
  if (HY_UNLIKELY(!slots->populated) && 4 * bytes >= slots->bytes - getpagesize()) {
    hy_segment_populate(slots->ring, slots->depth * (size_t)slots->bytes);
    slots->populated = true;
  }
  if (!hy_board_has_room(board, round, slots->depth)) return NULL;
  return slots->ring + (int64_t)(round & (slots->depth - 1)) * slots->bytes;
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
  enum { CELL_DEPTH = 64, OVERSUBSCRIBED_CELLS = 2048 };
  /* Where ranks share cores, a member that fills its ring of short posts must yield, so those rings are
   * longer. */
  board->depth = CELL_DEPTH;
  while (hy_tuning.oversubscribed && 2 * board->depth * hy_max(board->size, 8) <= OVERSUBSCRIBED_CELLS)
    board->depth *= 2;
  const struct {
    int64_t bytes;
    uint64_t depth;
  } rings[HY_SLOT_CLASSES] = {{2 << 10, 32}, {8 << 10, 16}, {32 << 10, 16}, {HY_SLOT_BYTES, 4}};
  int64_t offset = (int64_t)(board->size + 1) * HY_CELL_BYTES;
  board->cells = (hy_cell *)((uintptr_t)address + (uintptr_t)offset);
  offset += (int64_t)board->depth * HY_CELL_BYTES * board->size;
  for (int i = 0; i < HY_SLOT_CLASSES; i++) {
    hy_slot_class *slots = &board->classes[i];
    *slots = (hy_slot_class){.bytes = rings[i].bytes, .depth = rings[i].depth};
    slots->ring = (char *)((uintptr_t)address + (uintptr_t)(offset + board->rank * ring_bytes(slots)));
    offset += ring_bytes(slots) * board->size;
  }
  board->share_bytes = (HY_SLOT_BYTES / (board->size - 1) - SHARE_HEADER_ROOM) & ~(int64_t)31;
  return (size_t)offset;
}

typedef struct setup {
  hy_board *board;
  const hy_team *node;
  uint64_t key;
  struct {
    uint64_t failures, gpu_drivers;
  } totals; /* over the communicator's ranks */
} setup;

static bool attach(setup *self) {
  hy_board *board = self->board;
  size_t bytes = lay_out(board, NULL);
  hy_doorbell **doorbells = malloc((size_t)board->size * sizeof *doorbells);
  bool allowed = __atomic_fetch_add(&board_count, 1, __ATOMIC_RELAXED) < MAX_BOARDS && doorbells != NULL &&
                 board->size <= MAX_MEMBERS;
  if (!allowed || (board->rank == 0 ? hy_segment_create(bytes, false, &board->segment)
                                    : hy_segment_map(self->key, bytes, &board->segment)) != MPI_SUCCESS) {
    __atomic_fetch_sub(&board_count, 1, __ATOMIC_RELAXED);
    free(doorbells);
    return false;
  }
  __atomic_add_fetch((int *)board->segment.address, 1, __ATOMIC_RELAXED);
  lay_out(board, board->segment.address);
  hy_segment_populate(board->cells, board->depth * board->size * sizeof(hy_cell));
  board->doorbells = doorbells;
  for (int i = 0; i < board->size; i++)
    if (i != board->rank) *doorbells++ = hy_team_peer(self->node, i)->doorbell;
  *doorbells = NULL;
  board->current = hy_board_cells(board, 1);
  board->own_finished = finished_round_of(board, board->rank);
  board->round = 1;
  board->finished = 0;
  return true;
}

void hy_board_deinit(hy_board *board) {
  if (board->doorbells == NULL) return;
  free(board->doorbells);
  board->doorbells = NULL;
  __atomic_fetch_sub(&board_count, 1, __ATOMIC_RELAXED);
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
  self->totals.failures = !attach(self);
  if (self->totals.failures == 0) self->key = self->board->segment.key;
  return MPI_SUCCESS;
}

static int map_segment(hy_schedule *schedule, void *argument) {
  (void)schedule;
  setup *self = argument;
  self->totals.failures = self->key == 0 || !attach(self);
  return MPI_SUCCESS;
}

static int conclude(hy_schedule *schedule, void *argument) {
  setup *self = argument;
  bool ready = self->totals.failures == 0 && schedule->err == MPI_SUCCESS;
  self->board->state = ready ? HY_BOARD_READY : HY_BOARD_NONE;
  self->board->has_gpu_driver = self->totals.gpu_drivers > 0;
  if (!ready) hy_board_deinit(self->board);
  return MPI_SUCCESS;
}

void hy_board_plan_setup(hy_schedule *schedule, const hy_team *team, hy_board *board) {
  const hy_team *node = hy_team_node(team);
  setup *self = hy_schedule_allocate(schedule, sizeof *self);
  *self = (setup){board, node, 0, {0, hy_device != NULL}};
  board->state = HY_BOARD_PENDING;
  board->rank = node->rank;
  board->size = node->size;
  schedule->queue = &board->queue;

  if (node->size > 1) {
    if (node->rank == 0) hy_step_call(schedule, create_segment, self);
    hy_plan_bcast(schedule, node, hy_buffer_of_bytes(&self->key, sizeof self->key), 0);
    if (node->rank != 0) hy_step_call(schedule, map_segment, self);
  }
  hy_plan_totals(schedule, team, &self->totals, sizeof self->totals);
  hy_step_call(schedule, conclude, self);
}
