#include "runtime/object/scope.h"

#include <string.h>

#include "runtime/object/attribute.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/session.h"

hy_scope hy_file_defaults = {.object = {HY_KIND_FILE, HY_ABI_VALUE(MPI_FILE_NULL), 1, NULL},
                             .worker = &hy_workers[0],
                             .errhandler = &hy_errors_return};

void hy_scope_init(hy_scope *scope, hy_kind kind, void (*destroy)(hy_object *), hy_errhandler *errhandler,
                   hy_session *session) {
  hy_object_init(&scope->object, kind, destroy);
  scope->worker = hy_main_worker();
  scope->errhandler = errhandler;
  scope->session = session;
  scope->attributes.newest = NULL;
  scope->name[0] = '\0';
  hy_object_acquire(&errhandler->object);
  if (session != NULL) hy_object_acquire(&session->scope.object);
}

void hy_scope_deinit(hy_scope *scope) {
  hy_attributes_drop(&scope->attributes);
  hy_object_release(&scope->errhandler->object);
  if (scope->session != NULL) hy_object_release(&scope->session->scope.object);
}

int hy_name_set(char *name, const char *text) {
  size_t length = strnlen(text, MPI_MAX_OBJECT_NAME - 1);
  while (length > 0 && text[length - 1] == ' ') length--;
  memcpy(name, text, length);
  name[length] = '\0';
  return MPI_SUCCESS;
}

int hy_name_get(const char *name, char *text, int *length) {
  *length = (int)strlen(name);
  memcpy(text, name, *length + 1);
  return MPI_SUCCESS;
}
