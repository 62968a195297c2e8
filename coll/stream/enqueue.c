#include <stdlib.h>

#include "coll/stream/object.h"
#include "coll/stream/stream.h"
#include "runtime/base/error.h"
#include "runtime/engine/lock.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/p2p/calls/completion.h"

enum { STARTS = 1, WAITS = 2 };

/* What happens at one trigger. */
typedef struct operation {
  hy_trigger trigger;
  hy_stream *stream;
  const char *call;
  int actions;
  MPI_Status *statuses;
  int count, finished;
  hy_request *requests[]; /* references; NULL for MPI_REQUEST_NULL */
} operation;

/* The request of a queued nonblocking call. To the user it is active from that call on. */
typedef struct promise {
  hy_request request;
  hy_request *inner;
  hy_completion inner_done;
} promise;

static const hy_request_kind promise_kind = {.name = "stream-ordered", .may_free_active = true};

static int collect(hy_request *request) {
  request->active = request->kind->is_shared;
  return hy_request_outcome(request, true);
}

static void on_inner_done(hy_completion *done, int err) {
  (void)err;
  promise *self = HY_CONTAINER(done, promise, inner_done);
  hy_progress_thread_release();
  self->request.status = self->inner->status;
  hy_request_complete(&self->request, collect(self->inner));
}

/* A failure ends the request, and whoever waits for it reports that. */
static void start_promise(promise *self) {
  hy_request_activate(&self->request);
  int err = hy_progress_thread_acquire();
  if (err == MPI_SUCCESS && (err = hy_start(&self->inner)) != MPI_SUCCESS) hy_progress_thread_release();
  if (err != MPI_SUCCESS) {
    hy_request_complete(&self->request, err);
    return;
  }
  self->inner_done.run = on_inner_done;
  hy_completion_follow(&self->inner_done, hy_request_then(self->inner, &self->inner_done));
}

static void destroy_promise(hy_object *object) {
  promise *self = (promise *)object;
  hy_object_release(&self->inner->object);
  hy_request_deinit(&self->request);
  free(self);
}

/* No call is there to return it. A fatal handler runs now, and any other at the stream's next call. */
static HY_COLD void report(const operation *op, hy_scope *scope, int err) {
  if (scope != NULL && scope->errhandler->function == NULL && scope->errhandler != &hy_errors_return) {
    HY_ENTER(op->call, HY_LOCK_NONE);
    hy_error_raise(scope, err, op->call);
  }
  hy_error_note(&op->stream->err, &op->stream->cause, err);
}

static void fire(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  op->finished = 0;
  for (int i = 0; i < op->count && (op->actions & STARTS) != 0; i++) {
    hy_request *request = op->requests[i];
    if (request->kind == &promise_kind) start_promise((promise *)request);
    int err = request->kind == &promise_kind ? MPI_SUCCESS : hy_start(&request);
    if (err != MPI_SUCCESS) report(op, request->scope, err);
  }
}

static void finish(operation *op, hy_request *request, MPI_Status *status) {
  bool active = request != NULL && request->active;
  int err = active ? collect(request) : MPI_SUCCESS;
  hy_status_write(active ? &request->status : &HY_STATUS_EMPTY, status);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = err;
  if (err != MPI_SUCCESS) report(op, request->scope, err);
}

static bool may_continue(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  for (; op->finished < op->count && (op->actions & WAITS) != 0; op->finished++) {
    hy_request *request = op->requests[op->finished];
    if (request != NULL && request->active && !request->done) return false;
    finish(op, request,
           op->statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &op->statuses[op->finished]);
  }
  return true;
}

static void destroy_operation(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  for (int i = 0; i < op->count; i++)
    if (op->requests[i] != NULL) hy_object_release(&op->requests[i]->object);
  hy_object_release(&op->stream->object);
  free(op);
}

/* A promise's start need not make the stream wait. That of a user's request does, so that the request is
 * active once the stream has been synchronised. */
static int enqueue(hy_stream *stream, int actions, int count, const MPI_Request *handles,
                   MPI_Status *statuses) {
  operation *op = malloc(sizeof *op + count * sizeof(hy_request *));
  if (op == NULL) return hy_fail_memory("a stream-ordered operation");
  *op = (operation){.trigger = {.fire = fire, .may_continue = may_continue, .destroy = destroy_operation},
                    .stream = stream,
                    .call = hy_thread.call,
                    .actions = actions,
                    .statuses = statuses,
                    .count = count};
  hy_object_acquire(&stream->object);
  for (int i = 0; i < count; i++) {
    hy_request *request = op->requests[i] = hy_object_from_handle(handles[i], HY_KIND_REQUEST);
    if (request == NULL) continue;
    hy_object_acquire(&request->object);
    if (actions == STARTS && request->kind == &promise_kind) op->trigger.may_continue = NULL;
  }
  return hy_device->trigger_add(stream->cuda, &op->trigger);
}

static int open_stream(const hy_scope *scope, hy_stream **out) {
  int err = hy_stream_of(scope, out);
  return err != MPI_SUCCESS ? err : hy_stream_take_error(*out);
}

/* Takes over the reference on the persistent request. */
static int enqueue_whole(hy_stream *stream, hy_request *request, MPI_Status *status) {
  int err = enqueue(stream, STARTS | WAITS, 1, (MPI_Request[]){(MPI_Request)request}, status);
  hy_object_release(&request->object);
  return err;
}

int hy_p2p_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                   MPI_Status *status) {
  hy_stream *stream = NULL;
  hy_request *request = NULL;
  int err = open_stream(&comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_p2p_init(mode, data, rank, tag, comm, &request);
  return err != MPI_SUCCESS ? err : enqueue_whole(stream, request, status);
}

int hy_coll_enqueue(const hy_coll_call *call) {
  hy_stream *stream = NULL;
  hy_request *request = NULL;
  int err = open_stream(&call->comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_coll_init_alone(call, &request);
  return err != MPI_SUCCESS ? err : enqueue_whole(stream, request, MPI_STATUS_IGNORE);
}

int hy_p2p_start_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                         hy_request **out) {
  hy_stream *stream = NULL;
  hy_request *inner = NULL;
  int err = open_stream(&comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_p2p_init(mode, data, rank, tag, comm, &inner);
  if (err != MPI_SUCCESS) return err;
  promise *self = hy_allocate_or_abort(sizeof *self);
  hy_request_init(&self->request, &promise_kind, &comm->scope, destroy_promise);
  self->request.active = true;
  self->inner = inner;
  err = enqueue(stream, STARTS, 1, (MPI_Request[]){(MPI_Request)self}, MPI_STATUSES_IGNORE);
  if (err == MPI_SUCCESS)
    *out = &self->request;
  else
    hy_object_release(&self->request.object);
  return err;
}

/* Leaves *out NULL if all the requests are null. */
static int stream_of_requests(int count, const MPI_Request *handles, bool starting, hy_stream **out) {
  for (int i = 0; i < count; i++) {
    const hy_request *request = hy_object_from_handle(handles[i], HY_KIND_REQUEST);
    hy_stream *stream = NULL;
    if (!starting && handles[i] == MPI_REQUEST_NULL) continue;
    if (request == NULL)
      return hy_fail(MPI_ERR_REQUEST, "request %d is %p, which is no request", i, (void *)handles[i]);
    if (starting && request->kind->start == NULL)
      return hy_fail(MPI_ERR_REQUEST, "request %d is not persistent", i);
    if (request->kind != &promise_kind && request->kind->start == NULL)
      return hy_fail(MPI_ERR_REQUEST, "request %d is neither persistent nor from an _enqueue call", i);
    int err = hy_stream_of(request->scope, &stream);
    if (err == MPI_SUCCESS && *out != NULL && stream != *out)
      err = hy_fail(MPI_ERR_REQUEST, "request %d belongs to another stream than those before it", i);
    if (err == MPI_SUCCESS) err = hy_stream_take_error(stream);
    if (err != MPI_SUCCESS) {
      hy_error_blame(request->scope);
      return err;
    }
    *out = stream;
  }
  return MPI_SUCCESS;
}

int hy_startall_enqueue(int count, const MPI_Request *handles) {
  hy_stream *stream = NULL;
  int err = stream_of_requests(count, handles, true, &stream);
  return err != MPI_SUCCESS || stream == NULL ? err
                                              : enqueue(stream, STARTS, count, handles, MPI_STATUSES_IGNORE);
}

int hy_waitall_enqueue(int count, MPI_Request *handles, MPI_Status *statuses) {
  hy_stream *stream = NULL;
  int err = stream_of_requests(count, handles, false, &stream);
  if (err != MPI_SUCCESS) return err;
  if (stream == NULL) return hy_complete_all(HY_WAIT, count, handles, NULL, statuses);
  err = enqueue(stream, WAITS, count, handles, statuses);
  for (int i = 0; i < count && err == MPI_SUCCESS; i++) {
    hy_request *request = hy_object_from_handle(handles[i], HY_KIND_REQUEST);
    if (request == NULL || request->kind != &promise_kind) continue;
    hy_object_release(&request->object);
    handles[i] = MPI_REQUEST_NULL;
  }
  return err;
}
