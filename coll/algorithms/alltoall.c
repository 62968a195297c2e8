#include <string.h>

#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

enum {
  BUNDLE_RANKS = 8,
  BUNDLE_BLOCK_BYTES = 256,
  LEADER_BYTES = 1 << 20, /* the most that a part sends through its leader */
  IN_PLACE_BATCH_BYTES = 1 << 20,
};

/* Bruck's algorithm. Block k is the one that has k ranks to go, and it moves in the rounds of k's bits. */
typedef struct relay {
  char *blocks, *bundle;
  int64_t block_bytes;
  int size, bit;
  bool unpack;
} relay;

static int move_bundle(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const relay *self = argument;
  char *packed = self->bundle;
  for (int64_t k = self->bit; k < self->size; k += 2 * (int64_t)self->bit) {
    char *run = self->blocks + k * self->block_bytes;
    size_t bytes = (size_t)(hy_min(self->bit, self->size - k) * self->block_bytes);
    memcpy(self->unpack ? run : packed, self->unpack ? packed : run, bytes);
    packed += bytes;
  }
  return MPI_SUCCESS;
}

/* In the end block k has come from k ranks back. */
static int sort_by_source(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const relay *self = argument;
  for (int k = 0, rank = self->bit; k < self->size; k++)
    memcpy(self->bundle + (rank - k + self->size) % self->size * self->block_bytes,
           self->blocks + k * self->block_bytes, (size_t)self->block_bytes);
  return MPI_SUCCESS;
}

static void add_relay(hy_schedule *schedule, hy_step_callback *function, relay state) {
  relay *copy = hy_schedule_allocate(schedule, sizeof *copy);
  *copy = state;
  hy_step_call(schedule, function, copy);
}

static void alltoall_in_bundles(hy_schedule *schedule, const hy_team *team, const hy_buffer *out,
                                const hy_buffer *in) {
  int size = team->size, rank = team->rank;
  int64_t block = in->bytes, total = block * size;
  hy_buffer blocks = hy_scratch(schedule, HY_HOST, total, hy_type_byte);
  hy_buffer bundles = hy_scratch(schedule, HY_HOST, total, hy_type_byte);
  hy_step_copy(schedule, hy_buffer_slice(&blocks, 0, (size - rank) * block),
               hy_buffer_slice(out, rank * out->count, (size - rank) * out->count));
  hy_step_copy(schedule, hy_buffer_slice(&blocks, (size - rank) * block, rank * block),
               hy_buffer_slice(out, 0, rank * out->count));

  for (int64_t bit = 1; bit < size; bit *= 2) {
    int64_t bytes = (size / (2 * bit) * bit + hy_max(size % (2 * bit) - bit, 0)) * block;
    hy_buffer leaving = hy_buffer_slice(&bundles, 0, bytes), coming = hy_buffer_slice(&bundles, bytes, bytes);
    add_relay(schedule, move_bundle, (relay){blocks.address, leaving.address, block, size, (int)bit, false});
    hy_step_send(schedule, team, (int)((rank + bit) % size), leaving);
    hy_step_receive(schedule, team, (int)((rank - bit + size) % size), coming);
    add_relay(schedule, move_bundle, (relay){blocks.address, coming.address, block, size, (int)bit, true});
  }
  add_relay(schedule, sort_by_source, (relay){blocks.address, bundles.address, block, size, rank, false});
  hy_step_copy(schedule, hy_buffer_slice(in, 0, size * in->count), bundles);
}

/* A leader holds a row for each member of its part, with a block for each rank. */
typedef struct sorting {
  const hy_team *team;
  char *rows, *bundles;
  int64_t block_bytes;
} sorting;

static char *in_rows(const sorting *self, int64_t mate, int rank) {
  return self->rows + (mate * self->team->size + rank) * self->block_bytes;
}

/* A part's bundle has the blocks for its first member, then those for its second, and so on. */
static int fill_bundles(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const sorting *self = argument;
  const hy_levels *levels = self->team->levels;
  char *packed = self->bundles;
  for (int i = 0; i < self->team->size; i++)
    for (int mate = 0; mate < levels->part.size; mate++, packed += self->block_bytes)
      memcpy(packed, in_rows(self, mate, levels->members[i]), (size_t)self->block_bytes);
  return MPI_SUCCESS;
}

static int empty_bundles(hy_schedule *schedule, void *argument) {
  (void)schedule;
  const sorting *self = argument;
  const hy_levels *levels = self->team->levels;
  const char *packed = self->bundles;
  for (int part = 0; part < levels->leaders.size; part++)
    for (int mate = 0; mate < levels->part.size; mate++)
      for (int i = levels->starts[part]; i < levels->starts[part + 1]; i++, packed += self->block_bytes)
        memcpy(in_rows(self, mate, levels->members[i]), packed, (size_t)self->block_bytes);
  return MPI_SUCCESS;
}

static void swap_among_leaders(hy_schedule *schedule, const hy_team *team, const hy_buffer *rows,
                               int64_t block_bytes) {
  hy_buffer leaving = hy_scratch_like(schedule, rows), coming = hy_scratch_like(schedule, rows);
  hy_buffers out = hy_bundle_by_part(schedule, team, &leaving, team->levels->part.size * block_bytes);
  hy_buffers in = hy_bundle_by_part(schedule, team, &coming, team->levels->part.size * block_bytes);
  sorting *sorts = hy_schedule_allocate(schedule, 2 * sizeof *sorts);
  sorts[0] = (sorting){team, rows->address, leaving.address, block_bytes};
  sorts[1] = (sorting){team, rows->address, coming.address, block_bytes};
  hy_step_call(schedule, fill_bundles, &sorts[0]);
  hy_plan_alltoall(schedule, &team->levels->leaders, &out, &in);
  hy_step_call(schedule, empty_bundles, &sorts[1]);
}

static void alltoall_by_levels(hy_schedule *schedule, const hy_team *team, const hy_buffer *out,
                               const hy_buffer *in) {
  const hy_team *part = &team->levels->part;
  int64_t row_bytes = part->rank == 0 ? team->size * in->bytes : 0;
  hy_buffer rows = hy_scratch(schedule, HY_HOST, part->size * row_bytes, hy_type_byte);
  hy_buffers by_mate = hy_bundle_blocks(&rows, row_bytes);
  hy_plan_gather(schedule, part, hy_buffer_slice(out, 0, team->size * out->count), &by_mate, 0, true);
  if (part->rank == 0) swap_among_leaders(schedule, team, &rows, in->bytes);
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, part, &by_mate, hy_buffer_slice(in, 0, team->size * in->count), 0, true);
}

void hy_plan_alltoall(hy_schedule *schedule, const hy_team *team, const hy_buffers *out,
                      const hy_buffers *in) {
  bool is_short = in->list == NULL && in->first.bytes <= BUNDLE_BLOCK_BYTES;
  if (is_short && team->levels != NULL &&
      in->first.bytes * team->size * team->levels->widest <= LEADER_BYTES) {
    alltoall_by_levels(schedule, team, &out->first, &in->first);
  } else if (is_short && team->size >= BUNDLE_RANKS && hy_board_of(schedule, team) == NULL) {
    alltoall_in_bundles(schedule, team, &out->first, &in->first);
  } else {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, HY_ALL, true, *out, *in, true});
  }
}

/* In round k, ranks whose numbers add up to k swap blocks. A batch of rounds shares the working space. */
void hy_plan_alltoall_in_place(hy_schedule *schedule, const hy_team *team, const hy_buffers *blocks) {
  int size = team->size;
  if (blocks->list == NULL && blocks->first.bytes * size <= IN_PLACE_BATCH_BYTES) {
    hy_buffer saved = hy_scratch(schedule, blocks->first.memory, blocks->first.bytes * size, hy_type_byte);
    hy_step_copy(schedule, saved, hy_buffer_slice(&blocks->first, 0, blocks->first.count * size));
    hy_schedule_fence(schedule);
    hy_plan_alltoall(schedule, team, &(hy_buffers){hy_buffer_slice(&saved, 0, blocks->first.bytes), NULL},
                     blocks);
    return;
  }

  hy_buffer longest = hy_buffers_at(blocks, 0);
  for (int i = 1; i < size; i++)
    if (hy_buffers_at(blocks, i).bytes > longest.bytes) longest = hy_buffers_at(blocks, i);
  int64_t room = hy_max(longest.bytes, hy_min(hy_buffers_bytes(blocks, size), IN_PLACE_BATCH_BYTES));
  hy_buffer saved = hy_scratch(schedule, longest.memory, room, hy_type_byte);
  for (int first = 0, end = 0; first < size; first = end) {
    for (int pass = 0; pass < 2; pass++) {
      int64_t offset = 0;
      for (end = first; end < size; end++) {
        int partner = (end - team->rank + size) % size;
        hy_buffer block = hy_buffers_at(blocks, partner);
        if (partner == team->rank || block.bytes == 0) continue;
        if (offset + block.bytes > room) break;
        hy_buffer copy = hy_buffer_slice(&saved, offset, block.bytes);
        offset += block.bytes;
        if (pass == 0) {
          hy_step_copy(schedule, copy, block);
        } else {
          hy_step_send(schedule, team, partner, copy);
          hy_step_receive(schedule, team, partner, block);
        }
      }
      hy_schedule_fence(schedule);
    }
  }
}
