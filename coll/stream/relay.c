#include "coll/stream/relay.h"

#include <stdlib.h>

#include "coll/stream/pairing.h"
#include "coll/stream/prequest.h"
#include "coll/stream/staged.h"
#include "coll/stream/watch.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/p2p/calls/completion.h"

/* What happens at one trigger. */
typedef struct operation {
  hy_trigger trigger;
  hy_stream *stream;
  hy_watch watch; /* while the stream waits */
  int actions;
  int count, finished;
  hy_relayed items[]; /* references */
} operation;

/* No call is there to return it. A fatal handler runs now, and any other at the stream's next call. */
static HY_COLD void report(const operation *op, hy_scope *scope, int err) {
  if (scope != NULL && scope->errhandler->function == NULL && scope->errhandler != &hy_errors_return) {
    HY_ENTER(op->watch.call, HY_LOCK_NONE);
    hy_error_raise(scope, err, op->watch.call);
  }
  hy_error_note(&op->stream->err, &op->stream->cause, err);
}

static void fire(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  op->finished = 0;
  for (int i = 0; i < op->count && (op->actions & HY_STARTS) != 0; i++) {
    hy_request *request = op->items[i].request;
    int err = hy_staged_program(request) != NULL ? hy_staged_start(request) : hy_start(&request);
    if (err != MPI_SUCCESS) report(op, request->scope, err);
  }
  if ((op->actions & HY_WAITS) != 0) hy_watch_add(&op->watch);
}

static int collect(hy_request *request) {
  request->active = false;
  return hy_request_outcome(request, true);
}

static void finish(operation *op, const hy_relayed *item) {
  hy_request *request = item->request;
  hy_prequest *prequest = hy_prequest_of(request);
  if (hy_staged_program(request) != NULL) hy_staged_leave_to_stream(request);
  if (prequest != NULL) hy_prequest_leave_to_stream(prequest);
  bool active = request->active;
  int err = active ? collect(request) : MPI_SUCCESS;
  hy_status_write(active ? &request->status : &HY_STATUS_EMPTY, item->status);
  if (item->status != MPI_STATUS_IGNORE) item->status->MPI_ERROR = err;
  if (err != MPI_SUCCESS) report(op, request->scope, err);
}

static bool may_continue(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  for (; op->finished < op->count && (op->actions & HY_WAITS) != 0; op->finished++) {
    const hy_relayed *item = &op->items[op->finished];
    if (item->request->active && !item->request->done) return false;
    finish(op, item);
  }
  hy_watch_remove(&op->watch);
  return true;
}

static hy_request *look(hy_watch *watch, uint64_t *state) {
  const operation *op = HY_CONTAINER(watch, operation, watch);
  *state = op->finished;
  return op->items[op->finished].request;
}

static void destroy(hy_trigger *trigger) {
  operation *op = HY_CONTAINER(trigger, operation, trigger);
  for (int i = 0; i < op->count; i++) hy_object_release(&op->items[i].request->object);
  hy_object_release(&op->stream->object);
  free(op);
}

/* The stream waits at the start of a user's persistent request, so that later kernels, and the host once it
 * has synchronised, find it active. */
int hy_relay_add(hy_stream *stream, int actions, const hy_relayed *requests, int count) {
  operation *op = malloc(sizeof *op + count * sizeof *requests);
  if (op == NULL) return hy_fail_memory("a stream-ordered operation");
  *op = (operation){.trigger = {.fire = fire, .destroy = destroy},
                    .stream = stream,
                    .watch = {.look = look, .call = hy_thread.call},
                    .actions = actions,
                    .count = count};
  hy_object_acquire(&stream->object);
  for (int i = 0; i < count; i++) {
    hy_request *request = requests[i].request;
    op->items[i] = requests[i];
    hy_object_acquire(&request->object);
    if (actions != HY_STARTS || !(hy_staged_is_once(request) || hy_is_pairing(request)))
      op->trigger.may_continue = may_continue;
  }
  return hy_device->trigger_add(stream->cuda, &op->trigger);
}
