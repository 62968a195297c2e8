#include <string.h>

#include "coll/node/board.h"
#include "coll/node/gpu.h"
#include "gpu/ipc/place.h"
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

/* Between two ranks, a broadcast's one message already takes a single copy by the first. */
bool hy_gpu_movement_applies(const hy_collective *self) {
  if (!self->team->on_node || self->team->size > MOST_RANKS || self->kind == HY_COLL_BARRIER) return false;
  if (self->kind == HY_COLL_BCAST) return self->team->size > 2;
  return self->kind < HY_COLL_ALLTOALL || !self->in_place;
}

/* What this rank sends to `peer`, and receives from it. A side that it does not use is empty. */
static void exhibit_blocks(const hy_collective *call, int peer, blocks *shown) {
  hy_coll_rule rule = hy_coll_rules[call->kind];
  bool is_root = call->team->rank == call->root;
  hy_buffer none = hy_buffer_of_bytes(NULL, 0);
  hy_buffer out = rule.send > HY_SIDE_ONE ? hy_parts_at(&call->send, peer) : call->send.first;
  hy_buffer in = rule.receive > HY_SIDE_ONE ? hy_parts_at(&call->receive, peer) : call->receive.first;
  if (call->kind == HY_COLL_BCAST) out = is_root ? in : none;
  if (rule.rooted && peer != call->root) *(rule.send == HY_SIDE_ONE ? &out : &in) = none;
  if (peer == call->team->rank && out.bytes == in.bytes && hy_buffer_same(&out, &in)) out = in = none;
  hy_gpu_exhibit_buffer(&out, &shown->out);
  hy_gpu_exhibit_buffer(&in, &shown->in);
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
    if ((self->vote.ones.bytes[i] & self->vote.zeros.bytes[i]) != 0) collective->board->gpus_differ = true;
  if (collective->board->gpus_differ) self->vote.refused = true;
  if (self->vote.refused) return conclude(schedule, self);

  size_t row_bytes = team->size * sizeof *self->table;
  self->table = hy_schedule_allocate(schedule, team->rank == 0 ? team->size * row_bytes : row_bytes);
  for (int rank = 0; rank < team->size; rank++) exhibit_blocks(collective, rank, &self->table[rank]);
  hy_parts rows = {hy_buffer_of_bytes(self->table, row_bytes), NULL};
  hy_plan_gather(schedule, team, rows.first, &rows, 0, true);
  if (team->rank == 0) hy_step_call(schedule, copy_all, self);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, team, hy_buffer_of_bytes(&self->vote.refused, sizeof self->vote.refused), 0);
  hy_step_call(schedule, conclude, self);
  return MPI_SUCCESS;
}

/* A step, because a persistent request votes at every start, and the board's order says who knows what. */
static int open_vote(hy_schedule *schedule, void *argument) {
  errand *self = argument;
  memset(&self->vote, 0, sizeof self->vote);
  self->vote.refused =
      (char)(self->collective->board->gpus_differ || __builtin_popcountll(schedule->devices) != 1);
  if (self->collective->board->gpus_differ) return conclude(schedule, self);
  self->device = self->vote.refused ? hy_gpu_current() : __builtin_ctzll(schedule->devices);
  if (self->device >= 0) {
    self->vote.ones = *hy_gpu_uuid_of(self->device);
    for (size_t i = 0; i < sizeof(hy_gpu_uuid); i++) self->vote.zeros.bytes[i] = ~self->vote.ones.bytes[i];
  }
  hy_plan_any(schedule, self->collective->team, &self->vote, sizeof self->vote);
  hy_step_call(schedule, follow_vote, self);
  return MPI_SUCCESS;
}

void hy_plan_gpu_movement(hy_collective *collective, hy_planner *otherwise) {
  errand *self = hy_schedule_allocate(&collective->schedule, sizeof *self);
  *self = (errand){.collective = collective, .otherwise = otherwise, .copied = {on_copied}};
  hy_step_call(&collective->schedule, open_vote, self);
}
