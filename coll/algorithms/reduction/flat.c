#include "coll/algorithms/reduction/flat.h"

#include "runtime/base/error.h"

typedef struct range {
  int64_t first, end;
} range;

static hy_buffer cut(const hy_buffer *whole, range part) {
  return hy_buffer_slice(whole, part.first, part.end - part.first);
}

/* A rank's partial result for a stretch of the data, on its way up the tree. Ranges count from its start. */
typedef struct partial {
  hy_schedule *schedule;
  const hy_team *team;
  const hy_reduction *reduction;
  hy_tree tree;
  int leaf;
  int side; /* 0 or 1: the rank of each pair that works on this stretch */
  int64_t start;
  hy_buffer value; /* the input at first, then `sum` */
  hy_buffer sum;   /* these two are made on first need */
  hy_buffer incoming;
  hy_buffer left, right, result; /* of the next call of combine */
} partial;

/* The reduction's `out` holds the partial results too, if it is as long as the input. */
static partial partial_of(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction, int side,
                          int sides) {
  hy_tree tree = hy_tree_of(team->size);
  range stretch = {reduction->in.count * side / sides, reduction->in.count * (side + 1) / sides};
  hy_buffer none = hy_buffer_slice(&reduction->in, 0, 0);
  bool whole = reduction->bounds == NULL && reduction->out.bytes > 0;
  return (partial){schedule,
                   team,
                   reduction,
                   tree,
                   hy_tree_leaf(tree, team->rank),
                   side,
                   stretch.first,
                   cut(&reduction->in, stretch),
                   whole ? cut(&reduction->out, stretch) : none,
                   none,
                   none,
                   none,
                   none};
}

static range all_of(const partial *self) { return (range){0, self->value.count}; }

/* Receives another rank's value for a part of the stretch. */
static void receive_operand(partial *self, int from, range part) {
  const hy_reduction *reduction = self->reduction;
  if (self->sum.bytes == 0) self->sum = hy_reduction_scratch(self->schedule, reduction, self->value.count);
  hy_buffer own = cut(&self->value, part), theirs = self->result = cut(&self->sum, part);
  bool theirs_first = from < self->team->rank;
  /* An op that does not commute is a user's, and works in place on its right operand only. */
  if (hy_buffer_same(&own, &self->result) || (theirs_first && !reduction->op->commutative)) {
    if (self->incoming.count < own.count)
      self->incoming = hy_reduction_scratch(self->schedule, reduction, own.count);
    theirs = hy_buffer_slice(&self->incoming, 0, own.count);
  }
  hy_step_receive(self->schedule, self->team, from, theirs);
  self->left = theirs_first ? theirs : own;
  self->right = theirs_first ? own : theirs;
}

/* Combines what was received last with this rank's value. */
static void combine(partial *self) {
  hy_step_combine(self->schedule, self->reduction->op, self->result, self->left, self->right);
  self->value = self->sum;
}

/* Combines the values of ranks that stand for adjacent branches, in the tree's order. This rank's is `in`, if
 * it is among them. */
static void combine_operands(hy_schedule *schedule, const hy_team *team, const hy_reduction *own,
                             const int *ranks, int count) {
  HY_ASSERT(count >= 2 && count <= HY_MOST_OPERANDS);
  hy_buffer values[HY_MOST_OPERANDS];
  for (int i = 0; i < count; i++) {
    values[i] = ranks[i] == team->rank ? own->in : hy_reduction_scratch(schedule, own, own->out.count);
    if (ranks[i] != team->rank) hy_step_receive(schedule, team, ranks[i], values[i]);
  }
  /* Each pass combines the first pairs, into the right operand unless that is the input or they are the last.
   */
  for (int pairs = 0; count > 1; count -= pairs) {
    pairs = hy_tree_of(count).pairs > 0 ? hy_tree_of(count).pairs : count / 2;
    for (int i = 0; i < pairs; i++) {
      hy_buffer right = values[2 * i + 1];
      hy_buffer result = count == 2 || hy_buffer_same(&right, &own->in) ? own->out : right;
      hy_step_combine(schedule, own->op, result, values[2 * i], right);
      values[i] = result;
    }
    for (int i = 2 * pairs; i < count; i++) values[i - pairs] = values[i];
  }
}

/* The same for a part of the stretch. This rank is among them, and two need less room. */
static void combine_group(partial *self, const int *ranks, int count, range part) {
  if (count == 2) {
    receive_operand(self, ranks[ranks[0] == self->team->rank], part);
    combine(self);
    return;
  }
  if (self->sum.bytes == 0)
    self->sum = hy_reduction_scratch(self->schedule, self->reduction, self->value.count);
  hy_reduction own = {self->reduction->op, cut(&self->value, part), cut(&self->sum, part), NULL};
  combine_operands(self->schedule, self->team, &own, ranks, count);
  self->value = self->sum;
}

/* The rank that works on this stretch for a leaf. */
static int rank_of(const partial *self, int leaf) {
  return hy_tree_rank(self->tree, leaf) + (leaf < self->tree.pairs ? self->side : 0);
}

/* The i-th leaf of this one's group, whose leaves are `width` apart; for 0, itself. Each leaf meets the
 * others in an order of its own, so that their messages do not all go to one at a time. */
static int group_leaf(const partial *self, int width, int i) { return self->leaf ^ i * width; }

/* The ranks whose values this one combines in a round. In the first, both ranks of a pair have one. */
static int list_operands(const partial *self, int width, int span, int *ranks) {
  int first = self->leaf & ~(span - width), count = 0;
  for (int leaf = first; leaf < first + span; leaf += width) {
    ranks[count++] = width == 1 ? hy_tree_rank(self->tree, leaf) : rank_of(self, leaf);
    if (width == 1 && leaf < self->tree.pairs) ranks[count++] = 2 * leaf + 1;
  }
  return count;
}

/* The root stands for each branch that holds it, and the first rank for any other. */
static int holder(hy_tree tree, int leaf, int width, int root) {
  int first = hy_tree_rank(tree, leaf);
  return first <= root && root < hy_tree_rank(tree, leaf + width) ? root : first;
}

/* Each round joins `radix` branches. In the first, both ranks of a pair take part. */
void hy_plan_reduce_up_tree(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                            int root, int radix) {
  partial self = partial_of(schedule, team, reduction, 0, 1);
  for (int width = 1, span = 0; width < self.tree.leaves; width = span) {
    span = (int)hy_min((int64_t)width * radix, self.tree.leaves);
    int base = self.leaf & -span, ranks[HY_MOST_OPERANDS], count = 0;
    if (holder(self.tree, base, span, root) != team->rank) {
      hy_step_send(schedule, team, holder(self.tree, base, span, root), self.value);
      return;
    }
    for (int leaf = base; leaf < base + span; leaf += width) {
      ranks[count++] = holder(self.tree, leaf, width, width == 1 ? HY_ALL : root);
      if (width == 1 && leaf < self.tree.pairs) ranks[count++] = 2 * leaf + 1;
    }
    combine_group(&self, ranks, count, all_of(&self));
  }
}

/* Where the tree has pairs, long data goes up in two stretches, so that both ranks of a pair have work. */
typedef struct stretches {
  partial all[2];
  partial *first, *end; /* those that this rank works on */
  int count;
} stretches;

/* Passes each finished stretch to the other rank of a pair, if that is the root or `root` is HY_ALL. */
static void finish_pair(const stretches *self, int root) {
  for (const partial *at = self->all; at < self->all + self->count && at->leaf < at->tree.pairs; at++) {
    int rank = at->team->rank;
    bool has_it = rank == rank_of(at, at->leaf);
    if (hy_includes(root, has_it ? rank ^ 1 : rank))
      (has_it ? hy_step_send : hy_step_receive)(at->schedule, at->team, rank ^ 1, at->sum);
  }
}

static range half_of(range whole, bool upper) {
  int64_t middle = whole.first + (whole.end - whole.first) / 2;
  return upper ? (range){middle, whole.end} : (range){whole.first, middle};
}

/* The elements that a leaf holds once those less than `distance` apart have halved their data. */
static range part_of(const partial *self, int leaf, int distance) {
  range part = all_of(self);
  for (int bit = 1; bit < distance; bit *= 2) part = half_of(part, (leaf & bit) != 0);
  return part;
}

/* The ranks of a pair first swap their stretches. */
static void halve_in_twos(stretches *self) {
  const partial *any = self->all;
  if (any->leaf < any->tree.pairs) {
    int side = any->team->rank % 2, other = any->team->rank ^ 1;
    self->first += side;
    self->end = self->first + 1;
    hy_step_send(any->schedule, any->team, other, self->all[1 - side].value);
    receive_operand(self->first, other, all_of(self->first));
    combine(self->first);
  }
  for (int distance = 1; distance < any->tree.leaves; distance *= 2) {
    for (partial *at = self->first; at < self->end; at++) {
      int other = at->leaf ^ distance;
      hy_step_send(at->schedule, at->team, rank_of(at, other),
                   cut(&at->value, part_of(at, other, 2 * distance)));
      receive_operand(at, rank_of(at, other), part_of(at, at->leaf, 2 * distance));
    }
    for (partial *at = self->first; at < self->end; at++) combine(at);
  }
}

/* Fewer rounds, for shorter data. The second rank of a pair takes part only in the first, as a sender. */
static void halve_in_groups(stretches *self, int radix) {
  partial *at = self->all;
  for (int width = 1, span = 0; width < at->tree.leaves; width = span) {
    span = (int)hy_min((int64_t)width * radix, at->tree.leaves);
    for (int i = 0; i * width < span; i++) {
      int leaf = group_leaf(at, width, i);
      if (rank_of(at, leaf) != at->team->rank)
        hy_step_send(at->schedule, at->team, rank_of(at, leaf), cut(&at->value, part_of(at, leaf, span)));
    }
    if (rank_of(at, at->leaf) != at->team->rank) {
      self->end = self->first;
      hy_schedule_fence(at->schedule);
      return;
    }
    int ranks[HY_MOST_OPERANDS];
    combine_group(at, ranks, list_operands(at, width, span, ranks), part_of(at, at->leaf, span));
  }
}

/* Recursive halving, which leaves each leaf with the result for a part of the data. */
static void halve(stretches *self, hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                  int radix) {
  self->count = radix == HY_IN_STRETCHES && hy_tree_of(team->size).pairs > 0 ? 2 : 1;
  for (int side = 0; side < self->count; side++)
    self->all[side] = partial_of(schedule, team, reduction, side, self->count);
  self->first = self->all;
  self->end = self->all + self->count;
  if (radix == HY_IN_STRETCHES)
    halve_in_twos(self);
  else
    halve_in_groups(self, radix);
}

/* Rabenseifner's algorithm: halving, and then its reverse towards the root, or towards HY_ALL. */
void hy_plan_reduce_by_halving(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                               int root, int radix) {
  stretches self;
  halve(&self, schedule, team, reduction, radix);
  int own = self.all->leaf, target = root == HY_ALL ? own : hy_tree_leaf(self.all->tree, root);
  for (int span = self.all->tree.leaves, width = 0; span > 1; span = width) {
    width = (int)hy_max(span / hy_max(radix, 2), 1);
    int collector = (own & ~(span - width)) | (target & (span - width));
    for (const partial *at = self.first; at < self.end; at++) {
      for (int i = 1; i * width < span; i++) {
        int leaf = group_leaf(at, width, i);
        if (root == HY_ALL || leaf == collector)
          hy_step_send(schedule, team, rank_of(at, leaf), cut(&at->sum, part_of(at, own, span)));
        if (own == collector)
          hy_step_receive(schedule, team, rank_of(at, leaf), cut(&at->sum, part_of(at, leaf, span)));
      }
    }
    if (own != collector) return;
    hy_schedule_fence(schedule);
  }
  finish_pair(&self, root);
}

/* Recursive doubling, with any power of two for a radix. Both ranks of a pair hold their leaf's value. After
 * the first round, each gets its operands from the same side of other pairs. */
void hy_plan_allreduce_by_doubling(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                   int radix) {
  partial self = partial_of(schedule, team, reduction, 0, 1);
  bool paired = self.leaf < self.tree.pairs;
  self.side = paired ? team->rank % 2 : 0;
  for (int width = 1, span = 0; width < self.tree.leaves; width = span) {
    span = (int)hy_min((int64_t)width * radix, self.tree.leaves);
    for (int i = 0; i * width < span; i++) {
      int leaf = group_leaf(&self, width, i);
      for (int side = 0; side <= (leaf < self.tree.pairs); side++) {
        int other = hy_tree_rank(self.tree, leaf) + side;
        if (other != team->rank && (width == 1 || !paired || side == self.side))
          hy_step_send(schedule, team, other, self.value);
      }
    }
    int ranks[HY_MOST_OPERANDS];
    combine_group(&self, ranks, list_operands(&self, width, span, ranks), all_of(&self));
  }
}

/* The elements of a reduce-scatter's result that a rank gets, counted from `start`. */
static range wanted_by(const hy_reduction *reduction, int rank, int64_t start) {
  int64_t size = reduction->in.type->size;
  return (range){reduction->bounds[rank] / size - start, reduction->bounds[rank + 1] / size - start};
}

static range overlap(range a, range b) { return (range){hy_max(a.first, b.first), hy_min(a.end, b.end)}; }

static void send_results(const partial *self) {
  range held = part_of(self, self->leaf, self->tree.leaves);
  int to = 0;
  for (int step = self->tree.leaves; step > 0; step /= 2)
    if (to + step < self->team->size &&
        wanted_by(self->reduction, to + step, self->start).first <= held.first)
      to += step;
  for (; to < self->team->size && wanted_by(self->reduction, to, self->start).first < held.end; to++) {
    range part = overlap(held, wanted_by(self->reduction, to, self->start));
    if (part.first < part.end && to != self->team->rank)
      hy_step_send(self->schedule, self->team, to, cut(&self->value, part));
  }
}

/* Fetches this rank's results within `held`, which lies with the leaves that match `leaf` below `distance`.
 */
static void receive_results(const partial *self, range held, int leaf, int distance) {
  range wanted = wanted_by(self->reduction, self->team->rank, self->start), part = overlap(held, wanted);
  if (part.first >= part.end) return;
  if (distance < self->tree.leaves) {
    receive_results(self, half_of(held, false), leaf, 2 * distance);
    receive_results(self, half_of(held, true), leaf + distance, 2 * distance);
    return;
  }
  hy_buffer out = cut(&self->reduction->out, (range){part.first - wanted.first, part.end - wanted.first});
  if (rank_of(self, leaf) == self->team->rank)
    hy_step_copy(self->schedule, out, cut(&self->value, part));
  else
    hy_step_receive(self->schedule, self->team, rank_of(self, leaf), out);
}

void hy_plan_reduce_scatter_by_halving(hy_schedule *schedule, const hy_team *team,
                                       const hy_reduction *reduction, int radix) {
  stretches self;
  halve(&self, schedule, team, reduction, radix);
  for (const partial *at = self.first; at < self.end; at++) send_results(at);
  for (const partial *at = self.all; at < self.all + self.count; at++) receive_results(at, all_of(at), 0, 1);
}

/* The ranks below a branch of the tree. Their own tree has the branch's shape. */
typedef struct branch {
  int first, size;
} branch;

static branch branch_at(hy_tree tree, int leaf, int width) {
  int first = hy_tree_rank(tree, leaf);
  return (branch){first, hy_tree_rank(tree, leaf + width) - first};
}

/* The members of a branch share the team's blocks evenly. This is the first of a member's. */
static int first_block(const hy_team *team, branch own, int member) {
  return (int)((int64_t)member * team->size / own.size);
}

static int holder_of_block(const hy_team *team, branch any, int block) {
  return any.first + (int)((((int64_t)block + 1) * any.size - 1) / team->size);
}

/* Returns the branch's result for this member's blocks. */
static hy_buffer reduce_in_branch(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                  branch own, int rounds) {
  if (own.size <= 1) return reduction->in;
  int *ranks = hy_schedule_allocate(schedule, own.size * sizeof *ranks);
  int64_t *bounds = hy_schedule_allocate(schedule, (own.size + 1) * sizeof *bounds);
  for (int i = 0; i < own.size; i++) ranks[i] = hy_team_comm_rank(team, own.first + i);
  for (int i = 0; i <= own.size; i++) bounds[i] = reduction->bounds[first_block(team, own, i)];
  hy_team members = {team->rank - own.first, own.size, team->peers, ranks,
                     .card_sharers = team->card_sharers};
  int64_t bytes = bounds[members.rank + 1] - bounds[members.rank];
  hy_buffer held = hy_reduction_scratch(schedule, reduction, bytes / reduction->in.type->size);
  hy_plan_reduce_scatter_directly(schedule, &members,
                                  &(hy_reduction){reduction->op, reduction->in, held, bounds}, rounds);
  hy_schedule_fence(schedule);
  return held;
}

/* In the last round, each rank gets an operand for its block from each of the tree's top branches. The rounds
 * before it are the same algorithm inside those. With only one round, each rank is a branch. */
void hy_plan_reduce_scatter_directly(hy_schedule *schedule, const hy_team *team,
                                     const hy_reduction *reduction, int rounds) {
  hy_tree tree = hy_tree_of(team->size);
  int count = rounds > 1 ? hy_top_branches(team->size, rounds) : team->size, width = tree.leaves / count;
  int ranks[HY_MOST_OPERANDS], rank = team->rank;
  branch own = rounds > 1 ? branch_at(tree, hy_tree_leaf(tree, rank) & -width, width) : (branch){rank, 1};
  for (int i = 0; i < count; i++)
    ranks[i] = rounds > 1 ? holder_of_block(team, branch_at(tree, i * width, width), rank) : i;
  hy_buffer held = reduce_in_branch(schedule, team, reduction, own, rounds - 1);
  int first = first_block(team, own, rank - own.first),
      blocks = first_block(team, own, rank - own.first + 1) - first;
  int64_t start = wanted_by(reduction, first, 0).first;
  /* The holders of a block in different branches begin with different ranks. */
  for (int i = 0; i < blocks; i++) {
    int to = first + (int)(((int64_t)own.first * blocks / team->size + i) % blocks);
    hy_buffer block = cut(&held, wanted_by(reduction, to, start));
    if (to != rank && block.bytes > 0) hy_step_send(schedule, team, to, block);
  }
  if (reduction->out.bytes == 0) return;
  /* In place, the result would land on blocks that are still needed. */
  bool in_place = own.size == 1 && hy_buffer_same(&reduction->in, &reduction->out);
  hy_buffer sum = in_place ? hy_scratch_like(schedule, &reduction->out) : reduction->out;
  bool holds_own = first <= rank && rank < first + blocks;
  hy_buffer operand = holds_own ? cut(&held, wanted_by(reduction, rank, start)) : hy_buffer_slice(&sum, 0, 0);
  hy_reduction last = {reduction->op, operand, sum, NULL};
  if (count == 2 && holds_own) {
    partial self = partial_of(schedule, team, &last, 0, 1);
    combine_group(&self, ranks, count, all_of(&self));
  } else {
    combine_operands(schedule, team, &last, ranks, count);
  }
  hy_step_copy(schedule, reduction->out, sum);
}
