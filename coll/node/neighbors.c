/* Neighbourhood collectives on a board, in one round. A rank does not know its place among a neighbour's
 * destinations, so each slot starts with a directory. */
#include "coll/node/node.h"
#include "runtime/base/error.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/trace.h"

enum {
  BY_MESSAGE = -1,
  UNALIGNED_BYTES = 2048 /* longer blocks start a cache line, which speeds their copies */
};

typedef struct entry {
  int32_t to, bytes;
  int64_t offset; /* from the directory */
} entry;

typedef struct neighborhood {
  hy_step step;
  const hy_team *team;
  const hy_shape *shape;
  hy_exchange blocks;
  entry *directory;
  int entries; /* 0 if there is no room for them, and then all blocks go by message */
  int64_t bytes;
  bool mutual;  /* it sends to others and receives from others */
  int *cursors; /* for each member, how far its directory has been read */
  int taken;    /* sources, or -1 before posting */
  hy_board_copies copies;
} neighborhood;

static bool post(neighborhood *self, hy_schedule *schedule, hy_board *board) {
  const hy_neighbors *destinations = &self->shape->destinations, *sources = &self->shape->sources;
  char *slot = hy_board_reserve(board, board->round, self->bytes, self->mutual);
  if (slot == NULL) return false;
  for (int64_t i = 0, filled = 0; i < self->entries; i++) {
    const entry *at = &self->directory[i];
    if (at->bytes <= 0 || at->offset < filled) continue;
    hy_buffer block = hy_exchange_block_for(&self->blocks, (int)i);
    hy_board_write(board, slot + at->offset, hy_buffer_span(&block, 0), at->bytes);
    filled = at->offset + at->bytes;
  }
  hy_copy_bytes(slot, self->directory, (size_t)self->entries * sizeof(entry));
  hy_board_post(board, slot, (hy_cell_header){.bytes = self->entries});

  for (int i = 0; i < destinations->count; i++)
    if (destinations->ranks[i] != MPI_PROC_NULL &&
        (self->entries == 0 || self->directory[i].bytes == BY_MESSAGE))
      hy_step_send_now(schedule, self->team, destinations->ranks[i], hy_exchange_block_for(&self->blocks, i));
  for (int i = 0; i < sources->count; i++)
    if (sources->ranks[i] != MPI_PROC_NULL) self->cursors[sources->ranks[i]] = 0;
  return true;
}

static int keep_own(const neighborhood *self, hy_schedule *schedule, int index, const hy_buffer *block) {
  hy_buffer own = hy_exchange_block_for(&self->blocks, index);
  hy_span to = hy_buffer_span(block, 0), from = hy_buffer_span(&own, 0);
  hy_schedule_note(schedule, hy_block_check(schedule, self->team->rank, own.bytes, block->bytes));
  return hy_copy(&to, &from, hy_min(own.bytes, block->bytes), &schedule->step_done);
}

static int take(neighborhood *self, hy_schedule *schedule, int from, int64_t entries, hy_buffer block) {
  const hy_board *board = hy_board_joined(schedule);
  /* A rank's own slot may already be another's to fill. */
  const entry *directory = from == board->rank ? self->directory : (const entry *)hy_board_share(board, from);
  int next = self->cursors[from];
  while (next < entries && directory[next].to != board->rank) next++;
  if (entries > 0 && next >= entries)
    return hy_fail(MPI_ERR_TOPOLOGY, "rank %d is a source here, but has no such destination", from);
  self->cursors[from] = next + 1;
  if (entries == 0 || directory[next].bytes == BY_MESSAGE) {
    hy_step_receive_now(schedule, self->team, from, block);
    return MPI_SUCCESS;
  }
  if (from == board->rank) return keep_own(self, schedule, next, &block);
  hy_board_unpack(&self->copies, hy_buffer_span(&block, 0), (const char *)directory + directory[next].offset,
                  hy_min(directory[next].bytes, block.bytes));
  return hy_block_check(schedule, from, directory[next].bytes, block.bytes);
}

static int run_neighborhood(hy_schedule *schedule, hy_step *step) {
  neighborhood *self = (neighborhood *)step;
  hy_board *board = hy_board_joined(schedule);
  if (self->taken < 0) {
    if (!post(self, schedule, board)) return HY_AGAIN;
    self->taken = 0;
  }
  for (; self->taken < self->shape->sources.count; self->taken++) {
    int index = hy_shape_source_in_turn(self->shape, self->taken), from = self->shape->sources.ranks[index];
    if (from == MPI_PROC_NULL) continue;
    const hy_cell_header *header = hy_board_poll(board, from, schedule->spins);
    if (header == NULL) return HY_AGAIN;
    hy_schedule_note(schedule,
                     take(self, schedule, from, header->bytes, hy_buffers_at(&self->blocks.in, index)));
  }
  if (self->copies.pending > 0) return HY_AGAIN;
  hy_board_finish(board, false);
  hy_trace(HY_PATH_SHM_COLLECTIVE, -1, self->bytes, NULL);
  self->taken = -1;
  return MPI_SUCCESS;
}

/* Blocks go on the board while they fit. One that is the same for all is put there once. */
static void write_directory(neighborhood *self) {
  int64_t start = self->bytes = self->entries * (int64_t)sizeof(entry);
  for (int i = 0; i < self->entries; i++) {
    hy_buffer block = hy_exchange_block_for(&self->blocks, i);
    entry *at = &self->directory[i];
    *at = (entry){self->shape->destinations.ranks[i], 0, self->blocks.personalized ? self->bytes : start};
    if (block.bytes > UNALIGNED_BYTES) at->offset = hy_round_up(at->offset, HY_CACHE_LINE);
    if (at->to == MPI_PROC_NULL || at->to == self->team->rank) continue;
    int64_t longest = hy_tuning.oversubscribed ? HY_BOARD_LONG_BYTES : INT64_MAX;
    bool fits = at->offset + block.bytes <= HY_SLOT_BYTES && block.bytes <= longest &&
                !hy_memory_on_device(block.memory);
    at->bytes = fits ? (int32_t)block.bytes : BY_MESSAGE;
    if (fits) self->bytes = at->offset + block.bytes;
  }
}

static bool has_other(const hy_neighbors *neighbors, int rank) {
  for (int i = 0; i < neighbors->count; i++)
    if (neighbors->ranks[i] != rank && neighbors->ranks[i] != MPI_PROC_NULL) return true;
  return false;
}

void hy_node_neighbors(hy_schedule *schedule, const hy_team *team, const hy_shape *shape,
                       const hy_exchange *blocks) {
  hy_board_join(schedule);
  neighborhood *step = hy_schedule_add(schedule, run_neighborhood, sizeof *step);
  step->team = team;
  step->shape = shape;
  step->blocks = *blocks;
  step->entries =
      shape->destinations.count <= HY_SLOT_BYTES / (int)sizeof(entry) ? shape->destinations.count : 0;
  step->directory = hy_schedule_allocate(schedule, (size_t)step->entries * sizeof(entry));
  step->cursors = hy_schedule_allocate(schedule, (size_t)team->size * sizeof(int));
  step->mutual = has_other(&shape->sources, team->rank) && has_other(&shape->destinations, team->rank);
  step->taken = -1;
  hy_board_copies_init(&step->copies, schedule);
  write_directory(step);
}
