/* Gather and scatter, which mirror each other. */
#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

enum {
  TREE_RANKS = 8,
  SHORT_BLOCK_BYTES = 1024,
};

/* One rank's view of a call. `all` counts at the root only. */
typedef struct rooted {
  hy_schedule *schedule;
  const hy_team *team;
  const hy_buffers *all;
  hy_buffer own;
  int root;
  bool is_root;
  int64_t block_bytes;
} rooted;

static rooted describe(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                       int root) {
  bool is_root = team->rank == root;
  return (rooted){schedule, team, all, own, root, is_root, is_root ? all->first.bytes : own.bytes};
}

static hy_buffer bundle_for(const rooted *call, int blocks) {
  return hy_scratch(call->schedule, HY_HOST, blocks * call->block_bytes, hy_type_byte);
}

/* A rank's branch of the binomial tree: itself and the ranks after it, counted from the root. */
typedef struct branch {
  int parent, size;
  int64_t block_bytes;
  hy_buffer bundle;
} branch;

static branch branch_of(const rooted *call) {
  const hy_team *team = call->team;
  int place = (team->rank - call->root + team->size) % team->size, lowest = place & -place;
  int size = place == 0 ? team->size : (int)hy_min(lowest, team->size - place);
  return (branch){(place - lowest + call->root) % team->size, size, call->block_bytes,
                  bundle_for(call, size)};
}

static hy_buffer twig(const branch *own, int64_t distance) {
  return hy_buffer_slice(&own->bundle, distance * own->block_bytes,
                         hy_min(hy_max(distance, 1), own->size - distance) * own->block_bytes);
}

static void gather_up_tree(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  const hy_team *team = call->team;
  branch tree = branch_of(call);
  hy_step_copy(schedule, call->is_root ? hy_buffers_at(call->all, call->root) : twig(&tree, 0), call->own);
  for (int64_t distance = 1; distance < tree.size; distance *= 2)
    hy_step_receive(schedule, team, (int)((team->rank + distance) % team->size), twig(&tree, distance));
  hy_schedule_fence(schedule);
  if (call->is_root) {
    hy_bundling others = {call->all, NULL, (call->root + 1) % team->size, team->size - 1};
    hy_plan_unpack(schedule, team, others, twig(&tree, 1));
  } else {
    hy_step_send(schedule, team, tree.parent, tree.bundle);
  }
}

static void scatter_down_tree(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  const hy_team *team = call->team;
  branch tree = branch_of(call);
  if (call->is_root) {
    hy_plan_pack(schedule, team, (hy_bundling){call->all, NULL, call->root, team->size}, tree.bundle);
  } else {
    hy_step_receive(schedule, team, tree.parent, tree.bundle);
  }
  hy_schedule_fence(schedule);
  for (int distance = tree.size > 1 ? hy_tree_of(tree.size - 1).leaves : 0; distance > 0; distance /= 2)
    hy_step_send(schedule, team, (team->rank + distance) % team->size, twig(&tree, distance));
  hy_step_copy(schedule, call->own, call->is_root ? hy_buffers_at(call->all, call->root) : twig(&tree, 0));
}

/* What a rank holds on the way: the root all blocks, another speaker those of its part, and the rest none. */
typedef struct depot {
  hy_summit summit;
  hy_bundling everyone;
  hy_buffer bundle, mates; /* `mates` is the stretch of this rank's part */
  hy_buffers by_part, by_mate;
} depot;

static depot depot_of(const rooted *call) {
  const hy_team *team = call->team;
  depot at = {.summit = hy_summit_of(call->schedule, team, call->root),
              .everyone = {call->all, team->levels->members, 0, team->size}};
  bool speaks = hy_summit_attends(&at.summit);
  at.mates = at.bundle = bundle_for(call, call->is_root ? team->size : speaks ? at.summit.part->size : 0);
  at.by_part = (hy_buffers){at.bundle, NULL};
  if (call->is_root) {
    at.by_part = hy_bundle_by_part(call->schedule, team, &at.bundle, call->block_bytes);
    at.mates = hy_buffers_at(&at.by_part, at.summit.root);
  }
  at.by_mate = hy_bundle_blocks(&at.mates, speaks ? call->block_bytes : 0);
  return at;
}

static void gather_by_levels(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  depot at = depot_of(call);
  hy_plan_gather(schedule, at.summit.part, call->own, &at.by_mate, at.summit.speaker, true);
  if (!hy_summit_attends(&at.summit)) return;
  hy_schedule_fence(schedule);
  hy_plan_gather(schedule, &at.summit.speakers, at.mates, &at.by_part, at.summit.root,
                 hy_parts_are_even(call->team));
  hy_schedule_fence(schedule);
  if (call->is_root) hy_plan_unpack(schedule, call->team, at.everyone, at.bundle);
}

static void scatter_by_levels(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  depot at = depot_of(call);
  hy_buffer own = call->own;
  if (call->is_root) {
    hy_plan_pack(schedule, call->team, at.everyone, at.bundle);
    /* In place, the root's block may be read-only, and so must not come back from the bundle. */
    hy_step_copy(schedule, own, hy_buffers_at(call->all, call->root));
    own = hy_buffers_at(&at.by_mate, at.summit.speaker);
    hy_schedule_fence(schedule);
  }
  if (hy_summit_attends(&at.summit))
    hy_plan_scatter(schedule, &at.summit.speakers, &at.by_part, at.mates, at.summit.root,
                    hy_parts_are_even(call->team));
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, at.summit.part, &at.by_mate, own, at.summit.speaker, true);
}

typedef enum way { DIRECT, TREE, LEVELS } way;

static way choose_way(const rooted *call, bool equal) {
  const hy_team *team = call->team;
  if (!equal || call->block_bytes > SHORT_BLOCK_BYTES) return DIRECT;
  if (team->levels != NULL) return LEVELS;
  return team->size > TREE_RANKS && !team->oversubscribed && hy_board_of(call->schedule, team) == NULL
             ? TREE
             : DIRECT;
}

void hy_plan_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                    int root, bool equal) {
  rooted call = describe(schedule, team, all, own, root);
  way chosen = choose_way(&call, equal);
  if (chosen == DIRECT) {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, root, false, {own, NULL}, *all, call.is_root});
  } else {
    (chosen == TREE ? gather_up_tree : gather_by_levels)(&call);
  }
}

void hy_plan_scatter(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                     int root, bool equal) {
  rooted call = describe(schedule, team, all, own, root);
  way chosen = choose_way(&call, equal);
  if (chosen == DIRECT) {
    hy_plan_exchange(schedule, team, &(hy_exchange){root, HY_ALL, true, *all, {own, NULL}, call.is_root});
  } else {
    (chosen == TREE ? scatter_down_tree : scatter_by_levels)(&call);
  }
}
