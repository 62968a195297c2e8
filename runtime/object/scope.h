/* runtime/object/scope.h: what communicators, windows, files and sessions share: a name and an error handler.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/object/object.h"

/* Acquires the handler and the session, which may be NULL. The scope starts with one reference. */
void hy_scope_init(hy_scope *scope, hy_kind kind, void (*destroy)(hy_object *), hy_errhandler *errhandler,
                   hy_session *session);
/* For `destroy` to call. The call that frees the user's handle has run hy_attributes_clear before. */
void hy_scope_deinit(hy_scope *scope);

/* Stands for MPI_FILE_NULL: it holds the handler that new files start with. */
extern hy_scope hy_file_defaults;

/* Copies a name into MPI_MAX_OBJECT_NAME bytes, cut to fit and without its trailing blanks. */
int hy_name_set(char *name, const char *text);
int hy_name_get(const char *name, char *text, int *length);
