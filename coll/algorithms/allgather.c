#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

/* Up to this total, a rank collects device data in host memory, and copies it once. */
enum { HOST_BYTES = 256 * 1024 };

/* `count` adjacent blocks as one buffer. */
static hy_buffer run_of(const hy_buffers *blocks, int first, int count) {
  hy_buffer start = hy_buffers_at(blocks, first);
  int64_t elements = blocks->list == NULL ? count * start.count : 0;
  for (int i = 0; blocks->list != NULL && i < count; i++) elements += blocks->list[first + i].count;
  return hy_buffer_slice(&start, 0, elements);
}

typedef struct run {
  int first, count;
} run;

/* A run of ranks that passes the last goes on at the first, as a second run. Returns how many there are. */
static int split_run(const hy_team *team, int first, int count, run out[2]) {
  out[0] = (run){first, (int)hy_min(count, team->size - first)};
  out[1] = (run){0, count - out[0].count};
  return out[1].count > 0 ? 2 : 1;
}

static void move_run(hy_schedule *schedule, const hy_team *team, const hy_buffers *blocks, int first,
                     int count, int other, bool sending) {
  run runs[2];
  for (int i = 0, end = split_run(team, first, count, runs); i < end; i++)
    (sending ? hy_step_send : hy_step_receive)(schedule, team, other,
                                               run_of(blocks, runs[i].first, runs[i].count));
}

/* Bruck's algorithm, on adjacent blocks: each round multiplies the run that a rank holds by the radix. */
static void allgather_by_doubling(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                  const hy_buffers *blocks, int radix) {
  int size = team->size, rank = team->rank;
  hy_step_copy(schedule, hy_buffers_at(blocks, rank), own);
  for (int64_t held = 1; held < size; held *= radix) {
    hy_schedule_fence(schedule);
    for (int64_t distance = held; distance < hy_min(held * radix, size); distance += held) {
      int count = (int)hy_min(held, size - distance), from = (int)((rank + distance) % size);
      move_run(schedule, team, blocks, rank, count, (int)((rank - distance + size) % size), true);
      move_run(schedule, team, blocks, from, count, from, false);
    }
  }
}

/* The blocks are contiguous, part after part. */
static void allgather_bundled(hy_schedule *schedule, const hy_team *team, hy_buffer own, hy_buffer whole) {
  hy_buffers by_rail = hy_blocks_by_rail(schedule, team, &whole);
  hy_buffer bundle = hy_scratch(schedule, whole.memory, by_rail.first.bytes, hy_type_byte);
  hy_buffers by_part = hy_bundle_blocks(&bundle, whole.bytes / team->size);
  hy_plan_allgather(schedule, &team->levels->rail, own, &by_part);
  hy_schedule_fence(schedule);
  hy_plan_allgather(schedule, &team->levels->part, bundle, &by_rail);
}

/* The blocks are adjacent, part after part. A team without levels is one part. */
static void allgather_through_leaders(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                      const hy_buffers *blocks) {
  const hy_levels *levels = team->levels;
  const hy_team *part = levels != NULL ? &levels->part : team;
  int start = levels != NULL ? levels->starts[levels->places[team->rank].part] : 0;
  hy_buffers members = {hy_buffers_at(blocks, start), blocks->list != NULL ? blocks->list + start : NULL};
  hy_plan_gather(schedule, part, own, &members, 0, blocks->list == NULL);
  hy_schedule_fence(schedule);
  if (levels != NULL && part->rank == 0) {
    hy_buffer *list = hy_schedule_allocate(schedule, levels->leaders.size * sizeof *list);
    for (int i = 0; i < levels->leaders.size; i++)
      list[i] = run_of(blocks, levels->starts[i], hy_levels_size(levels, i));
    hy_plan_allgather_adjacent(schedule, &levels->leaders, list[levels->leaders.rank],
                               &(hy_buffers){list[0], list});
    hy_schedule_fence(schedule);
  }
  hy_plan_bcast(schedule, part, run_of(blocks, 0, team->size), 0);
}

/* Room for the blocks, one after the other in their order. */
static hy_buffers bundle_for(hy_schedule *schedule, hy_bundling which, hy_buffer *bundle) {
  int64_t total = hy_buffers_bytes(which.blocks, which.count);
  *bundle =
      hy_scratch(schedule, total <= HOST_BYTES ? HY_HOST : which.blocks->first.memory, total, hy_type_byte);
  if (which.blocks->list == NULL) return hy_bundle_blocks(bundle, which.blocks->first.bytes);
  hy_buffer *list = hy_schedule_allocate(schedule, which.count * sizeof *list);
  for (int64_t i = 0, offset = 0; i < which.count; offset += list[i++].bytes)
    list[i] =
        hy_buffer_slice(bundle, offset, which.blocks->list[which.order != NULL ? which.order[i] : i].bytes);
  return (hy_buffers){list[0], list};
}

/* The round in which blocks cross to the part that is `distance` ahead, or -1 for their own. */
static int crossing_round(int parts, int batches, int distance) {
  return distance == 0 ? -1 : (int)((distance - 1) * hy_min(parts - 1, batches) / (parts - 1));
}

/* Adds this rank's messages of one round for the block of `holder`, which goes one level down in each round.
 */
static void pass_block(hy_schedule *schedule, const hy_team *whole, hy_buffer block, int holder, int batches,
                       int round) {
  int due = 0;
  for (const hy_team *team = whole;; team = &team->levels->part) {
    const hy_levels *levels = team->levels;
    int parts = levels != NULL ? levels->leaders.size : team->size;
    int here = levels != NULL ? levels->places[team->rank].part : team->rank;
    int proxy = hy_proxy_of(levels, holder, here);
    bool crosses = team == whole && levels != NULL;
    due = crosses ? crossing_round(parts, batches, (here - levels->places[holder].part + parts) % parts)
                  : due + (team != whole);
    if (proxy == team->rank && holder != proxy && due == round)
      hy_step_receive(schedule, team, holder, block);
    for (int k = 1; holder == team->rank && k < parts; k++)
      if ((crosses ? crossing_round(parts, batches, k) : due) == round)
        hy_step_send(schedule, team, hy_proxy_of(levels, holder, (here + k) % parts), block);
    if (levels == NULL || due >= round) return;
    holder = levels->places[proxy].rank;
  }
}

/* Level by level, the holder of each block passes it to one member of every other part. So a block enters a
 * part once, and all members' links carry a share. The blocks cross in batches, each while the parts spread
 * the one before. */
static void allgather_on_rails(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                               const hy_buffers *all, int batches) {
  enum { MOST_LEVELS = 3 }; /* with fewer, the last rounds are empty */
  int parts = team->levels != NULL ? team->levels->leaders.size : 2;
  hy_step_copy(schedule, hy_buffers_at(all, team->rank), own);
  for (int round = 0; round < crossing_round(parts, batches, parts - 1) + MOST_LEVELS; round++) {
    for (int i = 0; i < team->size; i++) {
      hy_buffer block = i == team->rank ? own : hy_buffers_at(all, i);
      if (block.bytes > 0) pass_block(schedule, team, block, i, batches, round);
    }
    hy_schedule_fence(schedule);
  }
}

/* The algorithms that send runs of blocks. Whether a rank bundles them changes none of its messages. */
static void allgather_in_runs(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                              const hy_buffers *all, bool adjacent, hy_choice choice) {
  int64_t total = hy_buffers_bytes(all, team->size);
  bool reorders = choice.algorithm != HY_DOUBLING && team->levels != NULL && !team->levels->in_order;
  bool packs = !adjacent || (choice.algorithm == HY_BUNDLED && !all->first.type->dense);
  bool bundles = packs || reorders || (hy_memory_on_device(all->first.memory) && total <= HOST_BYTES);
  hy_bundling which = {all, reorders ? team->levels->members : NULL, 0, team->size};
  hy_buffer bundle;
  hy_buffers blocks = bundles ? bundle_for(schedule, which, &bundle) : *all;
  if (choice.algorithm == HY_LEADERS)
    allgather_through_leaders(schedule, team, own, &blocks);
  else if (choice.algorithm == HY_BUNDLED)
    allgather_bundled(schedule, team, own, run_of(&blocks, 0, team->size));
  else
    allgather_by_doubling(schedule, team, own, &blocks, choice.parameter);
  if (!bundles) return;
  hy_schedule_fence(schedule);
  hy_plan_unpack(schedule, team, which, bundle);
}

static hy_choice choose(const hy_schedule *schedule, const hy_team *team, const hy_buffers *all,
                        bool adjacent) {
  if (team->size == 1 || hy_board_of(schedule, team) != NULL) return (hy_choice){HY_DIRECT, 1, 0};
  unsigned allowed = team->by_domain ? HY_ONLY(HY_RAILS) | HY_ONLY(HY_DIRECT) : HY_ANY_ALGORITHM;
  if (all->list != NULL) allowed &= ~HY_ONLY(HY_BUNDLED);
  /* Sorting would take an operation of the GPU for each block. */
  if (schedule->on_gpus && (!adjacent || (team->levels != NULL && !team->levels->in_order)))
    allowed &= HY_ONLY(HY_RAILS) | HY_ONLY(HY_DIRECT);
  return hy_algorithm_for(adjacent ? HY_COLL_ALLGATHER : HY_COLL_ALLGATHERV, team, schedule->on_gpus,
                          hy_buffers_bytes(all, team->size) / team->size, allowed);
}

static void allgather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                      bool adjacent) {
  hy_choice choice = choose(schedule, team, all, adjacent);
  if (choice.algorithm == HY_RAILS)
    allgather_on_rails(schedule, team, own, all, choice.parameter);
  else if (choice.algorithm == HY_DIRECT)
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, HY_ALL, false, {own, NULL}, *all, true});
  else
    allgather_in_runs(schedule, team, own, all, adjacent, choice);
}

void hy_plan_allgather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all) {
  allgather(schedule, team, own, all, all->list == NULL);
}

void hy_plan_allgather_adjacent(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                const hy_buffers *all) {
  allgather(schedule, team, own, all, true);
}
