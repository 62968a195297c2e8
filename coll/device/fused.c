/* Reductions inside a node by a fused kernel. One rank of each GPU maps all ranks' buffers, and its kernel
 * reads a share of every input where it lies and writes that share of every result. */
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
  hy_gpu_exhibit sides[SIDES];
} rank_buffers;

typedef struct fusion {
  hy_collective *collective;
  hy_vote *vote;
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
  return call->team->on_node && call->team->size <= HY_GPU_REDUCE_WAYS && arithmetic != HY_ARITHMETIC_NONE &&
         arithmetic < HY_ARITHMETIC_DEVICE_END;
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
  hy_gpu_exhibit_buffer(&reduction->in, &own->sides[IN]);
  hy_gpu_exhibit_buffer(&reduction->out, &own->sides[OUT]);

  /* In place, a reduce-scatter's result lies on input that is being read for other ranks. */
  bool overlaps = reduction->bounds != NULL && hy_buffer_same(&reduction->in, &reduction->out);
  if (!overlaps || !own->sides[IN].shared || self->out.bytes == 0) return;
  own->sides[OUT].shared = false;
  if (hy_device->scratch_acquire(reduction->in.memory.device, self->out.bytes, &self->scratch) != MPI_SUCCESS)
    return;
  self->out = hy_buffer_in(self->scratch.memory, self->scratch.base, self->out.bytes, hy_type_byte);
  hy_gpu_exhibit_buffer(&self->out, &own->sides[OUT]);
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

static bool map_all(fusion *self, const hy_team *team) {
  int device = self->collective->reduction.in.memory.device;
  for (int rank = 0; rank < team->size; rank++) {
    for (int side = IN; side < SIDES; side++) {
      const rank_buffers *theirs = &self->buffers[rank];
      if (theirs->sides[side].bytes == 0) continue;
      if (hy_gpu_place_acquire(&theirs->sides[side].place, device, &self->maps[self->map_count],
                               &self->spans[side][rank]) != NULL)
        return false;
      self->map_count++;
    }
  }
  return !hy_device->lacks_kernels(device);
}

/* Reduces a range of the input into the targets. */
static void launch(fusion *self, int64_t start, int64_t end, const hy_span *targets, int target_count) {
  hy_collective *collective = self->collective;
  hy_span sources[HY_GPU_REDUCE_WAYS];
  for (int rank = 0; rank < collective->team->size; rank++) {
    sources[rank] = self->spans[IN][rank];
    sources[rank].offset += start;
  }
  hy_schedule_note(&collective->schedule,
                   hy_device->reduce(arithmetic_of(&collective->reduction), sources, collective->team->size,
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
  if (self->launcher >= 0 && bounds != NULL) launch_pieces(self, bounds);
  if (self->launcher >= 0 && bounds == NULL) launch_share(self);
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

static int map_buffers(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const hy_collective *collective = self->collective;
  const hy_team *team = collective->team;
  if (!all_shared(self, team->size)) return decline(self, HY_DECLINE_CALL);
  choose_launchers(self, team);
  if (self->launchers == team->size && !hy_collective_reduces_on_gpus(collective))
    return decline(self, HY_DECLINE_ALWAYS);
  bool fits = true;
  for (int rank = 0; collective->reduction.bounds != NULL && rank < team->size; rank++)
    fits &= self->buffers[rank].sides[OUT].bytes ==
            collective->reduction.bounds[rank + 1] - collective->reduction.bounds[rank];
  self->failed = !fits || (self->launcher >= 0 && !map_all(self, team));
  hy_plan_totals(schedule, team, &self->failed, sizeof self->failed);
  hy_step_call(schedule, reduce, self);
  return MPI_SUCCESS;
}

static void plan(hy_vote *vote) {
  hy_collective *collective = vote->collective;
  hy_schedule *schedule = &collective->schedule;
  const hy_team *team = collective->team;
  if (vote->ballot.on_one_gpu < (uint64_t)team->size) {
    hy_vote_decline(vote, HY_DECLINE_CALL);
    return;
  }
  fusion *self = hy_schedule_allocate(schedule, sizeof *self);
  self->collective = collective;
  self->vote = vote;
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
