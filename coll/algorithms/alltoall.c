#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

/* What an in-place call saves at a time: this much, or on a GPU enough blocks to keep all its links busy. */
enum { IN_PLACE_BATCH_BYTES = 1 << 20, IN_PLACE_DEVICE_BLOCKS = 8 };

static hy_buffer bundle_of(hy_schedule *schedule, int64_t bytes) {
  return hy_scratch(schedule, HY_HOST, bytes, hy_type_byte);
}

/* One round of Bruck's algorithm. Block k is the one that has k ranks to go, and the round moves it by one
 * digit of k: the one whose unit is `span`. */
typedef struct bruck_round {
  hy_schedule *schedule;
  hy_buffer blocks;
  int64_t block_bytes, size, radix, span;
} bruck_round;

/* Packs the blocks that have this digit into a bundle at `offset`, or unpacks them. Returns their length. */
static int64_t move_digit(const bruck_round *round, int64_t digit, const hy_buffer *bundle, int64_t offset,
                          bool unpack) {
  int64_t period = round->span * round->radix, rest = round->size - digit * round->span;
  int64_t runs = rest / period, run_bytes = round->span * round->block_bytes;
  int64_t last_bytes = hy_min(rest % period, round->span) * round->block_bytes;
  for (int last = 0; last < 2; last++) {
    int64_t skipped = last ? runs : 0, count = last ? last_bytes > 0 : runs;
    if (count == 0) continue;
    hy_runs spread = {round->blocks.address + (digit + skipped * round->radix) * run_bytes,
                      round->radix * run_bytes};
    hy_runs packed = {bundle->address + offset + skipped * run_bytes, run_bytes};
    hy_step_copy_runs(round->schedule, unpack ? spread : packed, unpack ? packed : spread, count,
                      last ? last_bytes : run_bytes);
  }
  return runs * run_bytes + last_bytes;
}

static void alltoall_by_doubling(hy_schedule *schedule, const hy_team *team, const hy_buffer *out,
                                 const hy_buffer *in, int radix) {
  int64_t size = team->size, rank = team->rank, block = in->bytes, total = block * size;
  hy_buffer blocks = bundle_of(schedule, total), leaving = bundle_of(schedule, total),
            coming = bundle_of(schedule, total);
  hy_step_copy(schedule, hy_buffer_slice(&blocks, 0, (size - rank) * block),
               hy_buffer_slice(out, rank * out->count, (size - rank) * out->count));
  hy_step_copy(schedule, hy_buffer_slice(&blocks, (size - rank) * block, rank * block),
               hy_buffer_slice(out, 0, rank * out->count));
  hy_schedule_fence(schedule);
  for (bruck_round round = {schedule, blocks, block, size, radix, 1}; round.span < size;
       round.span *= radix) {
    int64_t digits = hy_min(radix - 1, (size - 1) / round.span);
    for (int64_t digit = 1, offset = 0; digit <= digits; digit++) {
      int64_t bytes = move_digit(&round, digit, &leaving, offset, false), distance = digit * round.span;
      hy_step_send(schedule, team, (int)((rank + distance) % size), hy_buffer_slice(&leaving, offset, bytes));
      hy_step_receive(schedule, team, (int)((rank - distance + size) % size),
                      hy_buffer_slice(&coming, offset, bytes));
      offset += bytes;
    }
    hy_schedule_fence(schedule);
    for (int64_t digit = 1, offset = 0; digit <= digits; digit++)
      offset += move_digit(&round, digit, &coming, offset, true);
  }
  /* Block k has now come from k ranks back. */
  hy_step_copy_runs(schedule, (hy_runs){coming.address + rank * block, -block},
                    (hy_runs){blocks.address, block}, rank + 1, block);
  hy_step_copy_runs(schedule, (hy_runs){coming.address + total - block, -block},
                    (hy_runs){blocks.address + (rank + 1) * block, block}, size - rank - 1, block);
  hy_step_copy(schedule, hy_buffer_slice(in, 0, size * in->count), coming);
}

/* A leader holds a row for each member of its part, with a block for each rank. A part's bundle has the
 * blocks for its first member, then those for its second, and so on. */
static void swap_among_leaders(hy_schedule *schedule, const hy_team *team, const hy_buffer *rows,
                               int64_t block) {
  const hy_levels *levels = team->levels;
  int64_t members = levels->part.size, row = team->size * block;
  hy_buffer leaving = hy_scratch_like(schedule, rows), coming = hy_scratch_like(schedule, rows);
  hy_buffers out = hy_bundle_by_part(schedule, team, &leaving, members * block);
  hy_buffers in = hy_bundle_by_part(schedule, team, &coming, members * block);
  for (int i = 0; i < team->size; i++)
    hy_step_copy_runs(schedule, (hy_runs){leaving.address + i * members * block, block},
                      (hy_runs){rows->address + levels->members[i] * block, row}, members, block);
  hy_plan_alltoall(schedule, &levels->leaders, &out, &in);
  hy_schedule_fence(schedule);
  for (int rank = 0; rank < team->size; rank++) {
    hy_place from = levels->places[rank];
    hy_runs packed = {hy_buffers_at(&in, from.part).address + from.rank * block,
                      hy_levels_size(levels, from.part) * block};
    hy_step_copy_runs(schedule, (hy_runs){rows->address + rank * block, row}, packed, members, block);
  }
}

static void alltoall_through_leaders(hy_schedule *schedule, const hy_team *team, const hy_buffer *out,
                                     const hy_buffer *in) {
  const hy_team *part = &team->levels->part;
  int64_t row_bytes = part->rank == 0 ? team->size * in->bytes : 0;
  hy_buffer rows = bundle_of(schedule, part->size * row_bytes);
  hy_buffers by_member = hy_bundle_blocks(&rows, row_bytes);
  hy_plan_gather(schedule, part, hy_buffer_slice(out, 0, team->size * out->count), &by_member, 0, true);
  hy_schedule_fence(schedule);
  if (part->rank == 0) swap_among_leaders(schedule, team, &rows, in->bytes);
  hy_plan_scatter(schedule, part, &by_member, hy_buffer_slice(in, 0, team->size * in->count), 0, true);
}

/* Sorts `rows` rows of blocks into columns, and sends a column to each member of the team. */
static void exchange_columns(hy_schedule *schedule, const hy_team *team, const hy_buffer *from,
                             const hy_buffer *spare, const hy_buffer *to, int64_t rows) {
  int64_t column_bytes = from->bytes / team->size, block = column_bytes / rows;
  hy_schedule_fence(schedule);
  for (int i = 0; i < team->size; i++)
    hy_step_copy_runs(schedule, (hy_runs){spare->address + i * column_bytes, block},
                      (hy_runs){hy_buffer_start(from) + i * block, team->size * block}, rows, block);
  hy_buffers out = hy_bundle_blocks(spare, column_bytes),
             in = {hy_buffer_slice(to, 0, to->count / team->size), NULL};
  hy_plan_alltoall(schedule, team, &out, &in);
}

/* Each block first goes to the member of its own part that is on its receiver's rail, and then along that. */
static void alltoall_on_rails(hy_schedule *schedule, const hy_team *team, const hy_buffers *out,
                              const hy_buffers *in) {
  const hy_levels *levels = team->levels;
  hy_buffer bundle = bundle_of(schedule, in->first.bytes * team->size),
            spare = hy_scratch_like(schedule, &bundle);
  hy_buffer from = hy_buffer_slice(&out->first, 0, out->first.count * team->size);
  hy_buffer to = hy_buffer_slice(&in->first, 0, in->first.count * team->size);
  bool packs = !levels->in_order || !hy_buffer_contiguous(&from) || hy_memory_on_device(from.memory) ||
               from.bytes != to.bytes;
  bool unpacks = !levels->in_order || hy_memory_on_device(to.memory);
  if (from.bytes != to.bytes)
    hy_step_copy(schedule, bundle, from); /* it reports the mismatch */
  else if (packs)
    hy_plan_pack(schedule, team, (hy_bundling){out, levels->members, 0, team->size}, bundle);
  exchange_columns(schedule, &levels->part, packs ? &bundle : &from, &spare, &bundle, levels->rail.size);
  exchange_columns(schedule, &levels->rail, &bundle, &spare, unpacks ? &bundle : &to, levels->part.size);
  hy_schedule_fence(schedule);
  if (unpacks) hy_plan_unpack(schedule, team, (hy_bundling){in, levels->members, 0, team->size}, bundle);
}

void hy_plan_alltoall(hy_schedule *schedule, const hy_team *team, const hy_buffers *out,
                      const hy_buffers *in) {
  hy_choice choice = {HY_DIRECT, 1, 0};
  /* The other algorithms work in host memory, wherever the data lies. */
  if (in->list == NULL && in->first.bytes > 0 && team->size > 2 && hy_board_of(schedule, team) == NULL &&
      !schedule->in_stream)
    choice = hy_algorithm_for(HY_COLL_ALLTOALL, team, false, in->first.bytes, HY_ANY_ALGORITHM);
  if (choice.algorithm == HY_LEADERS) {
    alltoall_through_leaders(schedule, team, &out->first, &in->first);
  } else if (choice.algorithm == HY_RAILS) {
    alltoall_on_rails(schedule, team, out, in);
  } else if (choice.algorithm == HY_DOUBLING) {
    alltoall_by_doubling(schedule, team, &out->first, &in->first, choice.parameter);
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
  int64_t batch = longest.bytes * (hy_memory_on_device(longest.memory) ? IN_PLACE_DEVICE_BLOCKS : 1);
  int64_t room = hy_min(hy_buffers_bytes(blocks, size), hy_max(batch, IN_PLACE_BATCH_BYTES));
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
