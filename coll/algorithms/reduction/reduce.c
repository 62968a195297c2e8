/* Leads reduce and allreduce to their algorithms. */
#include "coll/algorithms/levels.h"
#include "coll/algorithms/rails.h"
#include "coll/algorithms/reduction/flat.h"
#include "coll/node/node.h"
#include "runtime/base/error.h"

/* Halving leaves some ranks without an element where there are more ranks, but it must shorten the data. */
enum { FEWEST_HALVED_ELEMENTS = 4 };

static bool fits(const hy_buffer *data, const hy_type *type, bool on_host) {
  if (data->bytes == 0) return true;
  if (on_host && hy_memory_on_device(data->memory)) return false;
  return type == hy_type_byte ? hy_buffer_contiguous(data) : data->type == type;
}

const hy_reduction *hy_reduction_stage(hy_schedule *schedule, const hy_reduction *reduction, hy_type *type,
                                       bool on_host, hy_reduction *staged) {
  const hy_buffer *in = &reduction->in, *out = &reduction->out;
  bool in_fits = fits(in, type, on_host), out_fits = fits(out, type, on_host);
  if (HY_LIKELY(in_fits && out_fits)) return reduction;
  *staged = *reduction;
  if (!in_fits) {
    staged->in = hy_scratch(schedule, on_host ? HY_HOST : in->memory, in->bytes / type->size, type);
    hy_step_copy(schedule, staged->in, *in);
    hy_schedule_fence(schedule);
  }
  if (!out_fits)
    staged->out = hy_scratch(schedule, on_host ? HY_HOST : out->memory, out->bytes / type->size, type);
  return staged;
}

/* Parts that are no runs of ranks change the order of the operands. Data is cut between elements only. */
static hy_choice choose(const hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                        hy_coll_kind kind) {
  unsigned allowed = HY_ANY_ALGORITHM;
  if (team->levels != NULL && !team->levels->in_order && !reduction->op->commutative)
    allowed &= ~(HY_ONLY(HY_LEADERS) | HY_ONLY(HY_RAILS));
  if (schedule->in_stream) allowed &= ~HY_ONLY(HY_RAILS); /* a stream has no branches */
  if (reduction->in.count < hy_min(team->size, FEWEST_HALVED_ELEMENTS)) allowed &= ~HY_ONLY(HY_HALVING);
  if (team->levels != NULL &&
      reduction->in.count < team->levels->narrowest * hy_slice_unit(reduction->in.type))
    allowed &= ~HY_ONLY(HY_RAILS);
  return hy_algorithm_for(kind, team, schedule->on_gpus, reduction->in.bytes, allowed);
}

/* Reduces a part's data to its leader, in `out` if that is not empty. Returns the leaders' reduction. */
static hy_reduction reduce_in_part(hy_schedule *schedule, const hy_team *part, const hy_reduction *reduction,
                                   int leader) {
  if (part->size == 1) return *reduction;
  hy_buffer out = reduction->out, sum = hy_buffer_slice(&reduction->in, 0, 0);
  if (part->rank == leader)
    sum = out.bytes > 0 ? out : hy_reduction_scratch(schedule, reduction, reduction->in.count);
  hy_plan_reduce(schedule, part, &(hy_reduction){reduction->op, reduction->in, sum, NULL}, leader);
  hy_schedule_fence(schedule);
  return (hy_reduction){reduction->op, sum, out, NULL};
}

static void reduce_through_leaders(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                   int root) {
  hy_rooted_levels levels = hy_rooted_levels_of(schedule, team, root == HY_ALL ? 0 : root);
  hy_reduction upper = reduce_in_part(schedule, levels.part, reduction, levels.leader);
  if (hy_is_leader(&levels))
    hy_plan_reduce(schedule, &levels.leaders, &upper, root == HY_ALL ? HY_ALL : levels.root);
  if (root != HY_ALL) return;
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, levels.part, reduction->out, 0);
}

static void reduce_by_messages(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                               int root) {
  hy_choice choice = choose(schedule, team, reduction, root == HY_ALL ? HY_COLL_ALLREDUCE : HY_COLL_REDUCE);
  if (choice.algorithm == HY_RAILS) {
    hy_plan_reduction_on_rails(schedule, team, reduction, root, choice.parameter, NULL);
  } else if (choice.algorithm == HY_LEADERS) {
    reduce_through_leaders(schedule, team, reduction, root);
  } else if (choice.algorithm == HY_HALVING) {
    hy_plan_reduce_by_halving(schedule, team, reduction, root, choice.parameter);
  } else if (choice.algorithm == HY_DOUBLING) {
    hy_plan_allreduce_by_doubling(schedule, team, reduction, choice.parameter);
  } else {
    hy_plan_reduce_up_tree(schedule, team, reduction, root == HY_ALL ? 0 : root, choice.parameter);
    if (root != HY_ALL) return;
    hy_schedule_fence(schedule);
    hy_plan_bcast(schedule, team, reduction->out, 0);
  }
}

void hy_plan_reduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root) {
  if (team->size == 1)
    hy_step_copy(schedule, reduction->out, reduction->in);
  else
    (hy_reduces_on_board(schedule, team, reduction) ? hy_node_reduce : reduce_by_messages)(schedule, team,
                                                                                           reduction, root);
}

void hy_plan_totals(hy_schedule *schedule, const hy_team *team, void *words, int64_t bytes) {
  const hy_op *sum = hy_op_of(MPI_SUM);
  hy_type *type = hy_type_of(MPI_UINT64_T);
  HY_ASSERT(sum != NULL && type != NULL);
  hy_buffer data = hy_buffer_in(HY_HOST, words, bytes / type->size, type);
  hy_schedule_fence(schedule);
  hy_plan_reduce(schedule, team, &(hy_reduction){sum, data, data, NULL}, HY_ALL);
}
