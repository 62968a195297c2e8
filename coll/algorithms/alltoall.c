#include <string.h>

#include "coll/node/node.h"

enum {
  BUNDLE_RANKS = 8,
  BUNDLE_BLOCK_BYTES = 256,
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

static bool suits_bundles(const hy_schedule *schedule, const hy_team *team, const hy_parts *in) {
  return in->list == NULL && in->first.bytes <= BUNDLE_BLOCK_BYTES && team->size >= BUNDLE_RANKS &&
         hy_board_of(schedule, team) == NULL;
}

void hy_plan_alltoall(hy_schedule *schedule, const hy_team *team, const hy_parts *out, const hy_parts *in) {
  if (suits_bundles(schedule, team, in)) {
    alltoall_in_bundles(schedule, team, &out->first, &in->first);
    return;
  }
  hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, HY_ALL, true, *out, *in, true});
}

/* In round k, ranks whose numbers add up to k swap blocks. A batch of rounds shares the working space. */
void hy_plan_alltoall_in_place(hy_schedule *schedule, const hy_team *team, const hy_parts *blocks) {
  int size = team->size;
  if (blocks->list == NULL && blocks->first.bytes * size <= IN_PLACE_BATCH_BYTES) {
    hy_buffer saved = hy_scratch(schedule, blocks->first.memory, blocks->first.bytes * size, hy_type_byte);
    hy_step_copy(schedule, saved, hy_buffer_slice(&blocks->first, 0, blocks->first.count * size));
    hy_schedule_fence(schedule);
    hy_plan_alltoall(schedule, team, &(hy_parts){hy_buffer_slice(&saved, 0, blocks->first.bytes), NULL},
                     blocks);
    return;
  }

  hy_buffer longest = hy_parts_at(blocks, 0);
  int64_t total = 0;
  for (int i = 0; i < size; i++) {
    hy_buffer block = hy_parts_at(blocks, i);
    if (block.bytes > longest.bytes) longest = block;
    total += block.bytes;
  }
  int64_t room = hy_max(longest.bytes, hy_min(total, IN_PLACE_BATCH_BYTES));
  hy_buffer saved = hy_scratch(schedule, longest.memory, room, hy_type_byte);
  for (int first = 0, end = 0; first < size; first = end) {
    for (int pass = 0; pass < 2; pass++) {
      int64_t offset = 0;
      for (end = first; end < size; end++) {
        int partner = (end - team->rank + size) % size;
        hy_buffer block = hy_parts_at(blocks, partner);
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
