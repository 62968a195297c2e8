#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

enum {
  DIRECT_RANKS = 4, /* up to here, each block has its own message */
  SHORT_TOTAL_BYTES = 256 * 1024,
};

/* Where each block lies in a bundle of all, and where the last ends. */
static const int64_t *offsets_of(hy_schedule *schedule, hy_bundling all) {
  int64_t *offsets = hy_schedule_allocate(schedule, (size_t)(all.count + 1) * sizeof *offsets);
  offsets[0] = 0;
  for (int i = 0; i < all.count; i++) {
    int position = (all.first + i) % all.count;
    offsets[i + 1] =
        offsets[i] + hy_buffers_at(all.blocks, all.order != NULL ? all.order[position] : position).bytes;
  }
  return offsets;
}

static hy_buffer stretch(const hy_buffer *bundle, const int64_t *offsets, int64_t first, int64_t end) {
  return hy_buffer_slice(bundle, offsets[first], offsets[end] - offsets[first]);
}

/* Bruck's algorithm: each round doubles the run of blocks that a rank holds. */
static void allgather_by_doubling(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                  const hy_buffers *all) {
  int size = team->size, rank = team->rank;
  hy_bundling blocks = {all, NULL, rank, size};
  const int64_t *offsets = offsets_of(schedule, blocks);
  hy_buffer bundle = hy_scratch(schedule, HY_HOST, offsets[size], hy_type_byte);
  hy_step_copy(schedule, stretch(&bundle, offsets, 0, 1), own);
  for (int64_t held = 1; held < size; held *= 2) {
    int64_t count = hy_min(held, size - held);
    hy_schedule_fence(schedule);
    hy_step_send(schedule, team, (int)((rank - held + size) % size), stretch(&bundle, offsets, 0, count));
    hy_step_receive(schedule, team, (int)((rank + held) % size),
                    stretch(&bundle, offsets, held, held + count));
  }
  hy_schedule_fence(schedule);
  hy_plan_unpack(schedule, team, blocks, bundle);
}

/* `count` stretches of a bundle: from each of `starts` to the next, or single blocks if that is NULL. */
static hy_buffers stretches(hy_schedule *schedule, const hy_buffer *bundle, const int64_t *offsets,
                            const int *starts, int count) {
  hy_buffer *list = hy_schedule_allocate(schedule, (size_t)count * sizeof *list);
  for (int i = 0; i < count; i++)
    list[i] =
        stretch(bundle, offsets, starts != NULL ? starts[i] : i, starts != NULL ? starts[i + 1] : i + 1);
  return (hy_buffers){*bundle, list};
}

/* A team without levels is one part. */
static void allgather_through_leaders(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                      const hy_buffers *all) {
  const hy_levels *levels = team->levels;
  const hy_team *part = levels != NULL ? &levels->part : team;
  hy_bundling blocks = {all, levels != NULL ? levels->members : NULL, 0, team->size};
  const int64_t *offsets = offsets_of(schedule, blocks);
  hy_buffer bundle = hy_scratch(schedule, HY_HOST, offsets[team->size], hy_type_byte);
  int start = levels != NULL ? levels->starts[levels->places[team->rank].part] : 0;
  hy_buffers by_mate = stretches(schedule, &bundle, offsets + start, NULL, part->size);
  hy_plan_gather(schedule, part, own, &by_mate, 0, false);
  hy_schedule_fence(schedule);
  if (levels != NULL && part->rank == 0) {
    hy_buffers by_part = stretches(schedule, &bundle, offsets, levels->starts, levels->leaders.size);
    hy_plan_allgather(schedule, &levels->leaders, by_part.list[levels->leaders.rank], &by_part);
    hy_schedule_fence(schedule);
  }
  hy_plan_bcast(schedule, part, bundle, 0);
  hy_schedule_fence(schedule);
  hy_plan_unpack(schedule, team, blocks, bundle);
}

/* With ranks in order, each block crosses each node's link once. */
static void allgather_round_ring(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                 const hy_buffers *all) {
  int size = team->size, next = (team->rank + 1) % size, previous = (team->rank - 1 + size) % size;
  for (int k = 0; k < size - 1; k++) {
    hy_step_send(schedule, team, next, k == 0 ? own : hy_buffers_at(all, (team->rank - k + size) % size));
    hy_step_receive(schedule, team, previous, hy_buffers_at(all, (previous - k + size) % size));
    if (k == 0) hy_step_copy(schedule, hy_buffers_at(all, team->rank), own);
    hy_schedule_fence(schedule);
  }
}

/* The member of a part that takes a block over from `holder`. In a team without levels, each is a part. */
static int proxy_of(const hy_levels *levels, int holder, int part) {
  if (levels == NULL) return part;
  return levels->members[levels->starts[part] + levels->places[holder].rank % hy_levels_size(levels, part)];
}

/* Level by level, the holder of each block passes it to one member of every other part. So a block enters a
 * part once, and all members' links carry a share. */
static void allgather_through_proxies(hy_schedule *schedule, const hy_team *whole, hy_buffer own,
                                      const hy_buffers *all) {
  int *holders = hy_schedule_allocate(schedule, (size_t)whole->size * sizeof *holders);
  for (int i = 0; i < whole->size; i++) holders[i] = i;
  hy_step_copy(schedule, hy_buffers_at(all, whole->rank), own);
  for (const hy_team *team = whole;; team = &team->levels->part) {
    const hy_levels *levels = team->levels;
    int parts = levels != NULL ? levels->leaders.size : team->size;
    int here = levels != NULL ? levels->places[team->rank].part : team->rank;
    for (int i = 0; i < whole->size; i++) {
      hy_buffer block = i == whole->rank ? own : hy_buffers_at(all, i);
      int holder = holders[i], proxy = proxy_of(levels, holder, here);
      if (levels != NULL) holders[i] = levels->places[proxy].rank;
      if (proxy != team->rank || block.bytes == 0) continue;
      if (holder != proxy) hy_step_receive(schedule, team, holder, block);
      for (int k = 1; holder == proxy && k < parts; k++)
        hy_step_send(schedule, team, proxy_of(levels, holder, (here + k) % parts), block);
    }
    if (levels == NULL) return;
    hy_schedule_fence(schedule);
  }
}

void hy_plan_allgather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all) {
  const hy_levels *levels = team->levels;
  bool direct = (team->size <= DIRECT_RANKS && levels == NULL) || hy_board_of(schedule, team) != NULL;
  bool is_long = !direct && hy_buffers_bytes(all, team->size) > SHORT_TOTAL_BYTES;
  if (team->by_domain || (is_long && levels != NULL && !levels->in_order)) {
    allgather_through_proxies(schedule, team, own, all);
  } else if (direct || (is_long && (team->on_node || team->oversubscribed))) {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, HY_ALL, false, {own, NULL}, *all, true});
  } else if (is_long) {
    allgather_round_ring(schedule, team, own, all);
  } else if (levels != NULL || team->oversubscribed) {
    allgather_through_leaders(schedule, team, own, all);
  } else {
    allgather_by_doubling(schedule, team, own, all);
  }
}
