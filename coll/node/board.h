/* coll/node/board.h: shared memory through which the ranks of one node run collectives without messages.
 * Work goes in numbered rounds, which every member passes in the same order. In a round a member may post one
 * cell, which has a header and room for short data; longer data goes in a slot that the header points to. It
 * may also read the cells of others. Cells and slots form rings, so a member that only posts can run ahead.
 * Ownership: a communicator has one board, and so has each persistent request, since those start in any
 * order. Threads:   the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/schedule.h"
#include "coll/team.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/memory/buffer.h"
#include "runtime/memory/writer.h"
#include "transports/shm/segment.h"

/* Two cache lines, because processors fetch them in pairs. */
enum { HY_CELL_BYTES = 2 * HY_CACHE_LINE, HY_CELL_DATA_BYTES = HY_CELL_BYTES - 32 };

typedef struct hy_cell_header {
  int64_t bytes;  /* its meaning is the algorithm's */
  int32_t stride; /* between the shares of different readers; 0 if all read the same data */
  int32_t piece;  /* the most of a block that one round moves */
  uint32_t data;  /* the offset of the data in the segment; the board sets it */
  bool more;      /* the poster needs another round */
} hy_cell_header;

typedef struct hy_cell {
  uint64_t round; /* stored last, with release; readers acquire it */
  hy_cell_header header;
  char data[HY_CELL_DATA_BYTES] __attribute__((aligned(32)));
} hy_cell;

/* The slots of one size. Each member has a ring of them. */
enum { HY_SLOT_CLASSES = 4, HY_SLOT_BYTES = 256 * 1024 /* in the largest class */ };
typedef struct hy_slot_class {
  char *ring; /* this member's */
  int64_t bytes;
  uint64_t depth; /* a power of two */
  bool populated; /* the ring's pages have been faulted in */
} hy_slot_class;

typedef enum hy_board_state { HY_BOARD_NONE, HY_BOARD_PENDING, HY_BOARD_READY } hy_board_state;

typedef struct hy_board {
  hy_board_state state;
  bool has_gpu_driver; /* some rank of the communicator has one */
  int rank, size;
  uint64_t round;           /* the current one; the first is 1 */
  uint64_t finished;        /* all members are known to have finished this round */
  uint64_t depth;           /* of the ring of cells; a power of two */
  uint64_t *own_finished;   /* where this member publishes the last round that it has finished */
  hy_cell *cells, *current; /* of all rounds, and of this one */
  hy_doorbell **doorbells;  /* of the other members, and then NULL */
  hy_link queue;            /* of the schedules that use it; only the first runs */
  hy_slot_class classes[HY_SLOT_CLASSES];
  hy_writer writer;
  bool mutual;         /* as given to the latest hy_board_reserve */
  bool shares_slot;    /* the latest slot is one that two members take turns on */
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

/* Makes the schedule wait until the earlier ones that use its board have ended. */
static inline void hy_board_join(hy_schedule *schedule) { schedule->queue = &schedule->board->queue; }

/* For a running step: the board that its schedule has joined. */
static inline hy_board *hy_board_joined(const hy_schedule *schedule) {
  return HY_CONTAINER(schedule->queue, hy_board, queue);
}

static inline hy_cell *hy_board_cells(const hy_board *board, uint64_t round) {
  return board->cells + (round & (board->depth - 1)) * (uint64_t)board->size;
}

/* The length of the equal pieces that a block is cut into: at most `most` bytes, and a multiple of 32. */
static inline int64_t hy_board_piece(int64_t bytes, int64_t most) {
  return bytes <= most ? most : hy_round_up(bytes / (bytes / (most - 32) + 1) + 1, 32);
}

/* The same where data flows one way. Shorter pieces let the readers start sooner. */
static inline int64_t hy_board_pipeline_piece(int64_t bytes, int64_t most) {
  enum { LEAST_BYTES = 32 * 1024, PIECES = 16 };
  return hy_board_piece(bytes, hy_min(hy_max(bytes / PIECES & -32, LEAST_BYTES), most));
}

/* The longest block for a single reader that is better put on the board than sent as a message. The second is
 * for gathers on shared cores, whose senders would run far ahead with messages. */
enum { HY_BOARD_LONG_BYTES = 24 * 1024, HY_BOARD_OVERSUBSCRIBED_GATHER_BYTES = 64 * 1024 };

/* Updates board->finished from what the other members have published. */
void hy_board_catch_up(hy_board *board);

/* Whether all members have finished the round that last used this place in a ring of that depth. */
static inline bool hy_board_has_room(hy_board *board, uint64_t round, uint64_t depth) {
  if (HY_UNLIKELY(round > board->finished + depth)) hy_board_catch_up(board);
  return round <= board->finished + depth;
}

char *hy_board_reserve_slot(hy_board *board, uint64_t round, int64_t bytes, bool mutual);

/* Returns room for this member's data in a round, or NULL while others still read it. `mutual` says that its
 * readers post in that round too, and that this member waits for them; on a board of two, both must say the
 * same. */
static inline char *hy_board_reserve(hy_board *board, uint64_t round, int64_t bytes, bool mutual) {
  board->mutual = mutual;
  if (bytes > HY_CELL_DATA_BYTES) return hy_board_reserve_slot(board, round, bytes, mutual);
  return hy_board_has_room(board, round, board->depth) ? hy_board_cells(board, round)[board->rank].data
                                                       : NULL;
}

/* Packs host data into reserved room. */
static inline void hy_board_write(hy_board *board, char *to, hy_span from, int64_t bytes) {
  hy_span room = hy_span_of_host(to);
  if (bytes > HY_CELL_DATA_BYTES && !board->shares_slot) {
    hy_span copy = from; /* so that otherwise it can stay in registers */
    hy_writer_pack(&board->writer, to, &copy, bytes);
  } else if (bytes > 0) {
    hy_copy_on_host(&room, &from, bytes);
  }
  /* Another member may write this slot next, and Valgrind would go on seeing what this one wrote. */
  if (bytes > 0) hy_memcheck_define(to, (size_t)bytes);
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

static inline void hy_board_wake_others(const hy_board *board) {
  if (HY_LIKELY(!hy_doorbells_have_sleepers())) return;
  for (hy_doorbell **doorbell = board->doorbells; *doorbell != NULL; doorbell++) hy_doorbell_ring(*doorbell);
}

/* Publishes this member's cell of the current round. `data` is the room that it reserved. */
static inline void hy_board_post(hy_board *board, const char *data, hy_cell_header header) {
  hy_cell *cell = &board->current[board->rank];
  header.data = (uint32_t)(data - (char *)board->segment.address);
  cell->header = header;
  __atomic_store_n(&cell->round, board->round, __ATOMIC_RELEASE); /* for hy_board_poll */
  /* A post takes two transfers of a cache line: from its last readers, and back to them. Fetching the next
   * cell while this round waits saves the first. The fence keeps a late member from running ahead and polling
   * that cell early. */
  if (board->mutual && !hy_tuning.oversubscribed) hy_full_fence();
  hy_prefetch_for_store(&hy_board_cells(board, board->round + 1)[board->rank]);
  hy_board_wake_others(board);
}

/* Returns what a member has posted in this round, or NULL if it is still missing after `spins` more loads. */
static inline const hy_cell_header *hy_board_poll(const hy_board *board, int member, int spins) {
  const hy_cell *cell = &board->current[member];
  while (__atomic_load_n(&cell->round, __ATOMIC_ACQUIRE) != board->round)
    if (--spins < 0) return NULL;
  return &cell->header;
}

/* The data that a member has posted for this one. Shares are in rank order, without the poster's own. */
static inline const char *hy_board_share(const hy_board *board, int member) {
  const hy_cell_header *header = &board->current[member].header;
  int index = board->rank - (board->rank > member);
  return (const char *)board->segment.address + header->data + (int64_t)index * header->stride;
}

/* Ends the round for this member. `saw_all` says that it has seen a post of every other member in this round,
 * which proves that all have finished the round before. */
static inline void hy_board_finish(hy_board *board, bool saw_all) {
  if (saw_all) board->finished = board->round - 1;
  __atomic_store_n(board->own_finished, board->round++, __ATOMIC_RELEASE); /* for hy_board_catch_up */
  board->current = hy_board_cells(board, board->round);
  hy_board_wake_others(board);
}
