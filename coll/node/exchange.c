/* Moves blocks through a board, a piece of each in every round. */
#include <string.h>

#include "coll/node/butterfly.h"
#include "coll/node/node.h"
#include "runtime/base/trace.h"

/* A header's `bytes` is the length of the whole block, or one of these. */
enum {
  BY_MESSAGE = -1,
  IN_EACH_SHARE = -2, /* the lengths differ, so each share starts with its own */
};

typedef struct barrier {
  hy_step step;
  int next; /* the member to look for, or -1 before posting */
} barrier;

static int run_barrier(hy_schedule *schedule, hy_step *step) {
  barrier *self = (barrier *)step;
  hy_board *board = hy_board_joined(schedule);
  if (self->next < 0) {
    const char *room = hy_board_reserve(board, board->round, 0, true);
    if (room == NULL) return HY_AGAIN;
    hy_board_post(board, room, (hy_cell_header){0});
    hy_trace(HY_PATH_SHM_COLLECTIVE, -1, 0, NULL);
    self->next = 0;
  }
  for (; self->next < board->size; self->next++)
    if (self->next != board->rank && hy_board_poll(board, self->next, schedule->spins) == NULL)
      return HY_AGAIN;
  hy_board_finish(board, true);
  self->next = -1;
  return MPI_SUCCESS;
}

void hy_node_barrier(hy_schedule *schedule, const hy_team *team) {
  if (team->size >= HY_BUTTERFLY_FEWEST_MEMBERS) {
    hy_node_butterfly(schedule, team, NULL, HY_ALL);
    return;
  }
  hy_board_join(schedule);
  barrier *step = hy_schedule_add(schedule, run_barrier, sizeof *step);
  step->next = -1;
}

/* One side's blocks, ready for use. Without a list, each lies a fixed way beyond the one before. */
typedef struct side {
  const hy_buffer *list;
  hy_span first;
  int64_t bytes, base_step, offset_step;
} side;

typedef struct block {
  hy_span span;
  int64_t bytes;
} block;

static side side_of(const hy_buffers *blocks, bool each_has_one) {
  if (blocks->list != NULL && each_has_one) return (side){.list = blocks->list};
  hy_buffer first = hy_buffers_at(blocks, 0), second = hy_buffers_at(blocks, each_has_one);
  return (side){NULL, hy_buffer_span(&first, 0), first.bytes,
                (int64_t)((uintptr_t)second.address - (uintptr_t)first.address), second.skip - first.skip};
}

static inline block block_at(const side *from, int member, int64_t offset) {
  if (from->list != NULL)
    return (block){hy_buffer_span(&from->list[member], offset), from->list[member].bytes};
  const hy_span *first = &from->first;
  return (block){{(char *)((uintptr_t)first->base + (uintptr_t)(member * from->base_step)), first->layout,
                  first->offset + member * from->offset_step + offset, first->memory},
                 from->bytes};
}

typedef struct exchange {
  hy_step step;
  hy_schedule *schedule;
  const hy_team *team;
  hy_exchange blocks;
  side out, in;

  int shares;      /* that it posts in a round */
  int64_t limit;   /* longer blocks go by message */
  int64_t longest; /* of those that do not */
  int64_t length;  /* for its headers */
  int64_t piece;   /* the most of a block that one round moves */
  bool messages;

  int sources; /* how many cells it reads in a round */

  hy_span own_to, own_from;
  int64_t own_bytes; /* of this rank's block for itself, if the step copies it */

  int64_t round, own_copied; /* rounds of this step so far */
  bool posted, more;
  int taken; /* cells, in this round */
  hy_board_copies copies;
} exchange;

static inline int64_t length_on_board(const exchange *self, block data) {
  return data.bytes > self->limit || hy_memory_on_device(data.span.memory) ? BY_MESSAGE : data.bytes;
}

/* How much of a block the round that starts at that offset moves. Each sender cuts its blocks as it likes. */
static inline int64_t piece_of(int64_t length, int64_t offset, int64_t piece) {
  return hy_max(hy_min(length - offset, piece), 0);
}

static HY_NOINLINE void send_messages(exchange *self, int rank, int size) {
  for (int k = 1; k < size; k++) {
    int to = (rank + k) % size;
    if (hy_includes(self->blocks.receivers, to) &&
        length_on_board(self, block_at(&self->out, to, 0)) == BY_MESSAGE)
      hy_step_send_now(self->schedule, self->team, to, hy_exchange_block_for(&self->blocks, to));
  }
}

static HY_NOINLINE void receive_message(exchange *self, int from) {
  hy_step_receive_now(self->schedule, self->team, from, hy_exchange_block_from(&self->blocks, from));
}

static HY_COLD bool post_nothing(const exchange *self, hy_board *board) {
  const char *slot = hy_board_reserve(board, board->round, 0, self->sources > 0);
  if (slot != NULL) hy_board_post(board, slot, (hy_cell_header){0});
  return slot != NULL;
}

static bool post_shares(exchange *self, hy_board *board) {
  if (HY_UNLIKELY(self->schedule->cancelled)) return post_nothing(self, board);
  int64_t offset = self->round * self->piece, prefix = self->length == IN_EACH_SHARE ? sizeof(int64_t) : 0;
  int64_t room = prefix + piece_of(self->longest, offset, self->piece);
  if (self->shares > 1) room = (room + 7) & -8;
  char *slot = hy_board_reserve(board, board->round, room * self->shares, self->sources > 0);
  if (slot == NULL) return false;
  for (int i = 0; i < self->shares; i++) {
    int to = i + (i >= board->rank);
    block data = block_at(&self->out, to, offset);
    int64_t length = length_on_board(self, data);
    if (prefix > 0) memcpy(slot + i * room, &length, sizeof length);
    hy_board_write(board, slot + i * room + prefix, data.span, piece_of(length, offset, self->piece));
  }
  self->more = self->longest > offset + self->piece;
  hy_board_post(board, slot,
                (hy_cell_header){.bytes = self->length,
                                 .stride = self->shares > 1 ? (int32_t)room : 0,
                                 .piece = (int32_t)self->piece,
                                 .more = self->more});
  if (HY_UNLIKELY(self->messages) && self->round == 0) send_messages(self, board->rank, board->size);
  return true;
}

static void take(exchange *self, const hy_board *board, int from, const hy_cell_header *header) {
  const char *share = hy_board_share(board, from);
  int64_t length = header->bytes, offset = self->round * header->piece;
  if (length == IN_EACH_SHARE) {
    memcpy(&length, share, sizeof length);
    share += sizeof length;
  }
  self->more |= header->more;
  if (length == BY_MESSAGE) {
    if (self->round == 0) receive_message(self, from);
    return;
  }
  block data = block_at(&self->in, from, offset);
  hy_schedule_note(self->schedule,
                   hy_block_check(self->schedule, hy_team_comm_rank(self->team, from), length, data.bytes));
  hy_board_unpack(&self->copies, data.span, share,
                  piece_of(hy_min(length, data.bytes), offset, header->piece));
}

/* A piece in each round: it fills the wait for the others, and its source may still be in the cache. */
static inline void copy_own(exchange *self, int64_t most) {
  int64_t bytes = hy_min(self->own_bytes - self->own_copied, most);
  if (bytes == 0 || HY_UNLIKELY(self->schedule->cancelled)) return;
  hy_span to = self->own_to, from = self->own_from;
  to.offset += self->own_copied;
  from.offset += self->own_copied;
  hy_copy_on_host(&to, &from, bytes);
  self->own_copied += bytes;
}

static bool post(exchange *self, hy_board *board) {
  if (self->shares > 0 && !post_shares(self, board)) return false;
  self->posted = self->schedule->moved = true;
  /* A rank that only sends lets its readers finish first. */
  if (self->sources > 0) copy_own(self, self->piece);
  return true;
}

static bool run_round(exchange *self, hy_board *board) {
  if (!self->posted && !post(self, board)) return false;
  for (; self->taken < self->sources; self->taken++) {
    int from =
        self->blocks.senders == HY_ALL ? self->taken + (self->taken >= board->rank) : self->blocks.senders;
    const hy_cell_header *header = hy_board_poll(board, from, self->schedule->spins);
    if (header == NULL) return false;
    take(self, board, from, header);
    self->schedule->moved = true;
  }
  if (self->copies.pending > 0) return false;
  hy_board_finish(board, self->sources == board->size - 1);
  self->posted = false;
  self->taken = 0;
  return true;
}

static int run_exchange(hy_schedule *schedule, hy_step *step) {
  exchange *self = (exchange *)step;
  while (run_round(self, hy_board_joined(schedule))) {
    if (!self->more) {
      copy_own(self, INT64_MAX);
      self->round = self->own_copied = 0;
      hy_trace(HY_PATH_SHM_COLLECTIVE, -1, self->shares > 0 ? self->blocks.out.first.bytes : 0, NULL);
      return MPI_SUCCESS;
    }
    self->more = false;
    self->round++;
  }
  return HY_AGAIN;
}

static void plan_own_copy(exchange *step) {
  hy_buffer to = hy_exchange_block_from(&step->blocks, step->team->rank);
  hy_buffer from = hy_exchange_block_for(&step->blocks, step->team->rank);
  if (to.bytes != from.bytes || hy_buffer_same(&to, &from) || hy_memory_on_device(to.memory) ||
      hy_memory_on_device(from.memory)) {
    hy_step_copy(step->schedule, to, from);
    return;
  }
  step->own_to = hy_buffer_span(&to, 0);
  step->own_from = hy_buffer_span(&from, 0);
  step->own_bytes = to.bytes;
}

/* A gather from several ranks takes one round, because those who only send would not learn of another. */
static int64_t longest_on_board(const hy_exchange *blocks, int members) {
  bool gathers = blocks->receivers != HY_ALL;
  if (hy_tuning.oversubscribed && gathers) return HY_BOARD_OVERSUBSCRIBED_GATHER_BYTES;
  if (hy_tuning.oversubscribed && blocks->personalized) return HY_BOARD_LONG_BYTES;
  return gathers && members > 2 ? HY_BOARD_LONG_BYTES : INT64_MAX;
}

static void plan_sending(exchange *step) {
  const hy_exchange *blocks = &step->blocks;
  int rank = step->team->rank, size = step->team->size;
  step->out = side_of(&blocks->out, blocks->personalized);
  step->shares = blocks->personalized ? size - 1 : 1;
  step->limit = longest_on_board(blocks, size);
  step->longest = step->length = length_on_board(step, block_at(&step->out, rank == 0, 0));
  step->messages = step->length == BY_MESSAGE;
  for (int to = 0; step->out.list != NULL && to < size; to++) {
    if (to == rank) continue;
    int64_t length = length_on_board(step, block_at(&step->out, to, 0));
    if (length != step->length) step->length = IN_EACH_SHARE;
    step->longest = hy_max(step->longest, length);
    step->messages |= length == BY_MESSAGE;
  }
  /* Of several senders to one root, none may take a second round. */
  bool one_way = blocks->senders != HY_ALL || (blocks->receivers != HY_ALL && size == 2);
  step->piece = (one_way ? hy_board_pipeline_piece : hy_board_piece)(step->longest, step->piece);
}

static void plan_receiving(exchange *step) {
  int senders = step->blocks.senders;
  step->in = side_of(&step->blocks.in, senders == HY_ALL);
  step->sources = senders == HY_ALL ? step->team->size - 1 : 1;
}

void hy_node_exchange(hy_schedule *schedule, const hy_team *team, const hy_exchange *blocks) {
  const hy_board *board = schedule->board;
  hy_board_join(schedule);
  exchange *step = hy_schedule_add(schedule, run_exchange, sizeof *step);
  step->schedule = schedule;
  step->team = team;
  step->blocks = *blocks;
  step->piece = blocks->personalized ? board->share_bytes : HY_SLOT_BYTES;
  step->shares = step->sources = step->taken = 0;
  step->round = step->own_bytes = step->own_copied = 0;
  step->posted = step->more = false;
  hy_board_copies_init(&step->copies, schedule);
  if (hy_includes(blocks->senders, team->rank) && blocks->receivers != team->rank) plan_sending(step);
  if (hy_includes(blocks->receivers, team->rank) && blocks->senders != team->rank) plan_receiving(step);
  if (blocks->keeps_own) plan_own_copy(step);
}
