/* Reductions by a fused kernel. Inside a node, one rank of each GPU maps all ranks' buffers, and its kernel
 * reads a share of every input where it lies and writes that share of every result. In an allreduce between
 * nodes, each rank's kernel reduces its slices of the node's inputs, and the rank copies them to the others
 * once they have crossed its rail. Only that rank touches those slices, so none waits for another. */
#include "coll/algorithms/rails.h"
#include "coll/device/provider.h"
#include "gpu/ipc/place.h"
#include "runtime/base/error.h"
#include "runtime/base/trace.h"
#include "runtime/datatype/arithmetic.h"
#include "runtime/memory/device.h"

/* A share keeps whole numbers and the widest alignment. */
enum { SHARE_ELEMENTS = 64 };
enum { IN, OUT, SIDES };

/* What each rank tells the others. */
typedef struct rank_buffers {
  hy_gpu_exported_buffer sides[SIDES];
} rank_buffers;

typedef struct fusion {
  hy_collective *collective;
  hy_vote *vote;
  const hy_team *node;
  hy_slice_steps slices;
  hy_buffer out; /* the result, or scratch memory for it */
  hy_span scratch;
  rank_buffers *buffers;
  int launchers, launcher; /* how many ranks launch, and this one's position among them, or -1 */
  uint64_t failed;         /* on this rank, and then on how many */
  int map_count;
  hy_ipc_map *maps[SIDES * HY_GPU_REDUCE_WAYS];
  hy_span spans[SIDES][HY_GPU_REDUCE_WAYS];
} fusion;

static int arithmetic_of(const hy_reduction *reduction) {
  return hy_op_arithmetic(reduction->op, reduction->in.type);
}

static bool kernel_suits(const hy_collective *call) {
  if (!hy_coll_reduces(call->kind) || call->kind >= HY_COLL_SCAN || call->reduction.op->code == HY_OP_USER)
    return false;
  int arithmetic = arithmetic_of(&call->reduction);
  const hy_levels *levels = call->team->levels;
  bool fits = levels != NULL ? call->kind == HY_COLL_ALLREDUCE && levels->narrowest > 1 &&
                                   levels->widest <= HY_GPU_REDUCE_WAYS
                             : call->team->on_node && call->team->size <= HY_GPU_REDUCE_WAYS;
  return fits && arithmetic != HY_ARITHMETIC_NONE && arithmetic < HY_ARITHMETIC_DEVICE_END;
}

static hy_suitability suits_long(const hy_collective *call) {
  return hy_collective_reduces_on_gpus(call) && kernel_suits(call) ? HY_SUITED : HY_UNSUITED;
}

/* Short data gains only where ranks share a GPU, which would otherwise switch processes for each rank's copy.
 */
static hy_suitability suits_short(const hy_collective *call) {
  return hy_collective_on_board(call) && !hy_collective_reduces_on_gpus(call) && kernel_suits(call)
             ? HY_SUITED
             : HY_UNSUITED;
}

static void describe_own_buffers(fusion *self, rank_buffers *own) {
  const hy_reduction *reduction = &self->collective->reduction;
  self->out = reduction->out;
  hy_gpu_buffer_export(&reduction->in, &own->sides[IN]);
  hy_gpu_buffer_export(&reduction->out, &own->sides[OUT]);

  /* In place, a reduce-scatter's result lies on input that is being read for other ranks. */
  bool overlaps = reduction->bounds != NULL && hy_buffer_same(&reduction->in, &reduction->out);
  if (!overlaps || !own->sides[IN].shared || self->out.bytes == 0) return;
  own->sides[OUT].shared = false;
  if (hy_device->scratch_acquire(reduction->in.memory.device, self->out.bytes, &self->scratch) != MPI_SUCCESS)
    return;
  self->out = hy_buffer_in(self->scratch.memory, self->scratch.base, self->out.bytes, hy_type_byte);
  hy_gpu_buffer_export(&self->out, &own->sides[OUT]);
}

static bool same_gpu(const fusion *self, int a, int b) {
  return hy_gpu_same(&self->buffers[a].sides[IN].place.key.gpu, &self->buffers[b].sides[IN].place.key.gpu);
}

static void choose_launchers(fusion *self, const hy_team *team) {
  self->launchers = 0;
  self->launcher = -1;
  for (int rank = 0; rank < team->size; rank++) {
    int first = 0;
    while (!same_gpu(self, first, rank)) first++;
    if (first != rank) continue;
    if (rank == team->rank) self->launcher = self->launchers;
    self->launchers++;
  }
}

static void release_maps(fusion *self) {
  while (self->map_count > 0) hy_device->ipc_release(self->maps[--self->map_count]);
}

static void release_all(void *argument) {
  fusion *self = argument;
  release_maps(self);
  if (self->scratch.base != NULL) hy_device->scratch_release(&self->scratch);
}

static int load_kernels(hy_schedule *schedule, void *argument) {
  const fusion *self = argument;
  return hy_device->load_kernels(self->collective->reduction.in.memory.device, &schedule->step_done);
}

static int map_all(hy_schedule *schedule, void *argument) {
  (void)schedule;
  fusion *self = argument;
  int device = self->collective->reduction.in.memory.device;
  const char *refusal = NULL;
  release_maps(self);
  for (int rank = 0; rank < self->node->size; rank++) {
    for (int side = IN; side < SIDES && refusal == NULL; side++) {
      const hy_gpu_exported_buffer *theirs = &self->buffers[rank].sides[side];
      if (theirs->bytes == 0) continue;
      refusal = hy_gpu_place_acquire(&theirs->place, device, &self->maps[self->map_count],
                                     &self->spans[side][rank]);
      self->map_count += refusal == NULL;
    }
  }
  self->failed = refusal != NULL || hy_device->lacks_kernels(device);
  return refusal == hy_ipc_closing ? HY_AGAIN : MPI_SUCCESS;
}

/* Reduces a range of the input into the targets. */
static void launch(fusion *self, int64_t start, int64_t end, const hy_span *targets, int target_count) {
  hy_collective *collective = self->collective;
  hy_span sources[HY_GPU_REDUCE_WAYS];
  for (int rank = 0; rank < self->node->size; rank++) {
    sources[rank] = self->spans[IN][rank];
    sources[rank].offset += start;
  }
  hy_schedule_note(&collective->schedule,
                   hy_device->reduce(arithmetic_of(&collective->reduction), sources, self->node->size,
                                     targets, target_count, end - start, &collective->schedule.step_done));
}

static void launch_share(fusion *self) {
  const hy_buffer *in = &self->collective->reduction.in;
  int64_t share = hy_round_up((in->bytes + self->launchers - 1) / self->launchers,
                              SHARE_ELEMENTS * in->type->basic->size);
  int64_t start = hy_min(share * self->launcher, in->bytes);
  hy_span targets[HY_GPU_REDUCE_WAYS];
  int count = 0;
  for (int rank = 0; rank < self->collective->team->size; rank++) {
    if (self->buffers[rank].sides[OUT].bytes == 0) continue;
    targets[count] = self->spans[OUT][rank];
    targets[count++].offset += start;
  }
  if (count > 0) launch(self, start, hy_min(start + share, in->bytes), targets, count);
}

static void launch_pieces(fusion *self, const int64_t *bounds) {
  const hy_team *team = self->collective->team;
  for (int rank = 0; rank < team->size; rank++)
    if (same_gpu(self, rank, team->rank))
      launch(self, bounds[rank], bounds[rank + 1], &self->spans[OUT][rank], 1);
}

typedef struct slice_step {
  hy_step step;
  fusion *fusion;
  int64_t start, bytes;
} slice_step;

static hy_span result_at(const fusion *self, int rank, int64_t start) {
  hy_span span = self->spans[OUT][rank];
  span.offset += start;
  return span;
}

static int reduce_slice(hy_schedule *schedule, hy_step *step) {
  (void)schedule;
  const slice_step *slice = (slice_step *)step;
  hy_span own = result_at(slice->fusion, slice->fusion->node->rank, slice->start);
  launch(slice->fusion, slice->start, slice->start + slice->bytes, &own, 1);
  return MPI_SUCCESS;
}

static int share_slice(hy_schedule *schedule, hy_step *step) {
  const slice_step *slice = (slice_step *)step;
  const hy_team *node = slice->fusion->node;
  hy_span own = result_at(slice->fusion, node->rank, slice->start);
  for (int i = 1; i < node->size; i++) {
    hy_span theirs = result_at(slice->fusion, (node->rank + i) % node->size, slice->start);
    hy_schedule_note(schedule, hy_copy(&theirs, &own, slice->bytes, &schedule->step_done));
  }
  return MPI_SUCCESS;
}

static void add_slice_step(hy_slice_steps *slices, hy_step_function *run, int64_t start, int64_t bytes) {
  fusion *self = HY_CONTAINER(slices, fusion, slices);
  slice_step *step = hy_schedule_add(&self->collective->schedule, run, sizeof *step);
  *step = (slice_step){step->step, self, start, bytes};
}

static void add_reduce(hy_slice_steps *slices, int64_t start, int64_t bytes) {
  add_slice_step(slices, reduce_slice, start, bytes);
}
static void add_share(hy_slice_steps *slices, int64_t start, int64_t bytes) {
  add_slice_step(slices, share_slice, start, bytes);
}

/* The rails carry the result's basic elements, which must be contiguous. */
static void plan_between_nodes(fusion *self) {
  hy_collective *call = self->collective;
  hy_type *basic = self->out.type->basic;
  hy_buffer out =
      hy_buffer_in(self->out.memory, hy_buffer_start(&self->out), self->out.bytes / basic->size, basic);
  out.ordered = true;
  int chunks = hy_algorithm_for(HY_COLL_ALLREDUCE, call->team, true, out.bytes, HY_ONLY(HY_RAILS)).parameter;
  self->slices = (hy_slice_steps){add_reduce, add_share};
  hy_plan_reduction_on_rails(&call->schedule, call->team, &(hy_reduction){call->reduction.op, out, out, NULL},
                             HY_ALL, chunks, &self->slices);
}

static int note_outcome(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  release_maps(self);
  self->failed = schedule->err != MPI_SUCCESS;
  return MPI_SUCCESS;
}

static int conclude(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const hy_reduction *reduction = &self->collective->reduction;
  if (self->failed && schedule->err == MPI_SUCCESS)
    return hy_fail(MPI_ERR_OTHER, "the reduction failed on another rank's GPU");
  hy_trace(HY_PATH_CUDA_COLLECTIVE, -1, reduction->in.bytes, NULL);
  hy_step_copy(schedule, reduction->out, self->out);
  return MPI_SUCCESS;
}

static int decline(fusion *self, hy_decline scope) {
  release_maps(self);
  hy_vote_decline(self->vote, scope);
  return MPI_SUCCESS;
}

/* No result is written before all know that every launcher can do its part, because it may replace an input.
 */
static int reduce(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const int64_t *bounds = self->collective->reduction.bounds;
  if (self->failed) return decline(self, HY_DECLINE_CALL);
  hy_vote_accept(self->vote);
  schedule->shares_outcome = true;
  if (self->node != self->collective->team)
    plan_between_nodes(self);
  else if (self->launcher >= 0 && bounds != NULL)
    launch_pieces(self, bounds);
  else if (self->launcher >= 0)
    launch_share(self);
  hy_step_call(schedule, note_outcome, self);
  hy_plan_totals(schedule, self->collective->team, &self->failed, sizeof self->failed);
  hy_step_call(schedule, conclude, self);
  return MPI_SUCCESS;
}

/* Sizes that differ are left for the ordinary algorithms to report. */
static bool all_shared(const fusion *self, int size) {
  for (int rank = 0; rank < size; rank++) {
    const rank_buffers *theirs = &self->buffers[rank];
    if (!theirs->sides[IN].shared || !theirs->sides[OUT].shared ||
        theirs->sides[IN].bytes != self->buffers[0].sides[IN].bytes)
      return false;
  }
  return true;
}

static bool results_fit(const fusion *self) {
  const int64_t *bounds = self->collective->reduction.bounds;
  for (int rank = 0; bounds != NULL && rank < self->node->size; rank++)
    if (self->buffers[rank].sides[OUT].bytes != bounds[rank + 1] - bounds[rank]) return false;
  return true;
}

static int map_buffers(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const hy_team *node = self->node;
  bool between_nodes = node != self->collective->team;
  if (between_nodes) {
    self->failed = !all_shared(self, node->size) || !hy_buffer_contiguous(&self->out);
  } else {
    if (!all_shared(self, node->size)) return decline(self, HY_DECLINE_CALL);
    choose_launchers(self, node);
    if (self->launchers == node->size && !hy_collective_reduces_on_gpus(self->collective))
      return decline(self, HY_DECLINE_ALWAYS);
    self->failed = !results_fit(self);
  }
  if (!self->failed && (between_nodes || self->launcher >= 0)) {
    hy_step_call(schedule, load_kernels, self);
    hy_step_call(schedule, map_all, self);
  }
  hy_plan_totals(schedule, self->collective->team, &self->failed, sizeof self->failed);
  hy_step_call(schedule, reduce, self);
  return MPI_SUCCESS;
}

static void plan(hy_vote *vote) {
  hy_collective *collective = vote->collective;
  hy_schedule *schedule = &collective->schedule;
  const hy_team *team = hy_team_node(collective->team);
  if (vote->ballot.on_one_gpu < (uint64_t)collective->team->size) {
    hy_vote_decline(vote, HY_DECLINE_CALL);
    return;
  }
  fusion *self = hy_schedule_allocate(schedule, sizeof *self);
  self->collective = collective;
  self->vote = vote;
  self->node = team;
  self->map_count = 0;
  self->scratch.base = NULL;
  self->buffers = hy_schedule_allocate(schedule, team->size * sizeof *self->buffers);
  hy_schedule_own(schedule, release_all, self);
  describe_own_buffers(self, &self->buffers[team->rank]);

  hy_buffers all = {hy_buffer_of_bytes(self->buffers, sizeof *self->buffers), NULL};
  hy_plan_allgather(schedule, team, hy_buffers_at(&all, team->rank), &all);
  hy_step_call(schedule, map_buffers, self);
}

const hy_provider hy_short_fused_provider = {.suits = suits_short, .plan = plan};
const hy_provider hy_fused_provider = {.suits = suits_long, .plan = plan};
