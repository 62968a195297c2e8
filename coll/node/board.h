/* coll/node/board.h: shared memory through which the ranks of one node run collectives without messages.
 * Work goes in numbered rounds, which every member passes in the same order. In a round a member may post one
 * cell, with data inside it or in a slot, and read the cells of others. Cells and slots are rings, so a
 * member that only posts can run ahead.
 * Ownership: a communicator has one board, and so has each persistent request, since those start in any
 * order. Threads:   the caller holds the engine lock. */
#pragma once
#include "coll/schedule.h"
#include "coll/team.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/memory/buffer.h"
#include "runtime/memory/lookout.h"
#include "runtime/memory/writer.h"
#include "transports/shm/segment.h"

/* Two cache lines, because processors fetch them in pairs. */
enum { HY_CELL_BYTES = 2 * HY_CACHE_LINE, HY_CELL_DATA_BYTES = HY_CELL_BYTES - 32 };

typedef struct hy_note {
  int64_t bytes;  /* its meaning is the algorithm's */
  int32_t stride; /* between the shares of different readers; 0 if all read the same */
  int32_t piece;  /* the most of a block that one round moves */
  uint32_t data;  /* its offset in the segment; the board sets it */
  bool more;      /* the poster needs another round */
  uint8_t trade;  /* the board sets this too */
} hy_note;

typedef struct hy_cell {
  uint64_t round; /* stored last, with release; readers acquire it */
  hy_note note;
  char data[HY_CELL_DATA_BYTES] __attribute__((aligned(32)));
} hy_cell;

/* A ring of equal slots for each member. */
enum { HY_SHELVES = 3, HY_SPARE_SLOTS = 2 /* after each ring */ };
typedef struct hy_shelf {
  char *base;
  int64_t bytes;
  uint64_t depth; /* a power of two */
  bool populated; /* this member's ring */
  hy_writer writer;
} hy_shelf;

static inline char *hy_shelf_slot(const hy_shelf *shelf, int member, uint64_t index) {
  return shelf->base + (int64_t)((uint64_t)member * (shelf->depth + HY_SPARE_SLOTS) + index) * shelf->bytes;
}

typedef enum hy_board_state { HY_BOARD_NONE, HY_BOARD_PENDING, HY_BOARD_READY } hy_board_state;

typedef struct hy_board {
  hy_board_state state;
  bool devices;     /* some rank of the communicator may have device memory */
  bool gpus_differ; /* the members have all seen that they use several GPUs */
  int rank, size;
  uint64_t round;    /* the current one; the first is 1 */
  uint64_t finished; /* all members are known to have finished this round */
  uint64_t depth;    /* of the ring of cells; a power of two */
  uint64_t *own_mark;
  hy_cell *cells, *current; /* of all rounds, and of this one */
  hy_bell **bells;          /* of the other members, and then NULL */
  hy_shelf *shelf;          /* the one used last */
  hy_link turns;
  hy_shelf shelves[HY_SHELVES];
  bool all_wait;         /* as given to hy_board_reserve */
  uint8_t trade, traded; /* a bit for each shelf: reserved last, and traded an odd number of times */
  int64_t share_bytes;   /* the most that a slot holds for each other member */
  /* What the last post with data took, as a guess at the next: of its cell, and of a slot on the first shelf.
   */
  size_t cell_bytes, short_slot_bytes;
  bool speaks; /* it has data in this round */
  hy_segment segment;
} hy_board;

void hy_board_init(hy_board *board);
/* Adds the steps that give each node of `team` its board. They end with it ready on all ranks, or on none. */
void hy_board_plan_setup(hy_schedule *schedule, const hy_team *team, hy_board *board);
void hy_board_deinit(hy_board *board);

/* Notes that a call, by its number, has device buffers; and tells whether one of the first `calls` had. */
void hy_board_note_gpus(const hy_board *board, uint64_t call);
bool hy_board_saw_gpus(const hy_board *board, uint64_t calls);

/* The board that the team's steps in this schedule may use, or NULL. */
static inline hy_board *hy_board_of(const hy_schedule *schedule, const hy_team *team) {
  return team->on_node ? schedule->board : NULL;
}

static inline void hy_board_join(hy_schedule *schedule) { schedule->turns = &schedule->board->turns; }

/* For a running step: the board that its schedule has joined. */
static inline hy_board *hy_board_joined(const hy_schedule *schedule) {
  return HY_CONTAINER(schedule->turns, hy_board, turns);
}

enum { HY_SLOT_BYTES = 256 * 1024, HY_TRADED_PIECE_BYTES = 128 * 1024 };

/* What all members may post in a round in which they also read. Two of them keep to a few hot pages. */
static inline int64_t hy_board_mutual_piece(const hy_board *board) {
  return board->size == 2 && !hy_oversubscribed ? HY_TRADED_PIECE_BYTES : HY_SLOT_BYTES;
}

static inline hy_cell *hy_board_cells(const hy_board *board, uint64_t round) {
  return board->cells + (round & (board->depth - 1)) * (uint64_t)board->size;
}

/* Cuts a block into equal pieces of at most `most` bytes, a multiple of 32. */
static inline int64_t hy_board_piece(int64_t bytes, int64_t most) {
  return bytes <= most ? most : hy_round_up(bytes / (bytes / (most - 32) + 1) + 1, 32);
}

/* Where data flows one way, shorter pieces let the readers start sooner. */
static inline int64_t hy_board_pipeline_piece(int64_t bytes, int64_t most) {
  enum { LEAST_BYTES = 32 * 1024, PIECES = 16 }; /* halyard-bench coll/bcast, two AMD EPYC cores */
  if (!hy_oversubscribed) most = hy_min(hy_max(bytes / PIECES & -32, LEAST_BYTES), most);
  return hy_board_piece(bytes, most);
}

/* The longest block for a single reader that is better put on the board than sent as a message. Where ranks
 * share cores, messages past the second size are copied only once, and shorter ones often three times, since
 * their senders run ahead (halyard-bench coll/gather and coll/alltoall, 8 ranks on two AMD EPYC cores). */
enum { HY_BOARD_LONG_BYTES = 24 * 1024, HY_BOARD_CROWDED_LONG_BYTES = 64 * 1024 };

/* Reads how far the others are. */
void hy_board_catch_up(hy_board *board);

static inline bool hy_board_has_room(hy_board *board, uint64_t round, uint64_t depth) {
  if (HY_UNLIKELY(round > board->finished + depth)) hy_board_catch_up(board);
  return round <= board->finished + depth;
}

char *hy_board_reserve_slot(hy_board *board, uint64_t round, int64_t bytes);

/* Returns room for this member's data in a round, or NULL while others still read it. `all_wait` says that
 * those who read it post in that round too, and that this member reads them. Two members must agree on it. */
static inline char *hy_board_reserve(hy_board *board, uint64_t round, int64_t bytes, bool all_wait) {
  board->all_wait = all_wait;
  board->trade = 0;
  board->speaks = bytes > 0;
  if (bytes > HY_CELL_DATA_BYTES) return hy_board_reserve_slot(board, round, bytes);
  if (bytes > 0) {
    board->cell_bytes = offsetof(hy_cell, data) + (size_t)bytes;
    board->short_slot_bytes = 0;
  }
  return hy_board_has_room(board, round, board->depth) ? hy_board_cells(board, round)[board->rank].data
                                                       : NULL;
}

/* Two members have a spare slot each on every shelf, for rounds in which both post and read, and swap them
 * after use. So each writes to lines that it has just read, and that its cache holds. */
static inline bool hy_board_trades(const hy_board *board) { return board->all_wait && board->size == 2; }

static inline char *hy_board_traded_slot(const hy_board *board, const hy_shelf *shelf, int member) {
  return hy_shelf_slot(shelf, member ^ (board->traded >> (shelf - board->shelves) & 1), shelf->depth);
}

/* Fills a part of the room that was reserved last, from host memory. `reader` is NULL if several read it. */
static inline void hy_board_write(hy_board *board, hy_peer *reader, char *to, hy_span from, int64_t bytes) {
  hy_span room = hy_span_of_host(to);
  if (bytes >= HY_WRITER_SMALLEST_BYTES && !hy_board_trades(board)) {
    hy_span copy = from; /* so that otherwise it can stay in registers */
    hy_writer_pack(reader != NULL ? &reader->writer : &board->shelf->writer, to, &copy, bytes);
  } else if (bytes > 0) {
    hy_copy_on_host(&room, &from, bytes);
  }
}

/* Copies to device memory that still read the board, so that the round cannot end. */
typedef struct hy_board_copies {
  hy_completion done;
  hy_schedule *schedule;
  int pending;
} hy_board_copies;

void hy_board_copies_init(hy_board_copies *copies, hy_schedule *schedule);
void hy_board_upload(hy_board_copies *copies, hy_span to, const char *from, int64_t bytes);

static inline void hy_board_unpack(hy_board_copies *copies, hy_span to, const char *from, int64_t bytes) {
  hy_span posted = hy_span_of_host(from);
  if (bytes == 0) return;
  if (HY_UNLIKELY(hy_memory_on_device(to.memory)))
    hy_board_upload(copies, to, from, bytes);
  else
    hy_copy_on_host(&to, &posted, bytes);
}

static inline void hy_board_ring(const hy_board *board) {
  for (hy_bell **bell = board->bells; *bell != NULL; bell++) hy_bell_ring(*bell);
}

static inline void hy_board_claim_cell(const hy_board *board, uint64_t round) {
  hy_claim_lines(&hy_board_cells(board, round)[board->rank], board->cell_bytes);
}

/* A post takes two transfers of a cache line: from the readers, and back to them. Taking the next cell while
 * this round waits saves the first, if nobody looks at it too early; the fence holds a late member back so
 * that all leave together. A barrier of two AMD EPYC cores on different dies takes 135 ns less. */
static inline void hy_board_post(hy_board *board, const char *data, hy_note note) {
  hy_cell *cell = &board->current[board->rank];
  cell->note.bytes = note.bytes;
  cell->note.stride = note.stride;
  cell->note.piece = note.piece;
  cell->note.more = note.more;
  cell->note.trade = board->trade;
  cell->note.data = (uint32_t)(data - (char *)board->segment.address);
  __atomic_store_n(&cell->round, board->round, __ATOMIC_RELEASE);
  if (board->all_wait && !hy_oversubscribed) hy_full_fence();
  hy_board_claim_cell(board, board->round + 1);
  hy_board_ring(board);
}

static inline bool hy_board_posted(const hy_board *board, int member) {
  return __atomic_load_n(&board->current[member].round, __ATOMIC_ACQUIRE) == board->round;
}

/* The board of this process's latest round, if it had data in that. */
extern const hy_board *hy_board_spoken;

/* Whether data flows to this member, and flowed from it in the round before, as it may again in the next. */
static inline bool hy_board_converses(const hy_board *board) {
  return hy_board_spoken != NULL && !board->speaks && !board->all_wait;
}

/* The round of that next post. Two persistent requests converse on two boards. */
static inline uint64_t hy_board_answer_round(const hy_board *board) {
  return hy_board_spoken->round + (hy_board_spoken == board);
}

/* For such a round, when this member is about to wait. Returns the patience that is left. */
int hy_board_await_answer(const hy_board *board, int member, int64_t bytes, int patience);

/* What a member has posted in this round, or NULL if that takes more than `patience` further looks. `bytes`
 * is a guess at its size. */
static inline const hy_note *hy_board_look(const hy_board *board, int member, int64_t bytes, int patience) {
  const hy_cell *cell = &board->current[member];
  if (board->cell_bytes > HY_CACHE_LINE) __builtin_prefetch((const char *)cell + HY_CACHE_LINE);
  /* A partner that is in step has posted by now, so its data may travel beside its cell. */
  if (board->trade != 0)
    hy_claim_lines(hy_board_traded_slot(board, board->shelves, member), board->short_slot_bytes);
  if (!hy_board_posted(board, member)) {
    hy_expected_bell = NULL;
    if (hy_board_converses(board)) patience = hy_board_await_answer(board, member, bytes, patience);
    while (!hy_board_posted(board, member))
      if (--patience < 0) return NULL;
  }
  /* The others may already poll the next cell, so it is taken last, to hide the work before the next post. */
  if (hy_board_converses(board) && hy_board_spoken->short_slot_bytes == 0)
    hy_board_claim_cell(hy_board_spoken, hy_board_answer_round(board));
  return &cell->note;
}

/* The data that a member has posted for this one. Shares are in rank order, without the poster's own. */
static inline const char *hy_board_share(const hy_board *board, int member) {
  const hy_note *note = &board->current[member].note;
  int index = board->rank - (board->rank > member);
  return (const char *)board->segment.address + note->data + (int64_t)index * note->stride;
}

/* Ends the round. A member that has posted in it has finished the one before, which `saw_all` makes use of.
 */
static inline void hy_board_finish(hy_board *board, bool saw_all) {
  if (hy_board_converses(board) && hy_board_spoken->short_slot_bytes - 1 < HY_QUICK_ANSWER_BYTES)
    hy_board_claim_cell(hy_board_spoken, hy_board_answer_round(board));
  /* The other member writes this slot next, and Valgrind would go on seeing what this one wrote. */
  if (board->trade != 0)
    hy_memcheck_define(hy_board_traded_slot(board, board->shelf, board->rank), board->shelf->bytes);
  if (hy_board_trades(board)) board->traded ^= board->trade | board->current[!board->rank].note.trade;
  hy_board_spoken = board->speaks ? board : NULL;
  board->all_wait = board->speaks = false;
  if (saw_all) board->finished = board->round - 1;
  __atomic_store_n(board->own_mark, board->round++, __ATOMIC_RELEASE); /* for hy_board_catch_up */
  board->current = hy_board_cells(board, board->round);
  hy_board_ring(board);
}
