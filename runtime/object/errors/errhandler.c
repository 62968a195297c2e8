#include "runtime/object/errors/errhandler.h"

#include <stdio.h>
#include <strings.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/object/errors/error_code.h"
#include "runtime/object/kinds/comm.h"

#define PREDEFINED(handle)                                          \
  {                                                                 \
    .object = { HY_KIND_ERRHANDLER, HY_ABI_VALUE(handle), 1, NULL } \
  }
hy_errhandler hy_errors_are_fatal = PREDEFINED(MPI_ERRORS_ARE_FATAL);
hy_errhandler hy_errors_abort = PREDEFINED(MPI_ERRORS_ABORT);
hy_errhandler hy_errors_return = PREDEFINED(MPI_ERRORS_RETURN);

static hy_pool pool = HY_POOL_INIT(sizeof(hy_errhandler));
static HY_THREAD_LOCAL hy_scope *blamed;
static bool self_has_handler;

static void destroy(hy_object *object) { hy_pool_release_any_time(&pool, object); }

int hy_errhandler_create(hy_kind serves, hy_language language, hy_function *function, hy_errhandler **out) {
  hy_errhandler *errhandler = hy_pool_acquire_any_time(&pool);
  if (errhandler == NULL) return hy_fail_memory("an error handler");
  *errhandler = (hy_errhandler){.serves = serves, .function = function, .language = language};
  hy_object_init(&errhandler->object, HY_KIND_ERRHANDLER, destroy);
  *out = errhandler;
  return MPI_SUCCESS;
}

int hy_errhandler_free(hy_errhandler **errhandler) {
  hy_object_release(&(*errhandler)->object);
  *errhandler = NULL;
  return MPI_SUCCESS;
}

int hy_errhandler_check(const hy_errhandler *errhandler, hy_kind kind) {
  if (errhandler->function == NULL || errhandler->serves == kind) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ERRHANDLER, "errhandler was made for %s, not %s", hy_kind_noun(errhandler->serves),
                 hy_kind_noun(kind));
}

int hy_scope_set_errhandler(hy_scope *scope, hy_errhandler *errhandler) {
  int err = hy_errhandler_check(errhandler, scope->object.kind);
  if (err != MPI_SUCCESS) return err;
  hy_object_acquire(&errhandler->object);
  hy_object_release(&scope->errhandler->object);
  scope->errhandler = errhandler;
  self_has_handler |= scope == (hy_scope *)hy_comm_self;
  return MPI_SUCCESS;
}

int hy_scope_get_errhandler(const hy_scope *scope, hy_errhandler **out) {
  hy_object_acquire(&scope->errhandler->object);
  *out = scope->errhandler;
  return MPI_SUCCESS;
}

int hy_errhandler_initial(hy_errhandler **out) {
  const char *name = hy_job_asked("mpi_initial_errhandler");
  *out = &hy_errors_are_fatal;
  if (name == NULL || name[0] == '\0' || strcasecmp(name, "mpi_errors_are_fatal") == 0) return MPI_SUCCESS;
  if (strcasecmp(name, "mpi_errors_abort") == 0) {
    *out = &hy_errors_abort;
  } else if (strcasecmp(name, "mpi_errors_return") == 0) {
    *out = &hy_errors_return;
  } else {
    return hy_fail(MPI_ERR_ARG,
                   "the initial error handler is \"%s\", not mpi_errors_are_fatal, mpi_errors_abort or "
                   "mpi_errors_return",
                   name);
  }
  return MPI_SUCCESS;
}

/* A subset of the job cannot be ended alone, so MPI_ERRORS_ABORT comes here too (MPI-5.0 11.4.2). */
__attribute__((noreturn)) static void abort_with(int err, const char *call, const hy_scope *scope) {
  char text[MPI_MAX_ERROR_STRING] = "", message[2 * MPI_MAX_ERROR_STRING];
  int length = 0;
  hy_error_string(err, text, &length);
  if (length == 0) snprintf(text, sizeof text, "error code %d", err);
  const char *name = scope != NULL ? scope->name : "";
  snprintf(message, sizeof message, "%s%s%s: %s", call, name[0] != '\0' ? " on " : "", name, text);
  hy_job_fail(
      err > MPI_SUCCESS && err <= MPI_ERR_ABI ? err : MPI_ERR_UNKNOWN, message,
      hy_comm_origin(scope != NULL && scope->object.kind == HY_KIND_COMM ? (const hy_comm *)scope : NULL));
}

/* Leaves the library first: a user's function may throw, or jump away. */
static void leave_and_run(const hy_errhandler *errhandler, const hy_scope *scope, void *handle, int err,
                          const char *call) {
  hy_function *function = errhandler->function;
  if (function == NULL && errhandler != &hy_errors_return) abort_with(err, call, scope);
  bool fortran = errhandler->language != HY_C;
  hy_leave();
  if (function == NULL) return;
  if (fortran) {
    int number = hy_handle_to_int(handle);
    ((void (*)(int *, int *))function)(&number, &err);
  } else {
    ((void (*)(void *, int *, ...))function)(&handle, &err);
  }
}

void hy_error_blame(hy_scope *scope) {
  if (scope == NULL || blamed != NULL) return;
  hy_object_acquire(&scope->object);
  blamed = scope;
}

int hy_error_raise(hy_scope *scope, int err, const char *call) {
  hy_lock_process();
  hy_scope *held = blamed;
  blamed = NULL;
  if (held != NULL) scope = held;
  /* Before MPI-4.0 errors without an object went to MPI_COMM_WORLD, and most programs still set only that. */
  const hy_scope *owner =
      scope != NULL ? scope : (hy_scope *)(self_has_handler ? hy_comm_self : hy_comm_world);
  if (owner == NULL) {
    hy_errhandler *initial = NULL;
    hy_errhandler_initial(&initial);
    leave_and_run(initial, NULL, NULL, err, call);
  } else {
    leave_and_run(owner->errhandler, scope, hy_object_handle(&owner->object), err, call);
  }
  if (held != NULL) {
    HY_ENTER(call, HY_LOCK_ALL);
    hy_object_release(&held->object);
    hy_leave();
  }
  return err;
}

int hy_error_raise_with(const hy_errhandler *errhandler, hy_kind kind, int err, const char *call) {
  if (errhandler == NULL || blamed != NULL || (errhandler->function != NULL && errhandler->serves != kind))
    return hy_error_raise(NULL, err, call);
  leave_and_run(errhandler, NULL, kind == HY_KIND_COMM ? (void *)MPI_COMM_NULL : MPI_SESSION_NULL, err, call);
  return err;
}

int hy_errhandler_call(hy_scope *scope, int errorcode) {
  const char *call = hy_thread.call;
  hy_error_record(errorcode, "%s", ""); /* any cause is that of an earlier error */
  hy_error_raise(scope, errorcode, call);
  hy_enter_any_time(call, HY_LOCK_PROCESS);
  return MPI_SUCCESS;
}
