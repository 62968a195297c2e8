/* Moves the blocks of ranks that all share one GPU. The first rank maps the others' buffers and makes every
 * copy, so that the GPU never switches between processes. */
#include <string.h>

#include "coll/device/provider.h"
#include "gpu/ipc/place.h"
#include "runtime/base/trace.h"

/* The first rank reads a description of every block, so the work grows with the square of this. */
enum { MOST_RANKS = 16 };

/* A rank's two blocks for one other rank. */
typedef struct blocks {
  hy_gpu_exported_buffer out, in;
} blocks;

typedef struct mover {
  hy_vote *vote;
  char failed;   /* on the first rank, which tells the others */
  blocks *table; /* a row for this rank, and on the first rank for all */
  hy_completion copied;
  int copies; /* that are under way, and one more while they are being started */
  int pair;   /* of ranks, whose copy starts next */
} mover;

/* Between two ranks, a broadcast's one message already takes a single copy by the first. */
static hy_suitability suits(const hy_collective *call) {
  bool moves = call->kind != HY_COLL_BARRIER && call->kind < HY_COLL_REDUCE;
  if (!moves || !hy_collective_on_board(call) || call->team->size > MOST_RANKS) return HY_UNSUITED;
  bool gains =
      call->kind == HY_COLL_BCAST ? call->team->size > 2 : call->kind < HY_COLL_ALLTOALL || !call->in_place;
  return gains ? HY_SUITED : HY_UNSUITED;
}

static void cast(hy_vote *vote) {
  if (vote->ballot.on_one_gpu == 0) return;
  uint64_t halves[2];
  memcpy(halves, hy_device->uuid_of(__builtin_ctzll(vote->collective->schedule.devices)), sizeof halves);
  vote->ballot.gpu = hy_vote_term(vote->collective->team, hy_hash(halves[0], halves[1]));
}

/* What this rank sends to `peer`, and receives from it. A side that it does not use is empty. */
static void export_blocks(const hy_collective *call, int peer, blocks *shown) {
  hy_coll_rule rule = hy_coll_rules[call->kind];
  bool is_root = call->team->rank == call->root;
  hy_buffer none = hy_buffer_of_bytes(NULL, 0);
  hy_buffer out = rule.send > HY_SIDE_ONE ? hy_buffers_at(&call->send, peer) : call->send.first;
  hy_buffer in = rule.receive > HY_SIDE_ONE ? hy_buffers_at(&call->receive, peer) : call->receive.first;
  if (call->kind == HY_COLL_BCAST) out = is_root ? in : none;
  if (rule.rooted && peer != call->root) *(rule.send == HY_SIDE_ONE ? &out : &in) = none;
  if (peer == call->team->rank && out.bytes == in.bytes && hy_buffer_same(&out, &in)) out = in = none;
  hy_gpu_buffer_export(&out, &shown->out);
  hy_gpu_buffer_export(&in, &shown->in);
}

static void release_map(void *map) { hy_device->ipc_release(map); }

static const char *reach(mover *self, const hy_gpu_exported_buffer *block, hy_span *out) {
  hy_ipc_map *map = NULL;
  hy_schedule *schedule = self->vote->schedule;
  const char *refusal = hy_gpu_place_acquire(&block->place, __builtin_ctzll(schedule->devices), &map, out);
  if (refusal == NULL) hy_schedule_own(schedule, release_map, map);
  return refusal;
}

/* The inputs are untouched, so after any failure the ordinary algorithm can start afresh, and report it. */
static void on_copied(hy_completion *copied, int err) {
  mover *self = HY_CONTAINER(copied, mover, copied);
  hy_completion *done = &self->vote->schedule->step_done;
  if (err != MPI_SUCCESS) self->failed = true;
  if (--self->copies == 0) done->run(done, MPI_SUCCESS);
}

/* Returns NULL, or the reason why it cannot. */
static const char *start_copy(mover *self, const hy_gpu_exported_buffer *in,
                              const hy_gpu_exported_buffer *out) {
  if (in->bytes != out->bytes || !in->shared || !out->shared) return "the blocks do not suit";
  if (in->bytes == 0) return NULL;
  hy_span to, from;
  const char *refusal = reach(self, in, &to);
  if (refusal == NULL) refusal = reach(self, out, &from);
  if (refusal != NULL) return refusal;
  if (hy_copy(&to, &from, in->bytes, &self->copied) != HY_PENDING) return "the copy failed";
  self->copies++;
  return NULL;
}

static int copy_all(hy_schedule *schedule, void *argument) {
  mover *self = argument;
  for (int size = schedule->comm->size; self->pair < size * size && !self->failed; self->pair++) {
    int from = self->pair / size, to = self->pair % size;
    const char *refusal = start_copy(self, &self->table[to * size + from].in, &self->table[self->pair].out);
    if (refusal == hy_ipc_closing) return HY_AGAIN;
    self->failed = refusal != NULL;
  }
  return --self->copies > 0 ? HY_PENDING : MPI_SUCCESS;
}

static int conclude(hy_schedule *schedule, void *argument) {
  mover *self = argument;
  if (self->failed) {
    hy_vote_decline(self->vote, HY_DECLINE_CALL);
    return MPI_SUCCESS;
  }
  int64_t bytes = 0;
  for (int rank = 0; rank < schedule->comm->size; rank++) bytes += self->table[rank].out.bytes;
  hy_trace(HY_PATH_CUDA_COLLECTIVE, -1, bytes, NULL);
  hy_vote_accept(self->vote);
  return MPI_SUCCESS;
}

static void plan(hy_vote *vote) {
  hy_schedule *schedule = vote->schedule;
  const hy_team *team = vote->collective->team;
  bool all_on_gpus = vote->ballot.on_one_gpu == (uint64_t)team->size;
  if (!all_on_gpus || vote->ballot.gpu != 0) {
    hy_vote_decline(vote, all_on_gpus ? HY_DECLINE_ALWAYS : HY_DECLINE_CALL);
    return;
  }
  mover *self = hy_schedule_allocate(schedule, sizeof *self);
  size_t row_bytes = team->size * sizeof *self->table;
  *self = (mover){.vote = vote, .copied = {on_copied}, .copies = 1};
  self->table = hy_schedule_allocate(schedule, team->rank == 0 ? team->size * row_bytes : row_bytes);
  for (int rank = 0; rank < team->size; rank++) export_blocks(vote->collective, rank, &self->table[rank]);
  hy_buffers rows = {hy_buffer_of_bytes(self->table, row_bytes), NULL};
  hy_plan_gather(schedule, team, rows.first, &rows, 0, true);
  if (team->rank == 0) hy_step_call(schedule, copy_all, self);
  hy_schedule_fence(schedule);
  hy_plan_bcast(schedule, team, hy_buffer_of_bytes(&self->failed, sizeof self->failed), 0);
  hy_step_call(schedule, conclude, self);
}

const hy_provider hy_shared_gpu_provider = {.suits = suits, .plan = plan, .cast = cast};
