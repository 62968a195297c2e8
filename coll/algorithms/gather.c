/* Gather and scatter, which mirror each other. */
#include "coll/algorithms/levels.h"
#include "coll/node/node.h"

/* One rank's view of a call. `all` counts at the root only. */
typedef struct rooted {
  hy_schedule *schedule;
  const hy_team *team;
  const hy_buffers *all;
  hy_buffer own;
  int root;
  bool is_root;
  int64_t block_bytes;
  int parameter; /* the tree's radix, a power of two; or the number of batches on rails */
} rooted;

static rooted describe(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                       int root) {
  bool is_root = team->rank == root;
  return (rooted){schedule, team, all, own, root, is_root, is_root ? all->first.bytes : own.bytes, 2};
}

static hy_buffer bundle_for(const rooted *call, int blocks) {
  return hy_scratch(call->schedule, HY_HOST, blocks * call->block_bytes, hy_type_byte);
}

/* The branches of the tree are aligned runs of ranks, so the root moves each as one piece of its
 * buffer. The root stands for a branch that holds it, and the first rank for any other. */
static int holder(const rooted *call, int64_t rank, int64_t width) {
  return (call->root & -width) == (rank & -width) ? call->root : (int)(rank & -width);
}

/* The widest branch that this rank stands for, and its blocks. */
typedef struct branch {
  int64_t first, width;
  hy_buffers blocks;
} branch;

static branch branch_of(const rooted *call) {
  const hy_team *team = call->team;
  int64_t width = 1;
  while (width < team->size && holder(call, team->rank, call->parameter * width) == team->rank)
    width *= call->parameter;
  int64_t first = team->rank & -width, count = hy_min(width, team->size - first);
  if (call->is_root || count == 1)
    return (branch){first, width, call->is_root ? *call->all : (hy_buffers){call->own, NULL}};
  hy_buffer bundle = bundle_for(call, (int)count);
  return (branch){first, width, hy_bundle_blocks(&bundle, call->block_bytes)};
}

/* The blocks of a run of ranks in this rank's branch. */
static hy_buffer blocks_of(const rooted *call, const branch *own, int64_t first, int64_t width) {
  const hy_buffer *one = &own->blocks.first;
  return hy_buffer_slice(one, (first - own->first) * one->count,
                         hy_min(width, call->team->size - first) * one->count);
}

/* Receives from the branches below this rank, the narrowest first, or sends to them, the widest first. */
static void move_subbranches(const rooted *call, const branch *own, bool sending) {
  int rank = call->team->rank;
  for (int64_t level = 1; level < own->width; level *= call->parameter) {
    int64_t width = sending ? own->width / level / call->parameter : level,
            first = rank & -(width * call->parameter);
    for (int64_t other = first; other < hy_min(first + width * call->parameter, call->team->size);
         other += width)
      if (other != (rank & -width))
        (sending ? hy_step_send : hy_step_receive)(call->schedule, call->team, (int)other,
                                                   blocks_of(call, own, other, width));
  }
}

static void move_branch(const rooted *call, const branch *own, bool sending) {
  if (call->is_root) return;
  int parent = holder(call, call->team->rank, own->width * call->parameter);
  (sending ? hy_step_send : hy_step_receive)(call->schedule, call->team, parent,
                                             blocks_of(call, own, own->first, own->width));
}

static void gather_up_tree(const rooted *call) {
  branch own = branch_of(call);
  move_subbranches(call, &own, false);
  hy_step_copy(call->schedule, blocks_of(call, &own, call->team->rank, 1), call->own);
  hy_schedule_fence(call->schedule);
  move_branch(call, &own, true);
}

static void scatter_down_tree(const rooted *call) {
  branch own = branch_of(call);
  move_branch(call, &own, false);
  hy_schedule_fence(call->schedule);
  move_subbranches(call, &own, true);
  hy_step_copy(call->schedule, call->own, blocks_of(call, &own, call->team->rank, 1));
}

/* What a rank holds on the way: the root all blocks, another leader those of its part, and the rest none. */
typedef struct holdings {
  hy_rooted_levels levels;
  hy_bundling everyone;
  hy_buffer bundle, own_part; /* `own_part` is the stretch of this rank's part */
  hy_buffers by_part, by_member;
} holdings;

static holdings holdings_of(const rooted *call) {
  const hy_team *team = call->team;
  holdings at = {.levels = hy_rooted_levels_of(call->schedule, team, call->root),
                 .everyone = {call->all, team->levels->members, 0, team->size}};
  bool leads = hy_is_leader(&at.levels);
  at.own_part = at.bundle = bundle_for(call, call->is_root ? team->size : leads ? at.levels.part->size : 0);
  at.by_part = (hy_buffers){at.bundle, NULL};
  if (call->is_root) {
    at.by_part = hy_bundle_by_part(call->schedule, team, &at.bundle, call->block_bytes);
    at.own_part = hy_buffers_at(&at.by_part, at.levels.root);
  }
  at.by_member = hy_bundle_blocks(&at.own_part, leads ? call->block_bytes : 0);
  return at;
}

static void gather_through_leaders(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  holdings at = holdings_of(call);
  hy_plan_gather(schedule, at.levels.part, call->own, &at.by_member, at.levels.leader, true);
  if (!hy_is_leader(&at.levels)) return;
  hy_schedule_fence(schedule);
  hy_plan_gather(schedule, &at.levels.leaders, at.own_part, &at.by_part, at.levels.root,
                 hy_parts_are_even(call->team));
  hy_schedule_fence(schedule);
  if (call->is_root) hy_plan_unpack(schedule, call->team, at.everyone, at.bundle);
}

/* In place, the root's block may be read-only, and so must not come back from a bundle. The root copies it at
 * the start, and then scatters in place: this returns `in_bundle`. */
static hy_buffer take_own_block(const rooted *call, hy_buffer in_bundle) {
  hy_step_copy(call->schedule, call->own, hy_buffers_at(call->all, call->root));
  hy_schedule_fence(call->schedule);
  return in_bundle;
}

static void scatter_through_leaders(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  holdings at = holdings_of(call);
  hy_buffer own = call->own;
  if (call->is_root) {
    hy_plan_pack(schedule, call->team, at.everyone, at.bundle);
    own = take_own_block(call, hy_buffers_at(&at.by_member, at.levels.leader));
  }
  if (hy_is_leader(&at.levels))
    hy_plan_scatter(schedule, &at.levels.leaders, &at.by_part, at.own_part, at.levels.root,
                    hy_parts_are_even(call->team));
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, at.levels.part, &at.by_member, own, at.levels.leader, true);
}

/* What a rank holds on the way: a member of the root's part the blocks of its rail, and the rest none. */
typedef struct rail_holdings {
  hy_place root;
  bool with_root;
  hy_buffer bundle;
  hy_buffers by_part;
  /* The rest counts at the root only. `whole` is its buffer, or a copy if that is not of the right form. */
  bool repacks;
  hy_bundling everyone;
  hy_buffer whole;
  hy_buffers by_rail;
} rail_holdings;

static rail_holdings rail_holdings_of(const rooted *call) {
  const hy_team *team = call->team;
  const hy_levels *levels = team->levels;
  rail_holdings at = {.root = levels->places[call->root],
                      .everyone = {call->all, levels->members, 0, team->size}};
  at.with_root = levels->rail.rank == at.root.part;
  at.bundle = bundle_for(call, at.with_root ? levels->rail.size : 0);
  at.by_rail = at.by_part = hy_bundle_blocks(&at.bundle, at.with_root ? call->block_bytes : 0);
  if (!call->is_root) return at;
  const hy_buffer *first = &call->all->first;
  at.repacks = !levels->in_order || !first->type->dense || hy_memory_on_device(first->memory);
  at.whole = at.repacks ? bundle_for(call, team->size) : hy_buffer_slice(first, 0, first->count * team->size);
  at.by_rail = hy_blocks_by_rail(call->schedule, team, &at.whole);
  return at;
}

static void gather_bundled(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  const hy_levels *levels = call->team->levels;
  rail_holdings at = rail_holdings_of(call);
  hy_plan_gather(schedule, &levels->rail, call->own, &at.by_part, at.root.part, true);
  if (!at.with_root) return;
  hy_schedule_fence(schedule);
  hy_plan_gather(schedule, &levels->part, at.bundle, &at.by_rail, at.root.rank, true);
  hy_schedule_fence(schedule);
  if (at.repacks) hy_plan_unpack(schedule, call->team, at.everyone, at.whole);
}

static void scatter_bundled(const rooted *call) {
  hy_schedule *schedule = call->schedule;
  const hy_levels *levels = call->team->levels;
  rail_holdings at = rail_holdings_of(call);
  if (at.repacks) hy_plan_pack(schedule, call->team, at.everyone, at.whole);
  hy_buffer own = call->is_root ? take_own_block(call, hy_buffers_at(&at.by_part, at.root.part)) : call->own;
  if (at.with_root) hy_plan_scatter(schedule, &levels->part, &at.by_rail, at.bundle, at.root.rank, true);
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, &levels->rail, &at.by_part, own, at.root.part, true);
}

/* The rank that exchanges a rank's block with the root: itself in the root's part, and otherwise the member
 * of that part on its rail. */
static int relay_of(const rooted *call, int rank) {
  const hy_levels *levels = call->team->levels;
  return hy_proxy_of(levels, rank, levels->places[call->root].part);
}

/* Passes on the blocks of a rail, in batches: one goes out while the next comes in. */
static void relay_blocks(const rooted *call, bool gathers) {
  hy_schedule *schedule = call->schedule;
  const hy_team *team = call->team;
  int *ranks = hy_schedule_allocate(schedule, team->size * sizeof *ranks), count = 0;
  for (int rank = 0; rank < team->size; rank++)
    if (rank != team->rank && relay_of(call, rank) == team->rank) ranks[count++] = rank;
  hy_buffer room = hy_scratch(schedule, call->own.memory, count * call->block_bytes, hy_type_byte);
  hy_buffers blocks = hy_bundle_blocks(&room, call->block_bytes);
  int batch = (count + call->parameter - 1) / call->parameter;
  for (int first = 0; first < count + batch; first += batch) {
    for (int i = first; i < hy_min(first + batch, count); i++)
      hy_step_receive(schedule, team, gathers ? ranks[i] : call->root, hy_buffers_at(&blocks, i));
    for (int i = (int)hy_max(first - batch, 0); i < hy_min(first, count); i++)
      hy_step_send(schedule, team, gathers ? call->root : ranks[i], hy_buffers_at(&blocks, i));
    hy_schedule_fence(schedule);
  }
}

/* The other members of the root's part lend it their network cards. Their own blocks go first in a gather,
 * and last in a scatter. */
static void move_on_rails(const rooted *call, bool gathers) {
  hy_schedule *schedule = call->schedule;
  const hy_team *team = call->team;
  int relay = relay_of(call, team->rank), partner = relay == team->rank ? call->root : relay;
  if (!call->is_root) {
    if (gathers) hy_step_send(schedule, team, partner, call->own);
    if (relay == team->rank) relay_blocks(call, gathers);
    if (!gathers) hy_step_receive(schedule, team, partner, call->own);
    return;
  }
  for (int pass = 0; pass < 2; pass++) {
    for (int rank = 0; rank < team->size; rank++) {
      relay = relay_of(call, rank);
      if (rank == call->root || (relay == rank) != (pass == !gathers)) continue;
      (gathers ? hy_step_receive : hy_step_send)(schedule, team, relay == call->root ? rank : relay,
                                                 hy_buffers_at(call->all, rank));
    }
  }
  hy_buffer own = hy_buffers_at(call->all, call->root);
  hy_step_copy(schedule, gathers ? own : call->own, gathers ? call->own : own);
}

/* Only the root knows the sizes of varying blocks. Trees, leaders and bundles pass blocks through host
 * memory, which long ones must not, in case they are a GPU's. */
static hy_algorithm choose(rooted *call, bool equal) {
  enum { LONGEST_HOST_BYTES = 64 * 1024 };
  if (!equal || call->team->size <= 2 || hy_board_of(call->schedule, call->team) != NULL) return HY_DIRECT;
  unsigned allowed =
      call->block_bytes > LONGEST_HOST_BYTES ? HY_ONLY(HY_DIRECT) | HY_ONLY(HY_RAILS) : HY_ANY_ALGORITHM;
  hy_choice choice = hy_algorithm_for(HY_COLL_GATHER, call->team, false, call->block_bytes, allowed);
  call->parameter = choice.parameter;
  return choice.algorithm;
}

void hy_plan_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                    int root, bool equal) {
  rooted call = describe(schedule, team, all, own, root);
  hy_algorithm chosen = choose(&call, equal);
  if (chosen == HY_DIRECT) {
    hy_plan_exchange(schedule, team, &(hy_exchange){HY_ALL, root, false, {own, NULL}, *all, call.is_root});
  } else if (chosen == HY_RAILS) {
    move_on_rails(&call, true);
  } else if (chosen == HY_BUNDLED) {
    gather_bundled(&call);
  } else {
    (chosen == HY_TREE ? gather_up_tree : gather_through_leaders)(&call);
  }
}

void hy_plan_scatter(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                     int root, bool equal) {
  rooted call = describe(schedule, team, all, own, root);
  hy_algorithm chosen = choose(&call, equal);
  if (chosen == HY_DIRECT) {
    hy_plan_exchange(schedule, team, &(hy_exchange){root, HY_ALL, true, *all, {own, NULL}, call.is_root});
  } else if (chosen == HY_RAILS) {
    move_on_rails(&call, false);
  } else if (chosen == HY_BUNDLED) {
    scatter_bundled(&call);
  } else {
    (chosen == HY_TREE ? scatter_down_tree : scatter_through_leaders)(&call);
  }
}

/* A root that sends a block too has already cut the others to its size. One in place cannot know. */
void hy_plan_lenient_gather(hy_schedule *schedule, const hy_team *team, hy_buffer own, const hy_buffers *all,
                            int root) {
  rooted call = describe(schedule, team, all, own, root);
  bool direct = choose(&call, true) == HY_DIRECT;
  if (direct) schedule->short_block = HY_SHORT_FITS;
  hy_plan_gather(schedule, team, own, all, root, !direct);
}

static int cancel(hy_schedule *schedule, void *argument) {
  (void)argument;
  schedule->cancelled = true;
  return MPI_SUCCESS;
}

static int await_cancellation(hy_schedule *schedule, void *argument) {
  (void)argument;
  schedule->short_block = HY_SHORT_CANCELS;
  return MPI_SUCCESS;
}

static int scatter_if_cancelled(hy_schedule *schedule, void *argument) {
  const rooted *call = argument;
  if (HY_LIKELY(!schedule->cancelled)) return MPI_SUCCESS;
  schedule->cancelled = false;
  schedule->short_block = HY_SHORT_FITS;
  hy_plan_scatter(schedule, call->team, call->all, call->own, call->root, false);
  hy_step_call(schedule, await_cancellation, NULL); /* for the next start */
  return MPI_SUCCESS;
}

/* Ranks that pass blocks on must know their size, and only the root does. So a root whose receive count is
 * too large takes the others' to be the same. It runs the algorithm that they expect with empty messages, and
 * then sends each block directly. */
void hy_plan_lenient_scatter(hy_schedule *schedule, const hy_team *team, const hy_buffers *all, hy_buffer own,
                             int root) {
  bool too_large = team->rank == root && own.bytes > all->first.bytes;
  hy_buffers as_expected = {hy_buffer_of_bytes(own.address, own.bytes), NULL};
  rooted expected = describe(schedule, team, too_large ? &as_expected : all, own, root);
  if (choose(&expected, true) == HY_DIRECT) {
    schedule->short_block = HY_SHORT_FITS;
    hy_plan_scatter(schedule, team, all, own, root, false);
    return;
  }
  schedule->short_block = HY_SHORT_CANCELS;
  if (too_large) hy_step_call(schedule, cancel, NULL);
  hy_plan_scatter(schedule, team, expected.all, own, root, true);
  rooted *call = hy_schedule_allocate(schedule, sizeof *call);
  *call = describe(schedule, team, all, own, root);
  hy_step_call(schedule, scatter_if_cancelled, call);
}
