#include <string.h>

#include "coll/node/gpu.h"
#include "gpu/place.h"
#include "runtime/base/trace.h"

/* The first rank reads a description of every block, so the work grows with the square of this. */
enum { MOST_RANKS = 16 };

/* A rank's two blocks for one other rank. */
typedef struct blocks {
  hy_gpu_exhibit out, in;
} blocks;

typedef struct errand {
  hy_collective *collective;
  hy_planner *otherwise;
  /* After a bitwise or, all ranks have the same GPU if no bit is in both `ones` and `zeros`. */
  struct {
    hy_gpu_uuid ones, zeros;
    char refused;
  } vote;
  int device;
  blocks *table; /* a row for this rank, and on the first rank for all */
  hy_completion copied;
  int copies;
} errand;

bool hy_gpu_alltoall_applies(const hy_collective *self) {
  return self->kind >= HY_COLL_ALLTOALL && self->kind <= HY_COLL_ALLTOALLW && !self->in_place &&
         self->team->on_node && self->team->size <= MOST_RANKS;
}

static void release_map(void *map) { hy_ipc_release(map); }

static bool reach(errand *self, const hy_gpu_exhibit *block, hy_span *out) {
  hy_ipc_map *map = NULL;
  if (hy_gpu_place_acquire(&block->place, self->device, &map, out) != NULL) return false;
  hy_schedule_own(&self->collective->schedule, release_map, map);
  return true;
}

/* The inputs are untouched, so after any failure the ordinary algorithm can start afresh, and report it. */
static void on_copied(hy_completion *copied, int err) {
  errand *self = HY_CONTAINER(copied, errand, copied);
  hy_completion *done = &self->collective->schedule.step_done;
  if (err != MPI_SUCCESS) self->vote.refused = true;
  if (--self->copies == 0) done->run(done, MPI_SUCCESS);
}

static bool start_copy(errand *self, const hy_gpu_exhibit *in, const hy_gpu_exhibit *out) {
  if (in->bytes != out->bytes || !in->shared || !out->shared) return false;
  if (in->bytes == 0) return true;
  hy_span to, from;
  if (!reach(self, in, &to) || !reach(self, out, &from)) return false;
  if (hy_copy(&to, &from, in->bytes, &self->copied) != HY_PENDING) return false;
  self->copies++;
  return true;
}

static int copy_all(hy_schedule *schedule, void *argument) {
  errand *self = argument;
  int size = schedule->comm->size;
  for (int from = 0; from < size && !self->vote.refused; from++)
    for (int to = 0; to < size && !self->vote.refused; to++)
      self->vote.refused =
          !start_copy(self, &self->table[to * size + from].in, &self->table[from * size + to].out);
  return self->copies > 0 ? HY_PENDING : MPI_SUCCESS;
}

static int conclude(hy_schedule *schedule, void *argument) {
  errand *self = argument;
  int64_t bytes = 0;
  for (int rank = 0; !self->vote.refused && rank < schedule->comm->size; rank++)
    bytes += self->table[rank].out.bytes;
  if (self->vote.refused)
    self->otherwise(self->collective);
  else
    hy_trace(HY_PATH_CUDA_COLLECTIVE, -1, bytes, NULL);
  return MPI_SUCCESS;
}

static int follow_vote(hy_schedule *schedule, void *argument) {
  errand *self = argument;
  const hy_collective *collective = self->collective;
  const hy_team *team = collective->team;
  for (size_t i = 0; i < sizeof(hy_gpu_uuid); i++)
    if ((self->vote.ones.bytes[i] & self->vote.zeros.bytes[i]) != 0) self->vote.refused = true;
  if (self->vote.refused) return conclude(schedule, self);

  size_t row_bytes = team->size * sizeof *self->table;
  self->table = hy_schedule_allocate(schedule, team->rank == 0 ? team->size * row_bytes : row_bytes);
  for (int rank = 0; rank < team->size; rank++) {
    hy_buffer out = hy_parts_at(&collective->send, rank), in = hy_parts_at(&collective->receive, rank);
    hy_gpu_exhibit_buffer(&out, &self->table[rank].out);
    hy_gpu_exhibit_buffer(&in, &self->table[rank].in);
  }
  hy_parts rows = {hy_buffer_of_bytes(self->table, row_bytes), NULL};
  hy_plan_gather(schedule, team, rows.first, &rows, 0, true);
  if (team->rank == 0) hy_step_call(schedule, copy_all, self);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, team, hy_buffer_of_bytes(&self->vote.refused, sizeof self->vote.refused), 0);
  hy_step_call(schedule, conclude, self);
  return MPI_SUCCESS;
}

/* A step, because a persistent request votes at every start. */
static int fill_vote(hy_schedule *schedule, void *argument) {
  errand *self = argument;
  memset(&self->vote, 0, sizeof self->vote);
  self->vote.refused = (char)(__builtin_popcountll(schedule->devices) != 1);
  if (self->vote.refused) return MPI_SUCCESS;
  self->device = __builtin_ctzll(schedule->devices);
  self->vote.ones = *hy_gpu_uuid_of(self->device);
  for (size_t i = 0; i < sizeof(hy_gpu_uuid); i++) self->vote.zeros.bytes[i] = ~self->vote.ones.bytes[i];
  return MPI_SUCCESS;
}

void hy_plan_gpu_alltoall(hy_collective *collective, hy_planner *otherwise) {
  hy_schedule *schedule = &collective->schedule;
  errand *self = hy_schedule_allocate(schedule, sizeof *self);
  *self = (errand){.collective = collective, .otherwise = otherwise, .copied = {on_copied}};
  hy_step_call(schedule, fill_vote, self);
  hy_plan_any(schedule, collective->team, &self->vote, sizeof self->vote);
  hy_step_call(schedule, follow_vote, self);
}
