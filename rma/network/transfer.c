/* Puts and gets by RDMA. Contiguous host data is one operation of the network. Anything else goes through a
 * pipeline, with an operation for each run at the target, and is staged if the network cannot take the
 * origin's buffer as it is. */
#include <stdlib.h>

#include "rma/channel/channel.h"
#include "rma/network/network.h"
#include "runtime/base/trace.h"
#include "runtime/memory/pipeline.h"

enum {
  /* The target unpacks short runs far faster than a card takes an operation for each. So an access with more
   * runs than this, and shorter ones, is a request. A passive target may take milliseconds to serve one. */
  LONG_RUN_BYTES = 1024,
  RUNS_TO_ACTIVE_TARGET = 64,
  RUNS_TO_PASSIVE_TARGET = 4096,
  UNSTAGED_PIECE_BYTES = 16 << 20,
  LANES = 2,
};

/* The network's operations for one piece. */
typedef struct batch {
  hy_completion operation_done;
  hy_piece *piece;
  int pending, err;
} batch;

typedef struct transfer {
  hy_pipeline pipeline;
  hy_member *target;
  hy_remote_key *key;
  bool puts;
  uint64_t address;        /* at the target, in its own addresses */
  const hy_layout *layout; /* there */
  hy_span local;
  const hy_pin *pin;
  batch batches[LANES];
} transfer;

static int start_operation(const hy_member *target, bool puts, hy_remote_key *key, uint64_t address,
                           const hy_span *local, const hy_pin *pin, int64_t bytes, hy_completion *done) {
  const hy_rma_calls *network = target->win->network;
  return (puts ? network->put : network->get)(key, address, local, pin, bytes, done);
}

static int await_gpu(hy_piece *piece) {
  return hy_memory_order(((transfer *)piece->pipeline)->local.memory, &piece->done);
}

static int stage_in(hy_piece *piece) {
  hy_span from = hy_piece_of(piece, &((transfer *)piece->pipeline)->local);
  return piece->staging.base == NULL ? MPI_SUCCESS
                                     : hy_copy(&piece->staging, &from, piece->bytes, &piece->done);
}

static int stage_out(hy_piece *piece) {
  hy_span to = hy_piece_of(piece, &((transfer *)piece->pipeline)->local);
  return piece->staging.base == NULL ? MPI_SUCCESS
                                     : hy_copy(&to, &piece->staging, piece->bytes, &piece->done);
}

static void end_operation(hy_completion *self, int err) {
  batch *b = HY_CONTAINER(self, batch, operation_done);
  if (b->err == MPI_SUCCESS) b->err = err;
  if (--b->pending == 0) b->piece->done.run(&b->piece->done, b->err);
}

static int move_runs(hy_piece *piece) {
  transfer *t = (transfer *)piece->pipeline;
  batch *b = &t->batches[piece->lane];
  *b = (batch){{end_operation}, piece, 1, MPI_SUCCESS};
  hy_span local = piece->staging.base != NULL ? piece->staging : hy_piece_of(piece, &t->local);
  hy_cursor cursor = hy_cursor_over(t->layout, piece->offset, piece->bytes);
  for (hy_run run; b->err == MPI_SUCCESS && hy_cursor_next(&cursor, &run); local.offset += run.bytes) {
    b->pending++;
    hy_completion_follow(&b->operation_done,
                         start_operation(t->target, t->puts, t->key, t->address + run.displacement, &local,
                                         t->pin, run.bytes, &b->operation_done));
  }
  return --b->pending > 0 ? HY_PENDING : b->err;
}

/* MPI_Win_flush may have flushed the network before this piece was put. */
static int flush(hy_piece *piece) {
  hy_member *target = ((transfer *)piece->pipeline)->target;
  return target->win->network->flush(hy_channel_of(target)->endpoint, &piece->done);
}

static int start_pipeline(const hy_rma_call *call, const hy_remote_region *remote, const hy_span *local,
                          bool staged, hy_operation *operation) {
  static hy_stage *const put_stages[] = {await_gpu, stage_in, move_runs, flush, NULL};
  static hy_stage *const get_stages[] = {await_gpu, move_runs, stage_out, NULL};
  const hy_access *access = &call->access;
  transfer *t = malloc(sizeof *t);
  if (t == NULL) return hy_fail_memory("a one-sided transfer");
  bool puts = access->kind == HY_PUT, is_one_run = !staged && access->target.layout == NULL;
  *t =
      (transfer){{.stages = puts ? put_stages : get_stages,
                  .bytes = access->bytes,
                  .piece_bytes = is_one_run ? access->bytes
                                 : staged   ? HY_STAGING_BYTES
                                            : UNSTAGED_PIECE_BYTES,
                  .lanes = LANES,
                  .buffers = staged,
                  .near = local->memory,
                  .stages_on_device = hy_memory_on_device(local->memory) &&
                                      access->owner->win->network->pin(local, access->bytes, &operation->pin),
                  .queue = staged ? &access->owner->win->state->staged_transfers : NULL},
                 .target = access->owner,
                 .key = remote->network_key,
                 .puts = puts,
                 .address = call->address + remote->owner_shift,
                 .layout = access->target.layout,
                 .local = *local,
                 .pin = &operation->pin};
  return hy_pipeline_run(&t->pipeline, &operation->part_done);
}

const char *hy_network_refuse(const hy_rma_call *call, const hy_remote_region *remote) {
  const hy_access *access = &call->access;
  if (remote->network_key == NULL) return "the target's memory could not be registered";
  if (access->target.layout == NULL) return NULL;
  bool passive = access->owner->epoch >= HY_EPOCH_UNCHECKED;
  int64_t allowed =
      hy_max(passive ? RUNS_TO_PASSIVE_TARGET : RUNS_TO_ACTIVE_TARGET, access->bytes / LONG_RUN_BYTES);
  hy_cursor cursor = hy_cursor_over(access->target.layout, 0, access->bytes);
  for (hy_run run; hy_cursor_next(&cursor, &run);)
    if (--allowed < 0) return "the data lies in many short runs";
  return NULL;
}

int hy_network_transfer(const hy_rma_call *call, hy_remote_region *remote) {
  const hy_access *access = &call->access;
  hy_member *target = access->owner;
  bool puts = access->kind == HY_PUT;
  const hy_span *local = puts ? &access->operand : &access->result;
  hy_trace(HY_PATH_RMA_UCX, target->peer->index, access->bytes, NULL);
  hy_operation_await_room(target);
  hy_operation *operation = hy_operation_create(target, call, remote);
  bool is_short = access->bytes <= HY_SHORT_PUT_BYTES && !hy_memory_on_device(local->memory);
  hy_span copy = hy_span_of_host(operation->short_data);
  if (is_short && puts) {
    hy_copy_on_host(&copy, local, access->bytes);
    local = &copy;
  }
  bool staged = local->layout != NULL ||
                (!is_short && !target->win->network->pin(local, access->bytes, &operation->pin));
  if (staged || access->target.layout != NULL || hy_memory_on_device(local->memory)) {
    hy_operation_add(operation, start_pipeline(call, remote, local, staged, operation));
  } else {
    operation->channel->unflushed |= puts;
    hy_operation_add(operation,
                     start_operation(target, puts, remote->network_key, call->address + remote->owner_shift,
                                     local, &operation->pin, access->bytes, &operation->part_done));
  }
  return hy_operation_launch(operation);
}
