/* Gather, scatter and allgather. Short blocks travel in bundles, packed in host memory. */
#include "coll/node/node.h"

enum {
  DIRECT_RANKS = 4, /* up to here, each block has its own message */
  TREE_RANKS = 8,
  SHORT_BLOCK_BYTES = 1024,
  SHORT_TOTAL_BYTES = 256 * 1024,
};

/* Copies `count` blocks from `first` on, wrapping round, to or from the start of a bundle. */
static void repack(hy_schedule *schedule, const hy_team *team, const hy_parts *all, int first, int count,
                   const hy_buffer *bundle, bool unpack) {
  for (int64_t offset = 0; count > 0;) {
    int run = all->list != NULL ? 1 : (int)hy_min(count, team->size - first);
    hy_buffer blocks = hy_parts_at(all, first);
    blocks = hy_buffer_slice(&blocks, 0, blocks.count * run);
    hy_buffer packed = hy_buffer_slice(bundle, offset, blocks.bytes);
    hy_step_copy(schedule, unpack ? blocks : packed, unpack ? packed : blocks);
    offset += blocks.bytes;
    first = (first + run) % team->size;
    count -= run;
  }
}

/* A rank's branch of the binomial tree: itself and the ranks after it, counted from the root. */
typedef struct branch {
  int place, parent, size;
  int64_t block_bytes;
  hy_buffer bundle;
} branch;

static bool suits_tree(const hy_schedule *schedule, const hy_team *team, int64_t block_bytes, bool equal) {
  return equal && team->size > TREE_RANKS && block_bytes <= SHORT_BLOCK_BYTES && !team->crowded &&
         hy_board_of(schedule, team) == NULL;
}

static branch branch_of(hy_schedule *schedule, const hy_team *team, int root, int64_t block_bytes) {
  int place = (team->rank - root + team->size) % team->size, lowest = place & -place;
  int size = place == 0 ? team->size : (int)hy_min(lowest, team->size - place);
  return (branch){place, (place - lowest + root) % team->size, size, block_bytes,
                  hy_scratch(schedule, HY_HOST, size * block_bytes, hy_type_byte)};
}

static hy_buffer twig(const branch *own, int64_t distance) {
  return hy_buffer_slice(&own->bundle, distance * own->block_bytes,
                         hy_min(hy_max(distance, 1), own->size - distance) * own->block_bytes);
}

void hy_plan_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_parts *all, int root,
                    bool equal) {
  bool is_root = team->rank == root;
  int64_t block_bytes = is_root ? all->first.bytes : own.bytes;
  if (!suits_tree(schedule, team, block_bytes, equal)) {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, root, false, {own, NULL}, *all, is_root});
    return;
  }
  branch tree = branch_of(schedule, team, root, block_bytes);
  hy_step_copy(schedule, is_root ? hy_parts_at(all, root) : twig(&tree, 0), own);
  for (int64_t distance = 1; distance < tree.size; distance *= 2)
    hy_step_receive(schedule, team, (int)((team->rank + distance) % team->size), twig(&tree, distance));
  hy_schedule_fence(schedule);
  if (is_root) {
    hy_buffer others = twig(&tree, 1);
    repack(schedule, team, all, (root + 1) % team->size, team->size - 1, &others, true);
  } else {
    hy_step_send(schedule, team, tree.parent, tree.bundle);
  }
}

void hy_plan_scatter(hy_schedule *schedule, const hy_team *team, const hy_parts *all, hy_buffer own, int root,
                     bool equal) {
  bool is_root = team->rank == root;
  int64_t block_bytes = is_root ? all->first.bytes : own.bytes;
  if (!suits_tree(schedule, team, block_bytes, equal)) {
    hy_plan_exchange(schedule, team, &(hy_exchange){root, HY_ALL, true, *all, {own, NULL}, is_root});
    return;
  }
  branch tree = branch_of(schedule, team, root, block_bytes);
  if (is_root) {
    repack(schedule, team, all, root, team->size, &tree.bundle, false);
  } else {
    hy_step_receive(schedule, team, tree.parent, tree.bundle);
  }
  hy_schedule_fence(schedule);
  for (int distance = tree.size > 1 ? hy_tree_of(tree.size - 1).leaves : 0; distance > 0; distance /= 2)
    hy_step_send(schedule, team, (team->rank + distance) % team->size, twig(&tree, distance));
  hy_step_copy(schedule, own, is_root ? hy_parts_at(all, root) : twig(&tree, 0));
}

/* The packed offset of each block and of their end, from block `first` on and wrapping round. */
static const int64_t *offsets_from(hy_schedule *schedule, const hy_team *team, const hy_parts *all,
                                   int first) {
  int64_t *offsets = hy_schedule_allocate(schedule, (size_t)(team->size + 1) * sizeof *offsets);
  offsets[0] = 0;
  for (int i = 0; i < team->size; i++)
    offsets[i + 1] = offsets[i] + hy_parts_at(all, (first + i) % team->size).bytes;
  return offsets;
}

static hy_buffer stretch(const hy_buffer *bundle, const int64_t *offsets, int64_t first, int64_t end) {
  return hy_buffer_slice(bundle, offsets[first], offsets[end] - offsets[first]);
}

/* Bruck's algorithm: each round doubles the run of blocks that a rank holds. */
static void allgather_by_doubling(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                  const hy_parts *all) {
  int size = team->size, rank = team->rank;
  const int64_t *offsets = offsets_from(schedule, team, all, rank);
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
  repack(schedule, team, all, rank, size, &bundle, true);
}

/* The stretches of a bundle that start at the members of `starts`, the last one up to rank `end`. */
static hy_parts stretches(hy_schedule *schedule, const hy_team *starts, int end, const hy_buffer *bundle,
                          const int64_t *offsets) {
  hy_buffer *list = hy_schedule_allocate(schedule, (size_t)starts->size * sizeof *list);
  for (int i = 0; i < starts->size; i++)
    list[i] = stretch(bundle, offsets, hy_team_comm_rank(starts, i),
                      i + 1 < starts->size ? hy_team_comm_rank(starts, i + 1) : end);
  return (hy_parts){*bundle, list};
}

/* The first rank of each `part`, a run of the communicator's ranks, speaks for it among the leaders, if any.
 */
static void allgather_through_leaders(hy_schedule *schedule, const hy_team *team, const hy_team *part,
                                      const hy_team *leaders, hy_buffer own, const hy_parts *all) {
  const int64_t *offsets = offsets_from(schedule, team, all, 0);
  hy_buffer bundle = hy_scratch(schedule, HY_HOST, offsets[team->size], hy_type_byte);
  hy_team run = *part;
  if (leaders == NULL) run.ranks = NULL;
  hy_parts members = stretches(schedule, &run, hy_team_comm_rank(&run, 0) + run.size, &bundle, offsets);
  hy_plan_gather(schedule, part, own, &members, 0, false);
  hy_schedule_fence(schedule);
  if (leaders != NULL && part->rank == 0) {
    hy_parts nodes = stretches(schedule, leaders, team->size, &bundle, offsets);
    hy_plan_allgather(schedule, leaders, nodes.list[leaders->rank], &nodes);
    hy_schedule_fence(schedule);
  }
  hy_plan_bcast(schedule, part, bundle, 0);
  hy_schedule_fence(schedule);
  repack(schedule, team, all, 0, team->size, &bundle, true);
}

/* With ranks in order, each block crosses each node's link once. */
static void allgather_round_ring(hy_schedule *schedule, const hy_team *team, hy_buffer own,
                                 const hy_parts *all) {
  int size = team->size, next = (team->rank + 1) % size, previous = (team->rank - 1 + size) % size;
  for (int k = 0; k < size - 1; k++) {
    hy_step_send(schedule, team, next, k == 0 ? own : hy_parts_at(all, (team->rank - k + size) % size));
    hy_step_receive(schedule, team, previous, hy_parts_at(all, (previous - k + size) % size));
    if (k == 0) hy_step_copy(schedule, hy_parts_at(all, team->rank), own);
    hy_schedule_fence(schedule);
  }
}

static int64_t total_bytes(const hy_team *team, const hy_parts *all) {
  if (all->list == NULL) return all->first.bytes * team->size;
  int64_t total = 0;
  for (int i = 0; i < team->size; i++) total += all->list[i].bytes;
  return total;
}

void hy_plan_allgather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_parts *all) {
  const hy_levels *levels = team->levels;
  bool few = team->size <= DIRECT_RANKS && levels == NULL;
  bool direct = few || hy_board_of(schedule, team) != NULL;
  bool is_long = !direct && total_bytes(team, all) > SHORT_TOTAL_BYTES;
  if (direct || (is_long && (team->on_node || team->crowded))) {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, HY_ALL, false, {own, NULL}, *all, true});
  } else if (is_long) {
    allgather_round_ring(schedule, team, own, all);
  } else if (levels != NULL && levels->in_order) {
    allgather_through_leaders(schedule, team, &levels->node, &levels->leaders, own, all);
  } else if (team->crowded) {
    allgather_through_leaders(schedule, team, team, NULL, own, all);
  } else {
    allgather_by_doubling(schedule, team, own, all);
  }
}
