/* coll/node/board.h: shared memory through which the ranks of one node run collectives without messages.
 * Work goes in numbered rounds, which every member passes in the same order. In a round a member may post one
 * cell, with data inside it or in a slot, and read the cells of others. Cells and slots are rings, so a
 * member that only posts can run ahead.
 * Ownership: a communicator has one board, and so has each persistent request, since those start in any
 * order. Threads:   the caller holds the engine lock. */
#pragma once
#include "coll/schedule.h"
#include "coll/team.h"
#include "transports/shm/segment.h"

/* Two cache lines, because processors fetch them in pairs. */
enum { HY_CELL_BYTES = 2 * HY_CACHE_LINE, HY_CELL_DATA_BYTES = HY_CELL_BYTES - 32 };

typedef struct hy_note {
  int64_t bytes;  /* its meaning is the algorithm's */
  int32_t stride; /* between the shares of different readers; 0 if all read the same */
  int32_t piece;  /* the most of a block that one round moves */
  bool more;      /* the poster needs another round */
  uint8_t shelf;  /* where the data is; the board sets it */
} hy_note;

typedef struct hy_cell {
  uint64_t round; /* stored last, with release; readers acquire it */
  hy_note note;
  char data[HY_CELL_DATA_BYTES] __attribute__((aligned(32)));
} hy_cell;

/* A ring of equal slots for each member. Shelf 0 is the cells' own data. */
enum { HY_SHELVES = 4 };
typedef struct hy_shelf {
  char *base;
  int64_t bytes, pitch;
  uint64_t depth; /* a power of two */
} hy_shelf;

typedef enum hy_board_state { HY_BOARD_NONE, HY_BOARD_PENDING, HY_BOARD_READY } hy_board_state;

typedef struct hy_board {
  hy_board_state state;
  bool devices; /* some rank of the communicator may have device memory */
  int rank, size;
  uint64_t round;    /* the current one; the first is 1 */
  uint64_t finished; /* all members are known to have finished this round */
  uint64_t *own_mark;
  hy_cell *cells;
  hy_bell **bells; /* of the other members */
  hy_link turns;
  hy_shelf shelves[HY_SHELVES];
  int64_t share_bytes; /* the most that a slot holds for each other member */
  hy_segment segment;
} hy_board;

void hy_board_init(hy_board *board);
/* Adds the steps that give each node of `team` its board. They end with it ready on all ranks, or on none. */
void hy_board_plan_setup(hy_schedule *schedule, const hy_team *team, hy_board *board);
void hy_board_deinit(hy_board *board);

/* The board that the team's steps in this schedule may use, or NULL. */
static inline hy_board *hy_board_of(const hy_schedule *schedule, const hy_team *team) {
  return team->on_node ? schedule->board : NULL;
}

static inline void hy_board_join(hy_schedule *schedule) { schedule->turns = &schedule->board->turns; }

/* For a running step: the board that its schedule has joined. */
static inline hy_board *hy_board_joined(const hy_schedule *schedule) {
  return HY_CONTAINER(schedule->turns, hy_board, turns);
}

static inline int64_t hy_board_slot_bytes(const hy_board *board) {
  return board->shelves[HY_SHELVES - 1].bytes;
}

static inline hy_cell *hy_board_cell(const hy_board *board, uint64_t round, int member) {
  return &board->cells[(round & (board->shelves[0].depth - 1)) * (uint64_t)board->size + (uint64_t)member];
}

static inline char *hy_board_slot(const hy_board *board, int shelf, uint64_t round, int member) {
  const hy_shelf *ring = &board->shelves[shelf];
  return ring->base +
         (int64_t)((round & (ring->depth - 1)) * (uint64_t)board->size + (uint64_t)member) * ring->pitch;
}

/* Where data flows one way, shorter pieces let the readers start sooner. */
static inline int64_t hy_board_pipeline_piece(int64_t bytes, int64_t most) {
  return hy_oversubscribed ? most : hy_min(hy_max(bytes / 16 & -4096, 8192), most);
}

/* Reads how far the others are. */
void hy_board_catch_up(hy_board *board);

/* Returns room for this member's data in a round, and sets note->shelf; or NULL while others still read it.
 */
static inline char *hy_board_reserve(hy_board *board, uint64_t round, int64_t bytes, hy_note *note) {
  uint8_t shelf = 0;
  while (bytes > board->shelves[shelf].bytes) shelf++;
  if (HY_UNLIKELY(round > board->finished + board->shelves[shelf].depth)) {
    hy_board_catch_up(board);
    if (round > board->finished + board->shelves[shelf].depth) return NULL;
  }
  note->shelf = shelf;
  return hy_board_slot(board, shelf, round, board->rank);
}

static inline void hy_board_ring(const hy_board *board) {
  for (int i = 0; i < board->size - 1; i++) hy_bell_ring(board->bells[i]);
}

static inline void hy_board_post(hy_board *board, const hy_note *note) {
  hy_cell *cell = hy_board_cell(board, board->round, board->rank);
  cell->note.bytes = note->bytes;
  cell->note.stride = note->stride;
  cell->note.piece = note->piece;
  cell->note.more = note->more;
  cell->note.shelf = note->shelf;
  __atomic_store_n(&cell->round, board->round, __ATOMIC_RELEASE);
  /* Taking the next cell while this round waits saves one of the two transfers that a post costs. */
  hy_prefetch_for_store(hy_board_cell(board, board->round + 1, board->rank));
  hy_board_ring(board);
}

/* What a member has posted in this round, or NULL. */
static inline const hy_note *hy_board_look(const hy_board *board, int member) {
  const hy_cell *cell = hy_board_cell(board, board->round, member);
  return __atomic_load_n(&cell->round, __ATOMIC_ACQUIRE) == board->round ? &cell->note : NULL;
}

/* The data that a member has posted for this one. Shares are in rank order, without the poster's own. */
static inline const char *hy_board_share(const hy_board *board, int member, const hy_note *note) {
  int index = board->rank - (board->rank > member);
  return hy_board_slot(board, note->shelf, board->round, member) + (int64_t)index * note->stride;
}

/* Ends the round. A member that has posted in it has finished the one before, which `saw_all` makes use of.
 */
static inline void hy_board_finish(hy_board *board, bool saw_all) {
  if (saw_all) board->finished = board->round - 1;
  __atomic_store_n(board->own_mark, board->round++, __ATOMIC_RELEASE); /* for hy_board_catch_up */
  hy_board_ring(board);
}
