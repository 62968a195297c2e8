/* runtime/p2p/request.h: what every nonblocking operation starts with, so that one wait serves all kinds.
 * Ownership: a module embeds a hy_request as its first member, and frees the whole in object.destroy. The
 *            user's handle is one reference and a running operation is another.
 * Threads:   the caller holds the lock of the request's worker. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/object/object.h"

typedef struct hy_status {
  int source, tag, error;
  bool cancelled;
  int64_t bytes;
} hy_status;

static const hy_status HY_STATUS_EMPTY = {MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, false, 0};

/* Leaves the error alone. Field by field, for the reason given at hy_buffer_assign. */
static inline void hy_status_assign(hy_status *to, const hy_status *from) {
  to->source = from->source;
  to->tag = from->tag;
  to->cancelled = from->cancelled;
  to->bytes = from->bytes;
}

/* MPI_internal holds the byte count, then this flag. */
enum { HY_STATUS_CANCELLED = 2 };

/* Leaves MPI_ERROR alone. `out` may be MPI_STATUS_IGNORE. */
static inline void hy_status_write(const hy_status *status, MPI_Status *out) {
  if (out == MPI_STATUS_IGNORE) return;
  out->MPI_SOURCE = status->source;
  out->MPI_TAG = status->tag;
  __builtin_memcpy(out->MPI_internal, &status->bytes, sizeof status->bytes);
  out->MPI_internal[HY_STATUS_CANCELLED] = status->cancelled;
}

static inline int64_t hy_status_bytes(const MPI_Status *status) {
  int64_t bytes = 0;
  __builtin_memcpy(&bytes, status->MPI_internal, sizeof bytes);
  return bytes;
}

static inline void hy_status_set_bytes(MPI_Status *status, int64_t bytes) {
  __builtin_memcpy(status->MPI_internal, &bytes, sizeof bytes);
}

typedef struct hy_request hy_request;
struct hy_stall;

typedef struct hy_request_kind {
  const char *name; /* for messages: "collective" */
  /* Set for persistent requests only. Runs after hy_request_activate; on failure nothing has started. */
  int (*start)(hy_request *request);
  /* NULL makes cancelling an error. */
  int (*cancel)(hy_request *request);
  /* If set, runs in the user's call each time that the finished request's status is read. `last` says that
   * the request is being freed or made inactive. An error from it becomes the request's. */
  int (*query)(hy_request *request, bool last);
  bool may_free_active;
  bool is_shared; /* one finished request stands for many operations, so collecting it leaves it active */
  /* If set, says what the request waits for. */
  void (*describe)(const hy_request *request, struct hy_stall *about);
} hy_request_kind;

struct hy_request {
  hy_object object;
  const hy_request_kind *kind;
  hy_scope *scope;             /* where its errors are raised; a reference, or NULL */
  hy_worker *worker;           /* the scope's, or the main one */
  hy_completion *continuation; /* see hy_request_then */
  hy_status status;
  hy_cause cause; /* of status.error */
  bool active;    /* started, and not yet collected by a wait or test */
  bool done;
  bool seen_done;    /* MPI_Request_get_status has said so, which lets any kind be freed */
  bool maps_devices; /* it has a `persistent` buffer in device memory, so freeing it closes mappings */
};

/* The request starts inactive, with the user's reference. */
static inline void hy_request_init(hy_request *request, const hy_request_kind *kind, hy_scope *scope,
                                   void (*destroy)(hy_object *)) {
  hy_object_init(&request->object, HY_KIND_REQUEST, destroy);
  request->kind = kind;
  request->scope = scope;
  request->worker = scope != NULL ? scope->worker : hy_main_worker();
  request->continuation = NULL;
  request->active = request->done = request->seen_done = request->maps_devices = false;
  if (scope != NULL) hy_object_acquire_locked(&scope->object);
}

/* For `destroy` to call. */
static inline void hy_request_deinit(hy_request *request) {
  if (request->scope != NULL) hy_object_release_locked(&request->scope->object);
}

/* Gives it an empty status, and the running operation's reference. */
static inline void hy_request_activate(hy_request *request) {
  request->status = HY_STATUS_EMPTY;
  request->active = true;
  request->done = request->seen_done = false;
  hy_object_acquire_locked(&request->object);
}

/* Drops that reference, which may destroy the request. */
static inline void hy_request_complete(hy_request *request, int err) {
  request->status.error = err;
  if (HY_UNLIKELY(err != MPI_SUCCESS)) request->cause = hy_error_keep(err);
  request->done = true;
  hy_completion *continuation = request->continuation;
  if (HY_UNLIKELY(continuation != NULL)) {
    request->continuation = NULL;
    continuation->run(continuation, err);
  }
  hy_object_release_locked(&request->object);
}

/* Follows the HY_PENDING rule, for an active request: the completion runs when the request is done. That does
 * not collect the request. */
static inline int hy_request_then(hy_request *request, hy_completion *continuation) {
  if (request->done) return hy_error_recall(request->status.error, &request->cause);
  request->continuation = continuation;
  return HY_PENDING;
}

/* The error of a finished request, whose status is then final. `last` is as for kind->query. */
static inline int hy_request_outcome(hy_request *request, bool last) {
  int err = HY_UNLIKELY(request->kind->query != NULL) ? request->kind->query(request, last) : MPI_SUCCESS;
  return err != MPI_SUCCESS ? err : hy_error_recall(request->status.error, &request->cause);
}

/* For the library's own requests: waits, releases the request and returns its error. */
int hy_request_finish(hy_request *request, MPI_Status *status);
