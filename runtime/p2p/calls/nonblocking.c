/* Nonblocking and persistent sends and receives: a request around one transfer. */
#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/p2p/calls/p2p.h"

typedef struct p2p_request {
  hy_request request;
  hy_mode mode;
  int rank, tag;
  bool has_started;     /* kept for a persistent request on device memory */
  hy_transfer transfer; /* its buffer is the user's */
} p2p_request;

const size_t hy_p2p_request_bytes = sizeof(p2p_request);

static hy_pool *pool_of(const hy_worker *worker) { return &hy_messaging_of(worker)->requests; }

static void destroy(hy_object *object) {
  p2p_request *self = (p2p_request *)object;
  hy_object_release(&self->transfer.buffer.type->object);
  hy_request_deinit(&self->request);
  hy_pool_release(pool_of(self->request.worker), self);
}

static void on_done(hy_completion *done, int err) {
  p2p_request *self = HY_CONTAINER(done, p2p_request, transfer.done);
  if (self->mode == HY_RECEIVING || self->transfer.status.cancelled)
    hy_status_assign(&self->request.status, &self->transfer.status);
  if (self->mode == HY_RECEIVING)
    err = hy_receive_outcome(err, &self->transfer.status, &self->transfer.buffer,
                             (const hy_comm *)self->request.scope);
  hy_request_complete(&self->request, err);
}

static int begin(p2p_request *self) {
  hy_comm *comm = (hy_comm *)self->request.scope;
  if (self->rank == MPI_PROC_NULL) {
    self->transfer.status = HY_STATUS_NO_PROCESS;
    return MPI_SUCCESS;
  }
  if (self->mode == HY_RECEIVING)
    return hy_transfer_receive(&self->transfer, &self->transfer.buffer,
                               hy_envelope_of(comm, self->rank, self->tag));
  self->transfer.status.cancelled = false;
  if (self->mode == HY_BUFFERED) return hy_send_buffered(&self->transfer.buffer, self->rank, self->tag, comm);
  return hy_transfer_send(&self->transfer, &self->transfer.buffer, comm->peers[self->rank],
                          hy_envelope_of(comm, comm->rank, self->tag),
                          HY_SEND_CANCELLABLE | (self->mode == HY_SYNCHRONOUS ? HY_SEND_SYNCHRONOUS : 0));
}

static void on_done_in_background(hy_completion *done, int err) {
  hy_progress_thread_release();
  done->run = on_done;
  on_done(done, err);
}

/* A long message between nodes needs polls on both sides to get going, and over TCP until its end. The
 * progress thread makes them if the application computes. */
static HY_NOINLINE void continue_in_background(p2p_request *self) {
  const hy_comm *comm = (const hy_comm *)self->request.scope;
  bool remote = self->rank == MPI_ANY_SOURCE ? hy_peers.node_count > 1 || hy_peers.has_foreign
                                             : !hy_peer_is_local(comm->peers[self->rank]);
  if (!remote) return;
  hy_progress_thread_stand_by();
  self->transfer.done.run = on_done_in_background;
}

/* A lack of buffer space fails the call. Other failures belong to the operation, and wait for its completion.
 */
static int start(hy_request *request) {
  p2p_request *self = (p2p_request *)request;
  int err = begin(self);
  if (self->mode == HY_BUFFERED && err != MPI_SUCCESS) return err;
  if (err != HY_PENDING)
    on_done(&self->transfer.done, err);
  else if (HY_UNLIKELY(self->transfer.buffer.bytes >= HY_HELD_BLOCK_BYTES))
    continue_in_background(self);
  return MPI_SUCCESS;
}

/* Mapping a peer's device memory and closing it again costs more than one message gains, so only the second
 * start makes the buffer a persistent one. */
static int start_persistent(hy_request *request) {
  p2p_request *self = (p2p_request *)request;
  hy_buffer *data = &self->transfer.buffer;
  if (HY_UNLIKELY(hy_memory_on_device(data->memory))) {
    data->persistent = request->maps_devices = self->has_started;
    self->has_started = true;
  }
  return start(request);
}

static int start_timed_send(hy_request *request) {
  const p2p_request *self = (const p2p_request *)request;
  hy_timing_note_send((const hy_comm *)request->scope, self->rank, self->tag, self->transfer.buffer.bytes);
  return start_persistent(request);
}

static int cancel(hy_request *request) {
  if (!request->done) hy_transfer_cancel(&((p2p_request *)request)->transfer);
  return MPI_SUCCESS;
}

static void describe(const hy_request *request, hy_stall *about) {
  const p2p_request *self = (const p2p_request *)request;
  *about = (hy_stall){request,
                      self->mode == HY_RECEIVING ? HY_STALL_RECEIVE : HY_STALL_SEND,
                      (const hy_comm *)request->scope,
                      self->rank,
                      self->tag,
                      &self->transfer.buffer};
}

static const hy_request_kind nonblocking = {
    .name = "point-to-point", .cancel = cancel, .may_free_active = true, .describe = describe};
static const hy_request_kind persistent = {.name = "point-to-point",
                                           .start = start_persistent,
                                           .cancel = cancel,
                                           .may_free_active = true,
                                           .describe = describe};
static const hy_request_kind timed_send = {.name = "point-to-point",
                                           .start = start_timed_send,
                                           .cancel = cancel,
                                           .may_free_active = true,
                                           .describe = describe};

static const hy_request_kind finished = {
    .name = "point-to-point", .cancel = cancel, .may_free_active = true, .is_shared = true};

/* Its references outlast any number of releases. */
void hy_p2p_init_sent(hy_request *request, hy_worker *worker) {
  *request = (hy_request){.object = {HY_KIND_REQUEST, 0, INT64_MAX / 2, NULL},
                          .kind = &finished,
                          .worker = worker,
                          .status = HY_STATUS_EMPTY,
                          .active = true,
                          .done = true};
}

static inline void prepare(p2p_request *self, const hy_request_kind *kind, hy_mode mode,
                           const hy_buffer *data, hy_scope *scope) {
  hy_request_init(&self->request, kind, scope, destroy);
  self->mode = mode;
  hy_buffer_assign(&self->transfer.buffer, data);
  hy_object_acquire(&data->type->object);
  self->transfer.done.run = on_done;
}

int hy_p2p_init(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm, hy_request **out) {
  p2p_request *self = hy_pool_acquire(pool_of(comm->scope.worker));
  if (self == NULL) return hy_fail_memory("a request");
  prepare(self, hy_timing && mode != HY_RECEIVING ? &timed_send : &persistent, mode, data, &comm->scope);
  self->has_started = false;
  self->rank = rank;
  self->tag = tag;
  *out = &self->request;
  return MPI_SUCCESS;
}

/* Sends that end as they begin share one request, as in Open MPI and MPICH, so a program that waits on a
 * stale copy of such a handle still runs. Under HALYARD_CHECK each has its own, and that wait fails. */
int hy_p2p_start(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm, hy_request **out) {
  hy_messaging *state = hy_messaging_of(comm->scope.worker);
  bool may_share = mode == HY_STANDARD && HY_LIKELY(hy_settings.check == 0);
  if (may_share && rank != MPI_PROC_NULL &&
      hy_transfer_try_send(data, comm->peers[rank], hy_envelope_of(comm, comm->rank, tag))) {
    *out = &state->sent;
    return MPI_SUCCESS;
  }
  p2p_request *self = hy_pool_acquire(&state->requests);
  if (HY_UNLIKELY(self == NULL)) return hy_fail_memory("a request");
  prepare(self, &nonblocking, mode, data, &comm->scope);
  self->rank = rank;
  self->tag = tag;
  hy_request_activate(&self->request);
  int err = start(&self->request);
  if (HY_LIKELY(err == MPI_SUCCESS)) {
    *out = &self->request;
    /* What waits in the backlog would otherwise stay there for as long as the application computes. */
    if (mode != HY_RECEIVING && !self->request.done && !hy_list_empty(&self->transfer.endpoint->backlog))
      hy_progress();
    if (may_share && self->request.done && self->request.status.error == MPI_SUCCESS) {
      hy_object_release_locked(&self->request.object);
      *out = &state->sent;
    }
    return MPI_SUCCESS;
  }
  self->request.object.references = 1; /* nothing is running */
  hy_object_release(&self->request.object);
  return err;
}

int hy_imrecv(const hy_buffer *data, hy_message **handle, hy_request **out) {
  hy_message *message = *handle;
  p2p_request *self =
      hy_pool_acquire(pool_of(message->scope != NULL ? message->scope->worker : hy_main_worker()));
  if (self == NULL) return hy_fail_memory("a request");
  prepare(self, &nonblocking, HY_RECEIVING, data, message->scope);
  hy_request_activate(&self->request);
  self->rank = message->header.envelope.source;
  self->tag = message->header.envelope.tag;
  self->transfer.status = HY_STATUS_NO_PROCESS;
  int err = MPI_SUCCESS;
  if (message != &hy_message_no_proc) {
    hy_object_release(&message->object);
    hy_message_take_up(message);
    err = hy_transfer_receive_message(&self->transfer, data, message);
  }
  hy_completion_follow(&self->transfer.done, err);
  *handle = NULL;
  *out = &self->request;
  return MPI_SUCCESS;
}

int hy_mrecv(const hy_buffer *data, hy_message **message, MPI_Status *status) {
  hy_request *request = NULL;
  int err = hy_imrecv(data, message, &request);
  if (err != MPI_SUCCESS) return err;
  HY_WAIT_UNTIL(request->done);
  if (request->status.error != MPI_SUCCESS) hy_error_blame(request->scope);
  return hy_request_finish(request, status);
}
