#include "runtime/object/errors/error_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

#define CLASS(code, meaning) \
  { code, meaning " (" #code ")" }
static const struct {
  int code;
  const char *text;
} predefined[] = {
    CLASS(MPI_SUCCESS, "no error"),
    CLASS(MPI_ERR_BUFFER, "invalid buffer"),
    CLASS(MPI_ERR_COUNT, "invalid count"),
    CLASS(MPI_ERR_TYPE, "invalid datatype"),
    CLASS(MPI_ERR_TAG, "invalid tag"),
    CLASS(MPI_ERR_COMM, "invalid communicator"),
    CLASS(MPI_ERR_RANK, "invalid rank"),
    CLASS(MPI_ERR_REQUEST, "invalid request"),
    CLASS(MPI_ERR_ROOT, "invalid root"),
    CLASS(MPI_ERR_GROUP, "invalid group"),
    CLASS(MPI_ERR_OP, "invalid operation"),
    CLASS(MPI_ERR_TOPOLOGY, "invalid topology"),
    CLASS(MPI_ERR_DIMS, "invalid dimensions"),
    CLASS(MPI_ERR_ARG, "invalid argument"),
    CLASS(MPI_ERR_UNKNOWN, "unknown error"),
    CLASS(MPI_ERR_TRUNCATE, "message truncated"),
    CLASS(MPI_ERR_OTHER, "other error"),
    CLASS(MPI_ERR_INTERN, "internal error"),
    CLASS(MPI_ERR_PENDING, "request still pending"),
    CLASS(MPI_ERR_IN_STATUS, "error in a status"),
    CLASS(MPI_ERR_ACCESS, "permission denied"),
    CLASS(MPI_ERR_AMODE, "invalid access mode"),
    CLASS(MPI_ERR_ASSERT, "invalid assertion"),
    CLASS(MPI_ERR_BAD_FILE, "invalid file name"),
    CLASS(MPI_ERR_BASE, "invalid base address"),
    CLASS(MPI_ERR_CONVERSION, "data conversion failed"),
    CLASS(MPI_ERR_DISP, "invalid displacement"),
    CLASS(MPI_ERR_DUP_DATAREP, "data representation already defined"),
    CLASS(MPI_ERR_FILE_EXISTS, "file exists"),
    CLASS(MPI_ERR_FILE_IN_USE, "file in use"),
    CLASS(MPI_ERR_FILE, "invalid file"),
    CLASS(MPI_ERR_INFO_KEY, "invalid info key"),
    CLASS(MPI_ERR_INFO_NOKEY, "no such info key"),
    CLASS(MPI_ERR_INFO_VALUE, "invalid info value"),
    CLASS(MPI_ERR_INFO, "invalid info object"),
    CLASS(MPI_ERR_IO, "I/O error"),
    CLASS(MPI_ERR_KEYVAL, "invalid attribute key"),
    CLASS(MPI_ERR_LOCKTYPE, "invalid lock type"),
    CLASS(MPI_ERR_NAME, "unknown service name"),
    CLASS(MPI_ERR_NO_MEM, "no memory"),
    CLASS(MPI_ERR_NOT_SAME, "arguments differ between processes"),
    CLASS(MPI_ERR_NO_SPACE, "no space left"),
    CLASS(MPI_ERR_NO_SUCH_FILE, "no such file"),
    CLASS(MPI_ERR_PORT, "invalid port"),
    CLASS(MPI_ERR_QUOTA, "quota exceeded"),
    CLASS(MPI_ERR_READ_ONLY, "read-only file"),
    CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached"),
    CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window"),
    CLASS(MPI_ERR_RMA_RANGE, "access outside a window"),
    CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared"),
    CLASS(MPI_ERR_RMA_SYNC, "wrong window synchronisation"),
    CLASS(MPI_ERR_SERVICE, "invalid service name"),
    CLASS(MPI_ERR_SIZE, "invalid size"),
    CLASS(MPI_ERR_SPAWN, "processes cannot be started"),
    CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation"),
    CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation"),
    CLASS(MPI_ERR_WIN, "invalid window"),
    CLASS(MPI_ERR_RMA_FLAVOR, "wrong kind of window"),
    CLASS(MPI_ERR_PROC_ABORTED, "a process has aborted"),
    CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large"),
    CLASS(MPI_ERR_SESSION, "invalid session"),
    CLASS(MPI_ERR_ERRHANDLER, "invalid error handler"),
    CLASS(MPI_ERR_ABI, "ABI error"),
    CLASS(MPI_T_ERR_CANNOT_INIT, "the tools interface cannot start"),
    CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now"),
    CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tools interface is not initialised"),
    CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported"),
    CLASS(MPI_T_ERR_MEMORY, "no memory"),
    CLASS(MPI_T_ERR_INVALID, "invalid use of the tools interface"),
    CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index"),
    CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item"),
    CLASS(MPI_T_ERR_INVALID_SESSION, "invalid session"),
    CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle"),
    CLASS(MPI_T_ERR_INVALID_NAME, "unknown name"),
    CLASS(MPI_T_ERR_OUT_OF_HANDLES, "no more handles"),
    CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "no more sessions"),
    CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now"),
    CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable can never be set"),
    CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written"),
    CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped"),
    CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once"),
    CLASS(MPI_ERR_LASTCODE, "last predefined code"),
};

/* A code that the user added. It is a class if it is its own class, and has been removed if its class is 0.
 */
typedef struct added {
  int error_class;
  int members; /* of a class: its other codes */
  char *text;
} added;

enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };
static added *additions;
static int addition_count, addition_capacity;
static int last_class = MPI_ERR_LASTCODE; /* attribute queries read it while any thread may add codes */

static const char *predefined_text(int code) {
  for (size_t i = 0; i < HY_LENGTH(predefined); i++)
    if (predefined[i].code == code) return predefined[i].text;
  return NULL;
}

static added *find_added(int code) {
  if (code < FIRST_ADDED || code - FIRST_ADDED >= addition_count) return NULL;
  return additions[code - FIRST_ADDED].error_class != 0 ? &additions[code - FIRST_ADDED] : NULL;
}

static int unknown(int code) { return hy_fail(MPI_ERR_ARG, "%d is not an error code", code); }

static int not_added(int code, const char *noun) {
  return hy_fail(MPI_ERR_ARG, "%d is not an error %s that the application added", code, noun);
}

bool hy_error_known(int errorcode) {
  return predefined_text(errorcode) != NULL || find_added(errorcode) != NULL;
}

int hy_error_last_used(void) { return __atomic_load_n(&last_class, __ATOMIC_RELAXED); }

static void note_last_class(void) {
  int code = MPI_ERR_LASTCODE + addition_count;
  while (code >= FIRST_ADDED && additions[code - FIRST_ADDED].error_class != code) code--;
  __atomic_store_n(&last_class, code, __ATOMIC_RELAXED);
}

int hy_error_class(int errorcode, int *errorclass) {
  if (!hy_error_known(errorcode)) return unknown(errorcode);
  const added *code = find_added(errorcode);
  *errorclass = code != NULL ? code->error_class : errorcode;
  return MPI_SUCCESS;
}

int hy_error_string(int errorcode, char *string, int *resultlen) {
  if (!hy_error_known(errorcode)) return unknown(errorcode);
  const added *code = find_added(errorcode);
  const char *text = code != NULL ? code->text : predefined_text(errorcode);
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(errorcode, cause, sizeof cause);
  int length = snprintf(string, MPI_MAX_ERROR_STRING, "%s%s%s", text != NULL ? text : "",
                        cause[0] != '\0' ? ": " : "", cause);
  *resultlen = (int)hy_min(length, MPI_MAX_ERROR_STRING - 1);
  return MPI_SUCCESS;
}

static int add(int error_class, int *code) {
  if (addition_count == addition_capacity) {
    int capacity = 2 * addition_capacity + 16;
    added *grown = realloc(additions, capacity * sizeof *grown);
    if (grown == NULL) return hy_fail_memory("an error code");
    additions = grown;
    addition_capacity = capacity;
  }
  additions[addition_count] = (added){error_class, 0, NULL};
  *code = FIRST_ADDED + addition_count++;
  if (error_class == *code) note_last_class();
  return MPI_SUCCESS;
}

int hy_add_error_class(int *errorclass) { return add(FIRST_ADDED + addition_count, errorclass); }

int hy_add_error_code(int errorclass, int *errorcode) {
  int its_class = MPI_SUCCESS;
  if (hy_error_class(errorclass, &its_class) != MPI_SUCCESS || its_class != errorclass ||
      errorclass == MPI_SUCCESS)
    return hy_fail(MPI_ERR_ARG, "errorclass is %d, which is not an error class", errorclass);
  int err = add(errorclass, errorcode);
  added *parent = find_added(errorclass);
  if (err == MPI_SUCCESS && parent != NULL) parent->members++;
  return err;
}

int hy_add_error_string(int errorcode, const char *string) {
  added *code = find_added(errorcode);
  if (code == NULL) return not_added(errorcode, "code or class");
  if (strnlen(string, MPI_MAX_ERROR_STRING) == MPI_MAX_ERROR_STRING)
    return hy_fail(MPI_ERR_ARG, "string is over %d characters", MPI_MAX_ERROR_STRING - 1);
  char *copy = strdup(string);
  if (copy == NULL) return hy_fail_memory("an error string");
  free(code->text);
  code->text = copy;
  return MPI_SUCCESS;
}

int hy_remove_error_string(int errorcode) {
  added *code = find_added(errorcode);
  if (code == NULL) return not_added(errorcode, "code or class");
  if (code->text == NULL) return hy_fail(MPI_ERR_ARG, "error code %d has no string", errorcode);
  free(code->text);
  code->text = NULL;
  return MPI_SUCCESS;
}

static int remove_added(int number, bool is_class) {
  added *code = find_added(number);
  if (code == NULL || (code->error_class == number) != is_class)
    return not_added(number, is_class ? "class" : "code");
  if (code->text != NULL)
    return hy_fail(MPI_ERR_ARG, "%d still has an error string: remove that first", number);
  if (code->members > 0)
    return hy_fail(MPI_ERR_ARG, "error class %d still has %d codes", number, code->members);
  added *parent = find_added(code->error_class);
  if (!is_class && parent != NULL) parent->members--;
  code->error_class = 0;
  while (addition_count > 0 && additions[addition_count - 1].error_class == 0) addition_count--;
  note_last_class();
  return MPI_SUCCESS;
}

int hy_remove_error_class(int errorclass) { return remove_added(errorclass, true); }

int hy_remove_error_code(int errorcode) { return remove_added(errorcode, false); }
