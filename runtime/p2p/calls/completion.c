#include "runtime/p2p/calls/completion.h"

#include "runtime/base/error.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/progress.h"
#include "runtime/memory/device.h"
#include "runtime/object/errors/errhandler.h"

static void write_empty(MPI_Status *status) {
  hy_status_write(&HY_STATUS_EMPTY, status);
  if (status != MPI_STATUS_IGNORE) status->MPI_ERROR = MPI_SUCCESS;
}

static MPI_Status *status_at(MPI_Status *statuses, int i) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : &statuses[i];
}

/* For an array that check_all has passed. NULL stands for a null or inactive request. */
static hy_request *active_at(const MPI_Request *requests, int i) {
  hy_request *request = (hy_request *)requests[i];
  return requests[i] != MPI_REQUEST_NULL && request->active ? request : NULL;
}

static int check_all(int count, const MPI_Request *requests) {
  for (int i = 0; i < count; i++)
    if (HY_UNLIKELY(hy_object_from_handle(requests[i], HY_KIND_REQUEST) == NULL) &&
        requests[i] != MPI_REQUEST_NULL)
      return hy_fail(MPI_ERR_REQUEST, "array_of_requests[%d] is %p, which is no request", i,
                     (void *)requests[i]);
  return MPI_SUCCESS;
}

/* Reports a finished request. Unless peeking, it ends it too, and then *request may become NULL. */
static inline int collect(hy_manner manner, hy_request **handle, MPI_Status *status) {
  hy_request *request = *handle;
  int err = hy_request_outcome(request, manner != HY_PEEK);
  hy_status_write(&request->status, status);
  if (HY_UNLIKELY(err != MPI_SUCCESS)) hy_error_blame(request->scope);
  if (manner == HY_PEEK) {
    request->seen_done = true;
    return err;
  }
  request->active = request->kind->is_shared;
  if (request->kind->start == NULL) {
    *handle = NULL;
    hy_object_release_locked(&request->object);
  }
  return err;
}

static inline int collect_at(hy_manner manner, const MPI_Request *requests, int i, MPI_Status *status) {
  hy_request *request = (hy_request *)requests[i];
  int err = collect(manner, &request, status);
  if (request == NULL) ((MPI_Request *)requests)[i] = MPI_REQUEST_NULL; /* never when peeking */
  return err;
}

int hy_request_finish(hy_request *request, MPI_Status *status) {
  hy_stall about = {.request = request};
  HY_WAIT_ABOUT(&about, request->done);
  int err = hy_request_outcome(request, true);
  hy_status_write(&request->status, status);
  hy_object_release(&request->object);
  return err;
}

/* Makes one step of progress for a call whose condition does not hold. Returns whether to look again. */
static inline bool persist(hy_manner manner, hy_waiter *waiter, const hy_request *pending) {
  hy_stall about = {.request = pending};
  if (manner == HY_WAIT) {
    waiter->about = &about;
    hy_progress_wait(waiter);
    waiter->about = NULL;
    return true;
  }
  if (waiter->idle_steps++ > 0) return false;
  return hy_progress_test(&about);
}

static int answer(int *flag, bool value) {
  if (flag != NULL) *flag = value;
  return MPI_SUCCESS;
}

int hy_complete_one(hy_manner manner, hy_request **request, int *flag, MPI_Status *status) {
  if (*request == NULL || !(*request)->active) {
    write_empty(status);
    return answer(flag, true);
  }
  for (hy_waiter waiter = {0}; !(*request)->done;)
    if (!persist(manner, &waiter, *request)) return answer(flag, false);
  answer(flag, true);
  return collect(manner, request, status);
}

enum { NONE_DONE = -1 };

/* Returns the first finished request, NONE_DONE, or MPI_UNDEFINED if none is active. */
static int find_done(hy_manner manner, int count, const MPI_Request *requests) {
  hy_waiter waiter = {0};
  const hy_request *pending = NULL;
  do {
    for (int i = 0; i < count; i++) {
      const hy_request *request = active_at(requests, i);
      if (request != NULL && request->done) return i;
      if (pending == NULL) pending = request;
    }
    if (pending == NULL) return MPI_UNDEFINED;
  } while (persist(manner, &waiter, pending));
  return NONE_DONE;
}

int hy_complete_any(hy_manner manner, int count, const MPI_Request *requests, int *index, int *flag,
                    MPI_Status *status) {
  int err = check_all(count, requests);
  if (err != MPI_SUCCESS) return err;
  int found = find_done(manner, count, requests);
  *index = found >= 0 ? found : MPI_UNDEFINED;
  answer(flag, found != NONE_DONE);
  if (found == MPI_UNDEFINED) write_empty(status);
  return found >= 0 ? collect_at(manner, requests, found, status) : MPI_SUCCESS;
}

static HY_COLD int note_failure(int outcome, int err) {
  if (outcome == MPI_SUCCESS) {
    char cause[MPI_MAX_ERROR_STRING];
    hy_error_cause(err, cause, sizeof cause);
    hy_error_record(MPI_ERR_IN_STATUS, "a request failed: %s", cause);
  }
  return MPI_ERR_IN_STATUS;
}

/* The standard asks for MPI_ERROR only once some request has failed (MPI-5.0 3.2.5). But Open MPI and MPICH
 * always write it, and programs read it. */
static inline int note_outcome(int outcome, MPI_Status *statuses, int position, int err) {
  if (statuses != MPI_STATUSES_IGNORE) statuses[position].MPI_ERROR = err;
  return HY_LIKELY(err == MPI_SUCCESS) ? outcome : note_failure(outcome, err);
}

int hy_complete_all(hy_manner manner, int count, const MPI_Request *requests, int *flag,
                    MPI_Status *statuses) {
  int outcome = check_all(count, requests);
  if (outcome != MPI_SUCCESS) return outcome;
  hy_waiter waiter = {0};
  for (int i = 0; i < count; i++) {
    const hy_request *request = active_at(requests, i);
    while (request != NULL && !request->done)
      if (!persist(manner, &waiter, request)) return answer(flag, false);
  }
  answer(flag, true);
  for (int i = 0; i < count; i++) {
    int err = MPI_SUCCESS;
    if (active_at(requests, i) != NULL)
      err = collect_at(manner, requests, i, status_at(statuses, i));
    else
      write_empty(status_at(statuses, i));
    outcome = note_outcome(outcome, statuses, i, err);
  }
  return outcome;
}

int hy_complete_some(hy_manner manner, int count, const MPI_Request *requests, int *outcount, int *indices,
                     MPI_Status *statuses) {
  int outcome = check_all(count, requests);
  if (outcome != MPI_SUCCESS) return outcome;
  int first = find_done(manner, count, requests);
  *outcount = first == MPI_UNDEFINED ? MPI_UNDEFINED : 0;
  if (first < 0) return MPI_SUCCESS;
  /* A request that is always done first must not keep the others from moving. And since each call reads the
   * whole array, it should report all that has arrived. */
  for (int polls = 0; polls < count && hy_progress(); polls++) continue;
  for (int i = 0; i < count; i++) {
    const hy_request *request = active_at(requests, i);
    if (request == NULL || !request->done) continue;
    int position = (*outcount)++;
    indices[position] = i;
    outcome = note_outcome(outcome, statuses, position,
                           collect_at(manner, requests, i, status_at(statuses, position)));
  }
  return outcome;
}

int hy_start(hy_request **handle) {
  hy_request *request = *handle;
  if (request->kind->start == NULL)
    return hy_fail(MPI_ERR_REQUEST, "the %s request is not persistent", request->kind->name);
  if (request->active)
    return hy_fail(MPI_ERR_REQUEST, "the %s request is already active", request->kind->name);
  hy_request_activate(request);
  int err = request->kind->start(request);
  if (HY_UNLIKELY(err != MPI_SUCCESS)) {
    request->active = false;
    hy_object_release(&request->object);
  }
  return err;
}

int hy_startall(int count, const MPI_Request *requests) {
  int err = check_all(count, requests);
  for (int i = 0; i < count && err == MPI_SUCCESS; i++) {
    if (requests[i] == MPI_REQUEST_NULL)
      return hy_fail(MPI_ERR_REQUEST, "array_of_requests[%d] is MPI_REQUEST_NULL", i);
    hy_request *request = (hy_request *)requests[i];
    err = hy_start(&request);
    if (err != MPI_SUCCESS) hy_error_blame(request->scope);
  }
  return err;
}

int hy_cancel(hy_request **handle) {
  hy_request *request = *handle;
  if (request->kind->cancel == NULL)
    return hy_fail(MPI_ERR_REQUEST, "a %s request cannot be cancelled", request->kind->name);
  if (!request->active) return hy_fail(MPI_ERR_REQUEST, "the persistent request is not active");
  return request->kind->cancel(request);
}

int hy_request_free(hy_request **handle) {
  hy_request *request = *handle;
  if (request->active && !request->kind->may_free_active && !request->seen_done)
    return hy_fail(MPI_ERR_REQUEST, "a %s request cannot be freed while it is active", request->kind->name);
  *handle = NULL;
  bool maps_devices = request->maps_devices;
  hy_object_release(&request->object);
  if (maps_devices) hy_device->close_window_mappings();
  return MPI_SUCCESS;
}
