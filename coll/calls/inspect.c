#include "coll/calls/inspect.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/p2p/transfer.h"

/* What all ranks must agree on. -1 stands for what may differ. */
typedef struct signature {
  char call[40];
  int64_t form, root, op, bytes;
} signature;

typedef struct comparison {
  hy_transfer send, receive;
  signature own, theirs;
  hy_comm *comm;
  int holds;
} comparison;

/* One block; or where they differ, what this rank receives, or in a gather what it sends. */
static int64_t profiled_bytes(const hy_collective *call) {
  if (hy_coll_reduces(call->kind))
    return call->reduction.bounds != NULL || call->root == MPI_ROOT ? call->reduction.out.bytes
                                                                    : call->reduction.in.bytes;
  if (call->schedule.exact) return hy_max(call->send.first.bytes, call->receive.first.bytes);
  if (call->kind == HY_COLL_GATHERV) return call->send.first.bytes;
  return hy_buffers_bytes(&call->receive, call->receive.list != NULL ? call->listed_receives : 1);
}

static void put_signature(char *text, size_t capacity, const signature *one, const signature *other) {
  if (one->form != other->form)
    snprintf(text, capacity, "%.39s", one->call);
  else if (one->root != other->root)
    snprintf(text, capacity, "%.39s with root %" PRId64, one->call, one->root);
  else if (one->op != other->op)
    snprintf(text, capacity, "%.39s with %s", one->call,
             one->op == 0 ? "a user's op" : hy_op_name(hy_op_of((MPI_Op)one->op)));
  else
    snprintf(text, capacity, "%.39s with %" PRId64 " bytes", one->call, one->bytes);
}

static void release(comparison *self) {
  if (--self->holds > 0) return;
  hy_object_release(&self->comm->scope.object);
  free(self);
}

static void on_sent(hy_completion *done, int err) {
  (void)err;
  release(HY_CONTAINER(done, comparison, send.done));
}

static void on_received(hy_completion *done, int err) {
  comparison *self = HY_CONTAINER(done, comparison, receive.done);
  const signature *own = &self->own, *theirs = &self->theirs;
  done->run = NULL;
  if (err == MPI_SUCCESS && (own->form != theirs->form || own->root != theirs->root ||
                             own->op != theirs->op || own->bytes != theirs->bytes)) {
    char here[96], there[96], message[MPI_MAX_ERROR_STRING];
    put_signature(here, sizeof here, own, theirs);
    put_signature(there, sizeof there, theirs, own);
    snprintf(message, sizeof message,
             "the ranks of %s disagree: this one called %s, and world rank %d called %s",
             hy_comm_label(self->comm), here, self->receive.endpoint->peer->world_rank, there);
    hy_job_fail(MPI_ERR_NOT_SAME, message, hy_comm_origin(self->comm));
  }
  release(self);
}

/* Each rank tells the next in its own group, so any difference shows between some two neighbours. */
static void compare(hy_comm *comm, signature own, bool wait) {
  comparison *self = hy_allocate_or_abort(sizeof *self);
  int previous = (comm->rank + comm->size - 1) % comm->size;
  uint64_t context = hy_context_derive_beside(HY_DOMAIN_CHECK, comm->context, 0) | HY_STREAM_INTERNAL;
  self->own = own;
  snprintf(self->own.call, sizeof own.call, "%s", hy_thread.call != NULL ? hy_thread.call : "a queued call");
  self->comm = comm;
  hy_object_acquire(&comm->scope.object);
  self->holds = 3;
  self->send.done.run = on_sent;
  self->receive.done.run = on_received;
  hy_buffer out = hy_buffer_of_bytes(&self->own, sizeof own),
            in = hy_buffer_of_bytes(&self->theirs, sizeof own);
  hy_completion_follow(&self->send.done,
                       hy_transfer_send(&self->send, &out, comm->group->peers[(comm->rank + 1) % comm->size],
                                        (hy_envelope){context, comm->rank, 0}, 0));
  hy_completion_follow(&self->receive.done,
                       hy_transfer_receive(&self->receive, &in, (hy_envelope){context, previous, 0}));
  hy_stall about = {.kind = HY_STALL_COLLECTIVE, .comm = comm, .tag = -1};
  HY_WAIT_ABOUT(&about, !wait || self->receive.done.run == NULL);
  release(self);
}

void hy_coll_inspect(hy_collective *call, bool persistent) {
  call->profiled_bytes = profiled_bytes(call);
  if (hy_timing)
    hy_timing_note_collective(call->schedule.comm, persistent       ? HY_TIMED_PERSISTENT
                                                   : call->blocking ? (int)call->kind
                                                                    : HY_TIMED_NONBLOCKING);
  if (hy_settings.check == 0) return;
  bool one_group = call->remote == NULL;
  const hy_op *op = hy_coll_reduces(call->kind) && one_group ? call->reduction.op : NULL;
  signature own = {.form = call->kind * 4 + call->blocking * 2 + persistent,
                   .root = one_group ? call->root : -1,
                   .op = op != NULL && op->code != HY_OP_USER ? (intptr_t)hy_object_handle(&op->object) : 0,
                   .bytes = call->common_bytes};
  compare(call->schedule.comm, own, call->blocking);
}

void hy_coll_inspect_end(hy_comm *world) { compare(world, (signature){.form = -1}, false); }
