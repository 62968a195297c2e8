#include "coll/algorithms/levels.h"

#include <string.h>

hy_rooted_levels hy_rooted_levels_of(hy_schedule *schedule, const hy_team *team, int root) {
  const hy_levels *levels = team->levels;
  hy_place place = levels->places[root];
  bool with_root = levels->places[team->rank].part == place.part;
  hy_rooted_levels rooted = {&levels->part, with_root ? place.rank : 0, levels->leaders, place.part};
  if (place.rank == 0 || !hy_is_leader(&rooted)) return rooted;
  size_t bytes = (size_t)levels->leaders.size * sizeof(int);
  int *ranks = memcpy(hy_schedule_allocate(schedule, bytes), levels->leaders.ranks, bytes);
  ranks[place.part] = hy_team_comm_rank(team, root);
  rooted.leaders.ranks = ranks;
  rooted.leaders.rank = levels->places[team->rank].part;
  return rooted;
}

hy_buffers hy_bundle_by_part(hy_schedule *schedule, const hy_team *team, const hy_buffer *bundle,
                             int64_t bytes) {
  const hy_levels *levels = team->levels;
  if (hy_parts_are_even(team)) return hy_bundle_blocks(bundle, levels->widest * bytes);
  hy_buffer *list = hy_schedule_allocate(schedule, (size_t)levels->leaders.size * sizeof *list);
  for (int part = 0; part < levels->leaders.size; part++)
    list[part] = hy_buffer_slice(bundle, levels->starts[part] * bytes, hy_levels_size(levels, part) * bytes);
  return (hy_buffers){*bundle, list};
}

hy_buffers hy_blocks_by_rail(hy_schedule *schedule, const hy_team *team, const hy_buffer *whole) {
  int64_t block = whole->bytes / team->size, parts = team->levels->rail.size, stride = whole->bytes / parts;
  hy_layout *layout = hy_schedule_allocate(schedule, sizeof *layout);
  *layout = (hy_layout){
      .bytes = sizeof *layout,
      .nodes = 1,
      .hash = hy_hash(hy_hash(hy_hash(0, block), parts), stride),
      .root = {.size = parts * block, .extent = block, .count = parts, .part_size = block, .stride = stride}};
  hy_node_measure(layout, &layout->root);
  hy_type *type = hy_schedule_allocate(schedule, sizeof *type);
  *type = hy_type_of_layout(layout);
  hy_buffer first = hy_buffer_in(whole->memory, hy_buffer_start(whole), 1, type);
  first.ordered = whole->ordered;
  return (hy_buffers){first, NULL};
}

/* How many of the next blocks lie one after the other. */
static int run_length(const hy_team *team, hy_bundling which) {
  int most = which.blocks->list != NULL ? 1 : (int)hy_min(which.count, team->size - which.first), run = 1;
  if (which.order == NULL) return most;
  while (run < most && which.order[which.first + run] == which.order[which.first] + run) run++;
  return run;
}

static void repack(hy_schedule *schedule, const hy_team *team, hy_bundling which, const hy_buffer *bundle,
                   bool unpack) {
  for (int64_t offset = 0; which.count > 0;) {
    int run = run_length(team, which);
    hy_buffer blocks =
        hy_buffers_at(which.blocks, which.order != NULL ? which.order[which.first] : which.first);
    blocks = hy_buffer_slice(&blocks, 0, blocks.count * run);
    hy_buffer packed = hy_buffer_slice(bundle, offset, blocks.bytes);
    hy_step_copy(schedule, unpack ? blocks : packed, unpack ? packed : blocks);
    offset += blocks.bytes;
    which.first = (which.first + run) % team->size;
    which.count -= run;
  }
}

void hy_plan_pack(hy_schedule *schedule, const hy_team *team, hy_bundling which, hy_buffer bundle) {
  repack(schedule, team, which, &bundle, false);
}

void hy_plan_unpack(hy_schedule *schedule, const hy_team *team, hy_bundling which, hy_buffer bundle) {
  repack(schedule, team, which, &bundle, true);
}
