/* Reduce, allreduce and reduce-scatter, along the tree of algorithms.h. */
#include "coll/algorithms/levels.h"
#include "coll/node/node.h"
#include "runtime/base/error.h"

enum {
  /* From here on, each rank reduces a part of the data, and not all of it. */
  LONG_BYTES = 32 * 1024,
  LONG_FOR_TWO_BYTES = 128 * 1024, /* two ranks send as many bytes either way, and only save arithmetic */
  LEAST_PART_BYTES = 256,
};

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

static bool on_board(const hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  return hy_board_of(schedule, team) != NULL && reduction->op->code != HY_OP_USER;
}

static bool by_levels(const hy_team *team, const hy_reduction *reduction) {
  return team->levels != NULL && (team->levels->in_order || reduction->op->commutative);
}

static bool is_long(const hy_team *team, const hy_reduction *reduction) {
  return reduction->in.bytes >= hy_max(team->size == 2 ? LONG_FOR_TWO_BYTES : LONG_BYTES,
                                       (int64_t)team->size * LEAST_PART_BYTES) &&
         reduction->in.count >= team->size;
}

static hy_buffer scratch_for(hy_schedule *schedule, const hy_reduction *reduction, int64_t count) {
  return hy_scratch(schedule, hy_reduction_memory(reduction), count, reduction->in.type);
}

typedef struct range {
  int64_t first, end;
} range;

static hy_buffer cut(const hy_buffer *whole, range part) {
  return hy_buffer_slice(whole, part.first, part.end - part.first);
}

/* A rank's partial result as it climbs the tree. */
typedef struct climb {
  hy_schedule *schedule;
  const hy_team *team;
  const hy_reduction *reduction;
  hy_tree tree;
  int leaf;
  hy_buffer value; /* the input at first, then `sum` */
  hy_buffer sum;   /* these two are made on first need */
  hy_buffer incoming;
} climb;

/* The reduction's `out` holds the partial results too, if it is as long as the input. */
static climb climb_from(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  hy_tree tree = hy_tree_of(team->size);
  hy_buffer none = hy_buffer_slice(&reduction->in, 0, 0);
  bool whole = reduction->bounds == NULL && reduction->out.bytes > 0;
  return (climb){schedule,
                 team,
                 reduction,
                 tree,
                 hy_tree_leaf(tree, team->rank),
                 reduction->in,
                 whole ? reduction->out : none,
                 none};
}

/* Combines a part of the value with that of another rank. */
static void absorb(climb *self, int from, range part) {
  const hy_reduction *reduction = self->reduction;
  if (self->sum.bytes == 0) self->sum = scratch_for(self->schedule, reduction, reduction->in.count);
  hy_buffer own = cut(&self->value, part), sum = cut(&self->sum, part), theirs = sum;
  bool theirs_first = from < self->team->rank;
  /* A user's op works in place on its right operand only. */
  if (hy_buffer_same(&own, &sum) || (theirs_first && reduction->op->code == HY_OP_USER)) {
    if (self->incoming.count < own.count) self->incoming = scratch_for(self->schedule, reduction, own.count);
    theirs = hy_buffer_slice(&self->incoming, 0, own.count);
  }
  hy_step_receive(self->schedule, self->team, from, theirs);
  hy_step_combine(self->schedule, reduction->op, sum, theirs_first ? theirs : own,
                  theirs_first ? own : theirs);
  self->value = self->sum;
}

static range all_of(const hy_reduction *reduction) { return (range){0, reduction->in.count}; }

/* The root stands for each branch that holds it, and the first rank for any other. */
static int holder(int first, int end, int root) { return first <= root && root < end ? root : first; }

static void reduce_up_tree(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                           int root) {
  climb self = climb_from(schedule, team, reduction);
  for (int width = 1; width <= self.tree.leaves; width *= 2) {
    int base = self.leaf & -width;
    int first = hy_tree_rank(self.tree, base), end = hy_tree_rank(self.tree, base + width);
    int middle = width == 1 ? first + 1 : hy_tree_rank(self.tree, base + width / 2);
    if (middle == end) continue;
    if (holder(first, end, root) != team->rank) {
      hy_step_send(schedule, team, holder(first, end, root), self.value);
      return;
    }
    absorb(&self, team->rank < middle ? holder(middle, end, root) : holder(first, middle, root),
           all_of(reduction));
  }
}

/* The first rank of a pair takes over the second's data. Returns whether this rank climbs on. */
static bool join_pair(climb *self) {
  if (self->leaf >= self->tree.pairs) return true;
  int rank = self->team->rank;
  if (rank % 2 == 0) {
    absorb(self, rank + 1, all_of(self->reduction));
    return true;
  }
  hy_step_send(self->schedule, self->team, rank - 1, self->value);
  hy_schedule_fence(self->schedule);
  return false;
}

static int partner(const climb *self, int distance) {
  return hy_tree_rank(self->tree, self->leaf ^ distance);
}

/* The elements that a leaf holds once those less than `distance` apart have halved their data. */
static range part_of(const climb *self, int leaf, int distance) {
  range part = all_of(self->reduction);
  for (int bit = 1; bit < distance; bit *= 2)
    *((leaf & bit) != 0 ? &part.first : &part.end) = part.first + (part.end - part.first) / 2;
  return part;
}

static void halve(climb *self) {
  for (int distance = 1; distance < self->tree.leaves; distance *= 2) {
    range theirs = part_of(self, self->leaf ^ distance, 2 * distance);
    hy_step_send(self->schedule, self->team, partner(self, distance), cut(&self->value, theirs));
    absorb(self, partner(self, distance), part_of(self, self->leaf, 2 * distance));
  }
}

/* The elements of the result that a rank wants. */
static range wanted_by(const hy_reduction *reduction, int rank, int root) {
  if (reduction->bounds == NULL) return rank == root ? all_of(reduction) : (range){0, 0};
  int64_t size = reduction->in.type->size;
  return (range){reduction->bounds[rank] / size, reduction->bounds[rank + 1] / size};
}

static range overlap(range a, range b) { return (range){hy_max(a.first, b.first), hy_min(a.end, b.end)}; }

/* Each leaf reduces a part, and hands it to the root or, by the bounds, to the ranks that want it. */
static void reduce_in_pieces(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             int root) {
  climb self = climb_from(schedule, team, reduction);
  int leaves = self.tree.leaves;
  if (join_pair(&self)) {
    halve(&self);
    range held = part_of(&self, self.leaf, leaves);
    for (int to = 0; to < team->size; to++) {
      range part = overlap(held, wanted_by(reduction, to, root));
      if (part.first < part.end && to != team->rank) hy_step_send(schedule, team, to, cut(&self.value, part));
    }
  }
  range wanted = wanted_by(reduction, team->rank, root);
  for (int leaf = 0; wanted.first < wanted.end && leaf < leaves; leaf++) {
    range part = overlap(part_of(&self, leaf, leaves), wanted);
    if (part.first >= part.end) continue;
    hy_buffer out = cut(&reduction->out, (range){part.first - wanted.first, part.end - wanted.first});
    int from = hy_tree_rank(self.tree, leaf);
    if (from == team->rank) {
      hy_step_copy(schedule, out, cut(&self.value, part));
    } else {
      hy_step_receive(schedule, team, from, out);
    }
  }
}

/* Recursive doubling for short data. For long data, halving and then its reverse (Rabenseifner). */
static void allreduce_by_swaps(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  climb self = climb_from(schedule, team, reduction);
  if (!join_pair(&self)) {
    hy_step_receive(schedule, team, team->rank - 1, reduction->out);
    return;
  }
  if (is_long(team, reduction)) {
    halve(&self);
    for (int distance = self.tree.leaves / 2; distance > 0; distance /= 2) {
      int other = partner(&self, distance);
      hy_step_send(schedule, team, other, cut(&self.sum, part_of(&self, self.leaf, 2 * distance)));
      hy_step_receive(schedule, team, other,
                      cut(&self.sum, part_of(&self, self.leaf ^ distance, 2 * distance)));
      hy_schedule_fence(schedule);
    }
  } else {
    for (int distance = 1; distance < self.tree.leaves; distance *= 2) {
      hy_step_send(schedule, team, partner(&self, distance), self.value);
      absorb(&self, partner(&self, distance), all_of(reduction));
    }
  }
  if (self.leaf < self.tree.pairs) hy_step_send(schedule, team, team->rank + 1, reduction->out);
}

/* Reduces a part's data to its speaker, in `out` if that is not empty. Returns the speakers' reduction. */
static hy_reduction reduce_in_part(hy_schedule *schedule, const hy_team *part, const hy_reduction *reduction,
                                   int speaker) {
  if (part->size == 1) return *reduction;
  hy_buffer out = reduction->out, sum = hy_buffer_slice(&reduction->in, 0, 0);
  if (part->rank == speaker)
    sum = out.bytes > 0 ? out : scratch_for(schedule, reduction, reduction->in.count);
  hy_plan_reduce(schedule, part, &(hy_reduction){reduction->op, reduction->in, sum, NULL}, speaker);
  hy_schedule_fence(schedule);
  return (hy_reduction){reduction->op, sum, out, NULL};
}

static void reduce_by_levels(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                             int root) {
  hy_summit summit = hy_summit_of(schedule, team, root);
  hy_reduction upper = reduce_in_part(schedule, summit.part, reduction, summit.speaker);
  if (hy_summit_attends(&summit)) hy_plan_reduce(schedule, &summit.speakers, &upper, summit.root);
}

void hy_plan_reduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int root) {
  if (team->size == 1) {
    hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (on_board(schedule, team, reduction)) {
    hy_node_reduce(schedule, team, reduction, root);
  } else if (by_levels(team, reduction)) {
    reduce_by_levels(schedule, team, reduction, root);
  } else if (team->size > 2 && !team->oversubscribed && is_long(team, reduction)) {
    reduce_in_pieces(schedule, team, reduction, root);
  } else {
    reduce_up_tree(schedule, team, reduction, root);
  }
}

void hy_plan_allreduce(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  if (team->size == 1) {
    hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (on_board(schedule, team, reduction)) {
    hy_node_reduce(schedule, team, reduction, HY_ALL);
  } else if (by_levels(team, reduction)) {
    const hy_levels *levels = team->levels;
    hy_reduction upper = reduce_in_part(schedule, &levels->part, reduction, 0);
    if (levels->part.rank == 0) hy_plan_allreduce(schedule, &levels->leaders, &upper);
    hy_schedule_fence(schedule);
    hy_plan_bcast(schedule, &levels->part, reduction->out, 0);
  } else if (team->oversubscribed && team->size > 2 && !is_long(team, reduction)) {
    reduce_up_tree(schedule, team, reduction, 0);
    hy_schedule_fence(schedule);
    hy_plan_bcast(schedule, team, reduction->out, 0);
  } else {
    allreduce_by_swaps(schedule, team, reduction);
  }
}

void hy_plan_totals(hy_schedule *schedule, const hy_team *team, void *words, int64_t bytes) {
  const hy_op *sum = hy_op_of(MPI_SUM);
  hy_type *type = hy_type_of(MPI_UINT64_T);
  HY_ASSERT(sum != NULL && type != NULL);
  hy_buffer data = hy_buffer_in(HY_HOST, words, bytes / type->size, type);
  hy_schedule_fence(schedule);
  hy_plan_allreduce(schedule, team, &(hy_reduction){sum, data, data, NULL});
}

void hy_plan_deal(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                  hy_buffer whole) {
  hy_buffer *list = NULL;
  if (team->rank == 0) {
    list = hy_schedule_allocate(schedule, (size_t)team->size * sizeof *list);
    for (int i = 0; i < team->size; i++) list[i] = cut(&whole, wanted_by(reduction, i, 0));
  }
  hy_schedule_fence(schedule);
  hy_plan_scatter(schedule, team, &(hy_buffers){whole, list}, reduction->out, 0, false);
}

void hy_plan_reduce_scatter(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction) {
  int64_t start = reduction->bounds[team->rank];
  if (team->size == 1) {
    hy_step_copy(schedule, reduction->out, reduction->in);
  } else if (on_board(schedule, team, reduction)) {
    /* In place, the result may overlap this rank's own part of the input. */
    hy_reduction apart = *reduction;
    if (hy_buffer_same(&reduction->in, &reduction->out) && start > 0 && start < reduction->out.bytes)
      apart.out = hy_scratch_like(schedule, &reduction->out);
    hy_node_reduce(schedule, team, &apart, HY_ALL);
    hy_reduction_unstage(schedule, reduction, &apart);
  } else if (team->by_domain || (!is_long(team, reduction) && team->size > 2 &&
                                 (team->oversubscribed || by_levels(team, reduction)))) {
    hy_buffer whole = scratch_for(schedule, reduction, team->rank == 0 ? reduction->in.count : 0);
    hy_plan_reduce(schedule, team, &(hy_reduction){reduction->op, reduction->in, whole, NULL}, 0);
    hy_plan_deal(schedule, team, reduction, whole);
  } else {
    reduce_in_pieces(schedule, team, reduction, HY_ALL);
  }
}
