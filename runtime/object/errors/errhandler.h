/* runtime/object/errors/errhandler.h: error handlers, and the choice of the one that an error goes to
 * (MPI-5.0 9.3). Only entry points raise. Other code returns the class. Threads: the caller holds the process
 * lock. */
#pragma once
#include "runtime/object/object.h"

struct hy_errhandler {
  hy_object object;
  hy_kind serves; /* the kind of object that a user's function is for */
  hy_function *function;
  hy_language language;
};

extern hy_errhandler hy_errors_are_fatal, hy_errors_abort, hy_errors_return;

/* Sends the error that the current call is about to return to `scope`, whatever the call's arguments say. For
 * a failed request or message, which may be gone by then: it holds a reference. The first scope wins, and
 * NULL changes nothing. Call it only if the call will fail. */
HY_COLD void hy_error_blame(hy_scope *scope);

/* End a failed entry point: they do its hy_leave, run the handler and return `err`. A NULL scope or handler
 * means that of MPI_COMM_SELF (of MPI_COMM_WORLD until the program sets one there), or outside the world
 * model the initial handler. */
HY_COLD int hy_error_raise(hy_scope *scope, int err, const char *call);
/* For a call that failed to make an object of that kind. */
HY_COLD int hy_error_raise_with(const hy_errhandler *errhandler, hy_kind kind, int err, const char *call);

/* The handler that the launcher asked for. After a failure it is the fatal one. */
int hy_errhandler_initial(hy_errhandler **out);

int hy_errhandler_create(hy_kind serves, hy_language language, hy_function *function, hy_errhandler **out);
int hy_errhandler_free(hy_errhandler **errhandler);
/* Fails unless the handler may be put on an object of that kind. */
int hy_errhandler_check(const hy_errhandler *errhandler, hy_kind kind);
int hy_errhandler_call(hy_scope *scope, int errorcode);

int hy_scope_set_errhandler(hy_scope *scope, hy_errhandler *errhandler);
int hy_scope_get_errhandler(const hy_scope *scope, hy_errhandler **out);
