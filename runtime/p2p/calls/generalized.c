/* Generalized requests (MPI-5.0 13.2). */
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/p2p/calls/completion.h"

typedef struct generalized {
  hy_request request;
  MPI_Grequest_query_function *query;
  MPI_Grequest_free_function *release; /* NULL once it has run */
  MPI_Grequest_cancel_function *cancel;
  void *state;
} generalized;

static int blame_callback(int err, const char *name) {
  return err == MPI_SUCCESS ? err : hy_fail(err, "the request's %s returned %d", name, err);
}

static int release_state(generalized *self) {
  MPI_Grequest_free_function *release = self->release;
  self->release = NULL;
  return release != NULL ? blame_callback(release(self->state), "free_fn") : MPI_SUCCESS;
}

static void destroy(hy_object *object) {
  release_state((generalized *)object);
  free(object);
}

static int query(hy_request *request, bool last) {
  generalized *self = (generalized *)request;
  MPI_Status status = {0};
  hy_status_write(&request->status, &status);
  int err = self->query != NULL ? blame_callback(self->query(self->state, &status), "query_fn") : MPI_SUCCESS;
  request->status = (hy_status){status.MPI_SOURCE, status.MPI_TAG, MPI_SUCCESS,
                                status.MPI_internal[HY_STATUS_CANCELLED] != 0, hy_status_bytes(&status)};
  int release_err = last ? release_state(self) : MPI_SUCCESS;
  return release_err != MPI_SUCCESS ? release_err : err;
}

static int cancel(hy_request *request) {
  generalized *self = (generalized *)request;
  return self->cancel != NULL ? blame_callback(self->cancel(self->state, request->done), "cancel_fn")
                              : MPI_SUCCESS;
}

static const hy_request_kind kind = {
    .name = "generalized", .cancel = cancel, .query = query, .may_free_active = true};

int hy_grequest_start(MPI_Grequest_query_function *query_fn, MPI_Grequest_free_function *free_fn,
                      MPI_Grequest_cancel_function *cancel_fn, void *state, hy_request **out) {
  generalized *self = malloc(sizeof *self);
  if (self == NULL) return hy_fail_memory("a request");
  *self = (generalized){.query = query_fn, .release = free_fn, .cancel = cancel_fn, .state = state};
  hy_request_init(&self->request, &kind, NULL, destroy);
  hy_request_activate(&self->request);
  *out = &self->request;
  return MPI_SUCCESS;
}

int hy_grequest_complete(hy_request *request) {
  if (request->kind != &kind)
    return hy_fail(MPI_ERR_REQUEST, "request is a %s request, not a generalized one", request->kind->name);
  if (request->done) return hy_fail(MPI_ERR_REQUEST, "the generalized request is already complete");
  hy_request_complete(request, MPI_SUCCESS);
  return MPI_SUCCESS;
}
