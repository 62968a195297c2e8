/* Leads a reduce-scatter to its algorithm. */
#include "coll/algorithms/reduction/flat.h"
#include "coll/node/node.h"

/* A rank's block of a reduce-scatter's whole result. */
static hy_buffer result_of(const hy_reduction *reduction, const hy_buffer *whole, int rank) {
  int64_t size = reduction->in.type->size, start = reduction->bounds[rank];
  return hy_buffer_slice(whole, start / size, (reduction->bounds[rank + 1] - start) / size);
}

static bool blocks_are_equal(const hy_reduction *reduction, int size) {
  for (int i = 2; i <= size; i++)
    if (reduction->bounds[i] != i * reduction->bounds[1]) return false;
  return true;
}

void hy_plan_scatter_result(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                            hy_buffer whole) {
  bool equal = reduction->bounds[1] > 0 && blocks_are_equal(reduction, team->size);
  hy_buffer *list = NULL;
  if (team->rank == 0 && !equal) {
    list = hy_schedule_allocate(schedule, (size_t)team->size * sizeof *list);
    for (int i = 0; i < team->size; i++) list[i] = result_of(reduction, &whole, i);
  }
  hy_buffers blocks = {team->rank == 0 && equal ? result_of(reduction, &whole, 0) : whole, list};
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, team, &blocks, reduction->out, 0, equal);
}

/* The reduction of the whole input, for a reduce-scatter that is short, or whose data must cross few times.
 */
static void reduce_whole(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                         int root) {
  hy_buffer whole =
      hy_reduction_scratch(schedule, reduction, hy_includes(root, team->rank) ? reduction->in.count : 0);
  hy_plan_reduce(schedule, team, &(hy_reduction){reduction->op, reduction->in, whole, NULL}, root);
  hy_schedule_fence(schedule);
  if (root == HY_ALL)
    hy_step_copy(schedule, reduction->out, result_of(reduction, &whole, team->rank));
  else
    hy_plan_scatter_result(schedule, team, reduction, whole);
}

/* The parts are runs of ranks, so each leader gets one stretch of the result. */
static void reduce_scatter_through_leaders(hy_schedule *schedule, const hy_team *team,
                                           const hy_reduction *reduction) {
  const hy_levels *levels = team->levels;
  const hy_team *part = &levels->part, *leaders = &levels->leaders;
  const int64_t *bounds = reduction->bounds + (team->rank - part->rank);
  int64_t *in_part = hy_schedule_allocate(schedule, (part->size + leaders->size + 2) * sizeof *in_part);
  int64_t *by_part = in_part + part->size + 1;
  for (int i = 0; i <= part->size; i++) in_part[i] = bounds[i] - bounds[0];
  bool leads = part->rank == 0;
  hy_buffer sum = hy_reduction_scratch(schedule, reduction, leads ? reduction->in.count : 0);
  hy_buffer stretch =
      hy_reduction_scratch(schedule, reduction, leads ? in_part[part->size] / reduction->in.type->size : 0);
  hy_plan_reduce(schedule, part, &(hy_reduction){reduction->op, reduction->in, sum, NULL}, 0);
  hy_schedule_fence(schedule);
  for (int i = 0; leads && i <= leaders->size; i++) by_part[i] = reduction->bounds[levels->starts[i]];
  if (leads) hy_plan_reduce_scatter(schedule, leaders, &(hy_reduction){reduction->op, sum, stretch, by_part});
  hy_plan_scatter_result(schedule, part,
                         &(hy_reduction){reduction->op, reduction->in, reduction->out, in_part}, stretch);
}

static void reduce_scatter_evenly(hy_schedule *schedule, const hy_team *team, const hy_op *op, hy_buffer in,
                                  hy_buffer out) {
  int64_t *bounds = hy_schedule_allocate(schedule, (team->size + 1) * sizeof *bounds);
  for (int i = 0; i <= team->size; i++) bounds[i] = i * out.bytes;
  hy_schedule_fence(schedule);
  hy_plan_reduce_scatter(schedule, team, &(hy_reduction){op, in, out, bounds});
}

/* For equal blocks and equal parts. The blocks are sorted by rail, so that each member reduces its own
 * rail's. */
static void reduce_scatter_on_rails(hy_schedule *schedule, const hy_team *team,
                                    const hy_reduction *reduction) {
  const hy_levels *levels = team->levels;
  const hy_buffer *in = &reduction->in;
  int64_t block = reduction->out.bytes, count = reduction->out.count, parts = levels->rail.size;
  hy_buffer sorted = hy_reduction_scratch(schedule, reduction, in->count);
  hy_buffer own_rail = hy_reduction_scratch(schedule, reduction, parts * count);
  bool in_runs =
      levels->in_order && hy_buffer_contiguous(in) && !hy_memory_on_device(hy_reduction_memory(reduction));
  for (int i = 0; i < levels->part.size; i++) {
    if (in_runs)
      hy_step_copy_runs(schedule, (hy_runs){hy_buffer_start(&sorted) + i * parts * block, block},
                        (hy_runs){hy_buffer_start(in) + i * block, levels->part.size * block}, parts, block);
    for (int part = 0; !in_runs && part < parts; part++)
      hy_step_copy(schedule, hy_buffer_slice(&sorted, (i * parts + part) * count, count),
                   result_of(reduction, in, levels->members[levels->starts[part] + i]));
  }
  reduce_scatter_evenly(schedule, &levels->part, reduction->op, sorted, own_rail);
  reduce_scatter_evenly(schedule, &levels->rail, reduction->op, own_rail, reduction->out);
}

/* Halving ignores the parts, so the kind of memory must not choose it: that would change the result. */
static hy_choice choose(const hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  const hy_levels *levels = team->levels;
  if (levels != NULL && team->by_domain) return (hy_choice){HY_TREE, 2, 0};
  unsigned allowed = HY_ANY_ALGORITHM;
  if (levels != NULL && !levels->in_order && !reduction->op->commutative)
    allowed &= ~(HY_ONLY(HY_LEADERS) | HY_ONLY(HY_RAILS));
  if (levels != NULL && !blocks_are_equal(reduction, team->size)) allowed &= ~HY_ONLY(HY_RAILS);
  return hy_algorithm_for(HY_COLL_REDUCE_SCATTER, team, schedule->on_gpus && levels == NULL,
                          reduction->in.bytes, allowed);
}

static void reduce_scatter_by_messages(hy_schedule *schedule, const hy_team *team,
                                       const hy_reduction *reduction) {
  hy_choice choice = choose(schedule, team, reduction);
  if (choice.algorithm == HY_TREE || choice.algorithm == HY_DOUBLING)
    reduce_whole(schedule, team, reduction, choice.algorithm == HY_TREE ? 0 : HY_ALL);
  else if (choice.algorithm == HY_DIRECT)
    hy_plan_reduce_scatter_directly(schedule, team, reduction, choice.parameter);
  else if (choice.algorithm == HY_LEADERS)
    reduce_scatter_through_leaders(schedule, team, reduction);
  else if (choice.algorithm == HY_RAILS)
    reduce_scatter_on_rails(schedule, team, reduction);
  else
    hy_plan_reduce_scatter_by_halving(schedule, team, reduction, choice.parameter);
}

void hy_plan_reduce_scatter(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  int64_t start = reduction->bounds[team->rank];
  if (team->size == 1) {
    hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (hy_reduces_on_board(schedule, team, reduction)) {
    /* In place, the result may overlap this rank's own part of the input. */
    hy_reduction apart = *reduction;
    if (hy_buffer_same(&reduction->in, &reduction->out) && start > 0 && start < reduction->out.bytes)
      apart.out = hy_scratch_like(schedule, &reduction->out);
    hy_node_reduce(schedule, team, &apart, HY_ALL);
    hy_reduction_unstage(schedule, reduction, &apart);
  } else {
    reduce_scatter_by_messages(schedule, team, reduction);
  }
}
