/* The calls that end in _enqueue. */
#include "coll/stream/batch.h"
#include "coll/stream/matched.h"
#include "coll/stream/prequest.h"
#include "coll/stream/staged.h"
#include "coll/stream/stream.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/p2p/calls/completion.h"

static int open_stream(const hy_scope *scope, hy_stream **out) {
  int err = hy_stream_of(scope, out);
  return err != MPI_SUCCESS ? err : hy_stream_take_error(*out);
}

/* Takes over the reference on the request, unless it is to be handed out. `out` may be NULL. */
static int enqueue_one(hy_stream *stream, int actions, hy_request *request, MPI_Status *status,
                       hy_request **out) {
  hy_batch batch = {.stream = stream, .actions = actions};
  hy_batch_add(&batch, request, status);
  int err = hy_batch_submit(&batch);
  if (err == MPI_SUCCESS && out != NULL)
    *out = request;
  else
    hy_object_release(&request->object);
  return err;
}

int hy_p2p_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                   MPI_Status *status) {
  hy_stream *stream = NULL;
  hy_request *request = NULL;
  int err = open_stream(&comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_staged_p2p(stream, true, mode, data, rank, tag, comm, &request);
  return err != MPI_SUCCESS ? err : enqueue_one(stream, HY_STARTS | HY_WAITS, request, status, NULL);
}

int hy_coll_enqueue(const hy_coll_call *call) {
  hy_stream *stream = NULL;
  hy_request *request = NULL;
  int err = open_stream(&call->comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_staged_collective(stream, true, call, &request);
  return err != MPI_SUCCESS ? err
                            : enqueue_one(stream, HY_STARTS | HY_WAITS, request, MPI_STATUS_IGNORE, NULL);
}

int hy_p2p_start_enqueue(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                         hy_request **out) {
  hy_stream *stream = NULL;
  hy_request *request = NULL;
  int err = open_stream(&comm->scope, &stream);
  if (err == MPI_SUCCESS) err = hy_staged_p2p(stream, true, mode, data, rank, tag, comm, &request);
  return err != MPI_SUCCESS ? err : enqueue_one(stream, HY_STARTS, request, MPI_STATUS_IGNORE, out);
}

static hy_request *request_at(const MPI_Request *handles, int i) {
  return hy_object_from_handle(handles[i], HY_KIND_REQUEST);
}

static int check_matched(hy_matched *matched, int i, bool starting) {
  if (matched->started == starting)
    return hy_fail(MPI_ERR_REQUEST,
                   starting ? "request %d is already active" : "request %d has not been started", i);
  int err = hy_matched_settle(matched);
  return err != MPI_SUCCESS || matched->prequest == NULL ? err
                                                         : hy_prequest_check(matched->prequest, starting);
}

/* `*stream` is that of the requests before it, or NULL. */
static int check_request(const MPI_Request *handles, int i, bool starting, hy_stream **stream) {
  hy_request *request = request_at(handles, i);
  if (request == NULL)
    return hy_fail(MPI_ERR_REQUEST, "request %d is %p, which is no request", i, (void *)handles[i]);
  if (starting && request->kind->start == NULL)
    return hy_fail(MPI_ERR_REQUEST, "request %d is not persistent", i);
  if (!hy_staged_is_once(request) && request->kind->start == NULL)
    return hy_fail(MPI_ERR_REQUEST, "request %d is neither persistent nor from an _enqueue call", i);
  hy_stream *before = *stream;
  int err = hy_stream_of(request->scope, stream);
  if (err == MPI_SUCCESS && before != NULL && *stream != before)
    err = hy_fail(MPI_ERR_REQUEST, "request %d belongs to another stream than those before it", i);
  if (err == MPI_SUCCESS) err = hy_stream_take_error(*stream);
  if (err == MPI_SUCCESS && hy_matched_of(request) != NULL)
    err = check_matched(hy_matched_of(request), i, starting);
  if (err == MPI_SUCCESS && hy_prequest_of(request) != NULL)
    err = hy_prequest_check(hy_prequest_of(request), starting);
  if (err != MPI_SUCCESS) hy_error_blame(request->scope);
  return err;
}

static void set_started(hy_request *request, bool started) {
  hy_matched *matched = request != NULL ? hy_matched_of(request) : NULL;
  if (matched != NULL) hy_matched_set_started(matched, started);
}

/* Each request changes its state once it has passed, which catches one that is listed twice. A failure undoes
 * that. It leaves *stream NULL if all the requests are null. */
static int check_requests(int count, const MPI_Request *handles, bool starting, hy_stream **stream) {
  for (int i = 0; i < count; i++) {
    if (!starting && handles[i] == MPI_REQUEST_NULL) continue;
    int err = check_request(handles, i, starting, stream);
    if (err != MPI_SUCCESS) {
      while (i-- > 0) set_started(request_at(handles, i), !starting);
      return err;
    }
    set_started(request_at(handles, i), starting);
  }
  return MPI_SUCCESS;
}

int hy_startall_enqueue(int count, const MPI_Request *handles) {
  hy_batch batch = {.actions = HY_STARTS};
  int err = check_requests(count, handles, true, &batch.stream);
  if (err != MPI_SUCCESS || batch.stream == NULL) return err;
  for (int i = 0; i < count; i++) hy_batch_add(&batch, request_at(handles, i), MPI_STATUS_IGNORE);
  return hy_batch_submit(&batch);
}

int hy_waitall_enqueue(int count, MPI_Request *handles, MPI_Status *statuses) {
  hy_batch batch = {.actions = HY_WAITS};
  int err = check_requests(count, handles, false, &batch.stream);
  if (err != MPI_SUCCESS) return err;
  for (int i = 0; i < count; i++) {
    MPI_Status *status = statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[i];
    hy_request *request = request_at(handles, i);
    if (request != NULL)
      hy_batch_add(&batch, request, status);
    else
      hy_complete_one(HY_WAIT, &request, NULL, status);
  }
  if (batch.stream != NULL) err = hy_batch_submit(&batch);
  for (int i = 0; i < count && err == MPI_SUCCESS; i++) {
    hy_request *request = request_at(handles, i);
    if (request == NULL || !hy_staged_is_once(request)) continue;
    hy_object_release(&request->object);
    handles[i] = MPI_REQUEST_NULL;
  }
  return err;
}
