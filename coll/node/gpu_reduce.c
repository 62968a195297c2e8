#include "coll/node/gpu.h"
#include "gpu/ipc/place.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/base/trace.h"
#include "runtime/datatype/arithmetic.h"

/* A share keeps whole numbers and the widest alignment. */
enum { SHARE_ELEMENTS = 64 };
enum { IN, OUT, SIDES };

/* What each rank tells the others. */
typedef struct card {
  hy_gpu_exhibit sides[SIDES];
} card;

typedef struct fusion {
  hy_collective *collective;
  hy_planner *otherwise;
  hy_buffer out; /* the result, or scratch memory for it */
  hy_span scratch;
  card *cards;
  int workers, worker; /* how many ranks launch, and this one's position among them, or -1 */
  char failed;
  int map_count;
  hy_ipc_map *maps[SIDES * HY_GPU_REDUCE_WAYS];
  hy_span spans[SIDES][HY_GPU_REDUCE_WAYS];
} fusion;

static int arithmetic_of(const hy_reduction *reduction) {
  return hy_op_arithmetic(reduction->op, reduction->in.type);
}

bool hy_gpu_reduction_applies(const hy_collective *self) {
  int arithmetic = arithmetic_of(&self->reduction);
  return self->kind != HY_COLL_SCAN && self->kind != HY_COLL_EXSCAN && self->team->on_node &&
         self->team->size <= HY_GPU_REDUCE_WAYS && arithmetic != HY_ARITHMETIC_NONE &&
         arithmetic < HY_ARITHMETIC_DEVICE_END;
}

static void fill_card(fusion *self, card *own) {
  const hy_reduction *reduction = &self->collective->reduction;
  self->out = reduction->out;
  hy_gpu_exhibit_buffer(&reduction->in, &own->sides[IN]);
  hy_gpu_exhibit_buffer(&reduction->out, &own->sides[OUT]);

  /* In place, a reduce-scatter's result lies on input that is being read for other ranks. */
  bool overlaps = reduction->bounds != NULL && hy_buffer_same(&reduction->in, &reduction->out);
  if (!overlaps || !own->sides[IN].shared || self->out.bytes == 0) return;
  own->sides[OUT].shared = false;
  if (hy_gpu_scratch_acquire(reduction->in.memory.device, self->out.bytes, &self->scratch) != MPI_SUCCESS)
    return;
  self->out = hy_buffer_in(self->scratch.memory, self->scratch.base, self->out.bytes, hy_type_byte);
  hy_gpu_exhibit_buffer(&self->out, &own->sides[OUT]);
}

static bool same_gpu(const fusion *self, int a, int b) {
  return hy_gpu_same(&self->cards[a].sides[IN].place.key.gpu, &self->cards[b].sides[IN].place.key.gpu);
}

static void choose_workers(fusion *self, const hy_team *team) {
  self->workers = 0;
  self->worker = -1;
  for (int rank = 0; rank < team->size; rank++) {
    int first = 0;
    while (!same_gpu(self, first, rank)) first++;
    if (first != rank) continue;
    if (rank == team->rank) self->worker = self->workers;
    self->workers++;
  }
}

static void release_maps(fusion *self) {
  while (self->map_count > 0) hy_ipc_release(self->maps[--self->map_count]);
}

static void release_all(void *argument) {
  fusion *self = argument;
  release_maps(self);
  if (self->scratch.base != NULL) hy_gpu_scratch_release(&self->scratch);
}

static bool map_all(fusion *self, const hy_team *team) {
  int device = self->collective->reduction.in.memory.device;
  for (int rank = 0; rank < team->size; rank++) {
    for (int side = IN; side < SIDES; side++) {
      const card *theirs = &self->cards[rank];
      if (theirs->sides[side].bytes == 0) continue;
      if (hy_gpu_place_acquire(&theirs->sides[side].place, device, &self->maps[self->map_count],
                               &self->spans[side][rank]) != NULL)
        return false;
      self->map_count++;
    }
  }
  return !hy_gpu_lacks_kernels(device) && hy_gpu_prepare(device) == MPI_SUCCESS;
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
                   hy_gpu_reduce(arithmetic_of(&collective->reduction), sources, collective->team->size,
                                 targets, target_count, end - start, &collective->schedule.step_done));
}

static void launch_share(fusion *self) {
  const hy_buffer *in = &self->collective->reduction.in;
  int64_t share =
      hy_round_up((in->bytes + self->workers - 1) / self->workers, SHARE_ELEMENTS * in->type->basic->size);
  int64_t start = hy_min(share * self->worker, in->bytes);
  hy_span targets[HY_GPU_REDUCE_WAYS];
  int count = 0;
  for (int rank = 0; rank < self->collective->team->size; rank++) {
    if (self->cards[rank].sides[OUT].bytes == 0) continue;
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
  self->failed = (char)(schedule->err != MPI_SUCCESS);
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

static int give_up(fusion *self) {
  release_maps(self);
  self->otherwise(self->collective);
  return MPI_SUCCESS;
}

/* No result is written before all know that every worker can do its part, because it may replace an input. */
static int reduce(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const int64_t *bounds = self->collective->reduction.bounds;
  if (self->failed) return give_up(self);
  schedule->shares_outcome = true;
  if (self->worker >= 0 && bounds != NULL) launch_pieces(self, bounds);
  if (self->worker >= 0 && bounds == NULL) launch_share(self);
  hy_step_call(schedule, note_outcome, self);
  hy_plan_any(schedule, self->collective->team, &self->failed, sizeof self->failed);
  hy_step_call(schedule, conclude, self);
  return MPI_SUCCESS;
}

/* Sizes that differ are left for the ordinary algorithms to report. */
static bool all_shared(const fusion *self, int size) {
  for (int rank = 0; rank < size; rank++) {
    const card *theirs = &self->cards[rank];
    if (!theirs->sides[IN].shared || !theirs->sides[OUT].shared ||
        theirs->sides[IN].bytes != self->cards[0].sides[IN].bytes)
      return false;
  }
  return true;
}

static int read_cards(hy_schedule *schedule, void *argument) {
  fusion *self = argument;
  const hy_collective *collective = self->collective;
  const hy_team *team = collective->team;
  if (!all_shared(self, team->size)) return give_up(self);
  choose_workers(self, team);
  bool fits = true;
  for (int rank = 0; collective->reduction.bounds != NULL && rank < team->size; rank++)
    fits &= self->cards[rank].sides[OUT].bytes ==
            collective->reduction.bounds[rank + 1] - collective->reduction.bounds[rank];
  self->failed = (char)(!fits || (self->worker >= 0 && !map_all(self, team)));
  hy_plan_any(schedule, team, &self->failed, sizeof self->failed);
  hy_step_call(schedule, reduce, self);
  return MPI_SUCCESS;
}

void hy_plan_gpu_reduction(hy_collective *collective, hy_planner *otherwise) {
  hy_schedule *schedule = &collective->schedule;
  const hy_team *team = collective->team;
  fusion *self = hy_schedule_allocate(schedule, sizeof *self);
  self->collective = collective;
  self->otherwise = otherwise;
  self->map_count = 0;
  self->scratch.base = NULL;
  self->cards = hy_schedule_allocate(schedule, team->size * sizeof *self->cards);
  hy_schedule_own(schedule, release_all, self);
  fill_card(self, &self->cards[team->rank]);

  hy_parts all = {hy_buffer_of_bytes(self->cards, sizeof *self->cards), NULL};
  hy_plan_allgather(schedule, team, hy_parts_at(&all, team->rank), &all);
  hy_step_call(schedule, read_cards, self);
}
