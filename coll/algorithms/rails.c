#include "coll/algorithms/rails.h"

typedef struct pipeline {
  hy_schedule *schedule;
  const hy_team *part, *rail;
  hy_reduction data; /* a broadcast's is both `in` and `out` */
  bool to_all;
  hy_place root;
  bool with_root; /* this part holds it */
  hy_slice_steps *slices;
  int rails;
  int64_t slice_count; /* the elements of a full slice */
} pipeline;

/* One chunk as this member sees it. Its own slice is empty if it is on no rail. */
typedef struct chunk {
  int64_t first, count;         /* elements of the data */
  int64_t own_first, own_count; /* the same */
  hy_buffer own;                /* where that slice's result goes */
} chunk;

typedef void stage(const pipeline *self, hy_schedule *schedule, const chunk *at);

/* Where a member's slice starts in the chunk. */
static int64_t slice_start(const pipeline *self, const chunk *at, int member) {
  return hy_min(member * self->slice_count, at->count);
}

static chunk chunk_at(const pipeline *self, int64_t first) {
  const hy_reduction *data = &self->data;
  chunk at = {.first = first, .count = hy_min(self->rails * self->slice_count, data->in.count - first)};
  at.own_first = first + slice_start(self, &at, self->part->rank);
  at.own_count = first + slice_start(self, &at, self->part->rank + 1) - at.own_first;
  at.own = data->out.bytes > 0 ? hy_buffer_slice(&data->out, at.own_first, at.own_count)
                               : hy_scratch(self->schedule, data->in.memory, at.own_count, data->in.type);
  return at;
}

/* The members' slices of the result. */
static hy_buffers slices_of(const pipeline *self, const chunk *at) {
  hy_buffer *list = hy_schedule_allocate(self->schedule, self->part->size * sizeof *list);
  for (int i = 0; i < self->part->size; i++)
    list[i] = hy_buffer_slice(&self->data.out, at->first + slice_start(self, at, i),
                              slice_start(self, at, i + 1) - slice_start(self, at, i));
  return (hy_buffers){list[0], list};
}

/* Only one branch runs at a time, so the messages on a rail keep their order. */
static void run(const pipeline *self, stage *before, stage *across, stage *after) {
  hy_schedule *schedule = self->schedule, *crossing = NULL;
  chunk previous = {0};
  for (int64_t first = 0; first < self->data.in.count || previous.count > 0;) {
    chunk next = first < self->data.in.count ? chunk_at(self, first) : (chunk){0};
    if (next.count > 0) before(self, schedule, &next);
    if (crossing != NULL) hy_step_await_branch(schedule, crossing);
    hy_schedule_fence(schedule);
    crossing = next.own_count > 0 ? hy_step_start_branch(schedule) : NULL;
    if (crossing != NULL) across(self, crossing, &next);
    if (previous.count > 0) after(self, schedule, &previous);
    if (self->slices == NULL) hy_schedule_fence(schedule);
    previous = next;
    first += next.count;
  }
}

static pipeline describe(hy_schedule *schedule, const hy_team *team, hy_reduction data, int root,
                         int chunks) {
  const hy_levels *levels = team->levels;
  hy_place place = levels->places[root == HY_ALL ? 0 : root];
  int64_t slices = (int64_t)chunks * levels->narrowest;
  return (pipeline){
      .schedule = schedule,
      .part = &levels->part,
      .rail = &levels->rail,
      .data = data,
      .to_all = root == HY_ALL,
      .root = place,
      .with_root = place.part == levels->places[team->rank].part,
      .rails = levels->narrowest,
      .slice_count = hy_round_up((data.in.count + slices - 1) / slices, hy_slice_unit(data.in.type))};
}

static void reduce_in_part(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  int64_t size = self->data.in.type->size;
  if (self->slices != NULL) {
    if (at->own_count > 0) self->slices->reduce(self->slices, at->own_first * size, at->own.bytes);
    return;
  }
  int64_t *bounds = hy_schedule_allocate(schedule, (self->part->size + 1) * sizeof *bounds);
  for (int i = 0; i <= self->part->size; i++) bounds[i] = slice_start(self, at, i) * size;
  hy_buffer in = hy_buffer_slice(&self->data.in, at->first, at->count);
  hy_plan_reduce_scatter(schedule, self->part, &(hy_reduction){self->data.op, in, at->own, bounds});
}

static void reduce_on_rail(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  hy_reduction slice = {self->data.op, at->own, at->own, NULL};
  hy_plan_reduce(schedule, self->rail, &slice, self->to_all ? HY_ALL : self->root.part);
}

static void share_in_part(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  if (self->slices != NULL) {
    if (at->own_count > 0)
      self->slices->share(self->slices, at->own_first * self->data.in.type->size, at->own.bytes);
    return;
  }
  hy_buffers all = slices_of(self, at);
  hy_plan_allgather_adjacent(schedule, self->part, at->own, &all);
}

static void gather_at_root(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  if (!self->with_root) return;
  hy_buffers all = self->part->rank == self->root.rank ? slices_of(self, at) : (hy_buffers){at->own, NULL};
  hy_plan_gather(schedule, self->part, at->own, &all, self->root.rank, false);
}

void hy_plan_reduction_on_rails(hy_schedule *schedule, const hy_team *team, const hy_reduction *reduction,
                                int root, int chunks, hy_slice_steps *slices) {
  pipeline self = describe(schedule, team, *reduction, root, chunks);
  self.slices = slices;
  run(&self, reduce_in_part, reduce_on_rail, self.to_all ? share_in_part : gather_at_root);
}

static void bcast_from_root(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  if (self->with_root)
    hy_plan_bcast(schedule, self->part, hy_buffer_slice(&self->data.out, at->first, at->count),
                  self->root.rank);
}

static void bcast_on_rail(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  hy_plan_bcast(schedule, self->rail, at->own, self->root.part);
}

static void share_in_other_parts(const pipeline *self, hy_schedule *schedule, const chunk *at) {
  if (!self->with_root) share_in_part(self, schedule, at);
}

void hy_plan_bcast_on_rails(hy_schedule *schedule, const hy_team *team, hy_buffer data, int root,
                            int chunks) {
  pipeline self = describe(schedule, team, (hy_reduction){NULL, data, data, NULL}, root, chunks);
  run(&self, bcast_from_root, bcast_on_rail, share_in_other_parts);
}
