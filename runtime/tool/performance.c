/* Performance variables. The library's own counters always run; a handle only remembers where they stood. */
#include <stdlib.h>

#include "runtime/tool/common.h"

typedef struct variable {
  const char *name, *help;
  int class_id;
  int figure;
} variable;

struct MPI_ABI_T_pvar_session {
  hy_link link, handles;
};

struct MPI_ABI_T_pvar_handle {
  hy_link link;
  int figure;
  uint64_t offset; /* the value, less the figure's while it is running */
  bool running, level;
};

static hy_link sessions = HY_LIST_INIT(sessions);

/* A path has two variables. The other counters follow. */
static variable variable_at(int index, char space[HY_T_NAME_BYTES]) {
#define ROW(constant, name, class, help) \
  {"halyard_" name, help, MPI_T_PVAR_CLASS_##class, HY_FIRST_COUNTER + HY_COUNTER_##constant},
  static const variable counters[] = {HY_COUNTERS(ROW)};
  if (index >= HY_T_PATH_PVARS) return counters[index - HY_T_PATH_PVARS];
  const hy_path_row *path = &hy_path_rows[index / 2];
  if (index % 2 == 0)
    return (variable){hy_t_path_name(index / 2, "_operations", space), path->help, MPI_T_PVAR_CLASS_COUNTER,
                      index};
  return (variable){hy_t_path_name(index / 2, "_bytes", space), path->help, MPI_T_PVAR_CLASS_AGGREGATE,
                    index};
}

static const char *name_of(int index, char space[HY_T_NAME_BYTES]) { return variable_at(index, space).name; }

int hy_t_pvar_get_num(int *count) { return hy_t_give_number(HY_T_PVARS, count); }

int hy_t_pvar_get_index(const char *name, int class_id, int *index) {
  char space[HY_T_NAME_BYTES];
  int found = 0, err = hy_t_find(name, HY_T_PVARS, name_of, &found);
  if (err != MPI_SUCCESS) return err;
  return variable_at(found, space).class_id == class_id ? hy_t_give_number(found, index)
                                                        : MPI_T_ERR_INVALID_NAME;
}

int hy_t_pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *class_id,
                       MPI_Datatype *type, MPI_T_enum *enumeration, char *help, int *help_length, int *bind,
                       int *readonly, int *continuous, int *atomic) {
  int err = hy_t_check_index(index, HY_T_PVARS);
  if (err != MPI_SUCCESS) return err;
  char space[HY_T_NAME_BYTES];
  variable found = variable_at(index, space);
  bool level = found.class_id == MPI_T_PVAR_CLASS_LEVEL;
  hy_t_give_text(found.name, name, name_length);
  hy_t_give_text(found.help, help, help_length);
  HY_T_GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  HY_T_GIVE(class_id, found.class_id);
  HY_T_GIVE(type, MPI_UNSIGNED_LONG_LONG);
  HY_T_GIVE(enumeration, MPI_T_ENUM_NULL);
  HY_T_GIVE(bind, MPI_T_BIND_NO_OBJECT);
  HY_T_GIVE(readonly, level);
  HY_T_GIVE(continuous, level);
  HY_T_GIVE(atomic, !level);
  return MPI_SUCCESS;
}

int hy_t_pvar_session_create(MPI_T_pvar_session *session) {
  int err = hy_t_check(session != NULL, MPI_T_ERR_INVALID);
  if (err != MPI_SUCCESS) return err;
  *session = malloc(sizeof **session);
  if (*session == NULL) return MPI_T_ERR_OUT_OF_SESSIONS;
  hy_list_init(&(*session)->handles);
  hy_list_append(&sessions, &(*session)->link);
  return MPI_SUCCESS;
}

static int check_session(MPI_T_pvar_session session) {
  return hy_t_check(hy_t_listed(&sessions, session), MPI_T_ERR_INVALID_SESSION);
}

static int check_handle(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *argument) {
  int err = check_session(session);
  if (err == MPI_SUCCESS && argument == NULL) err = MPI_T_ERR_INVALID;
  return err != MPI_SUCCESS || hy_t_listed(&session->handles, handle) ? err : MPI_T_ERR_INVALID_HANDLE;
}

int hy_t_pvar_session_free(MPI_T_pvar_session *session) {
  if (session == NULL) return hy_t_check(false, MPI_T_ERR_INVALID);
  int err = check_session(*session);
  if (err != MPI_SUCCESS) return err;
  hy_t_free_list(&(*session)->handles);
  hy_list_remove(&(*session)->link);
  free(*session);
  *session = MPI_T_PVAR_SESSION_NULL;
  return MPI_SUCCESS;
}

void hy_t_pvars_close(void) {
  HY_LIST_EACH (link, &sessions) hy_t_free_list(&((MPI_T_pvar_session)link)->handles);
  hy_t_free_list(&sessions);
}

int hy_t_pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count) {
  int err = check_session(session);
  if (err == MPI_SUCCESS) err = hy_t_check_index(index, HY_T_PVARS);
  if (err != MPI_SUCCESS) return err;
  if (handle == NULL || count == NULL) return MPI_T_ERR_INVALID;
  *handle = malloc(sizeof **handle);
  if (*handle == NULL) return MPI_T_ERR_OUT_OF_HANDLES;
  char space[HY_T_NAME_BYTES];
  variable found = variable_at(index, space);
  bool level = found.class_id == MPI_T_PVAR_CLASS_LEVEL;
  **handle = (struct MPI_ABI_T_pvar_handle){.figure = found.figure, .running = level, .level = level};
  hy_list_append(&session->handles, &(*handle)->link);
  *count = 1;
  return MPI_SUCCESS;
}

int hy_t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle) {
  if (handle == NULL) return hy_t_check(false, MPI_T_ERR_INVALID);
  int err = check_handle(session, *handle, handle);
  if (err != MPI_SUCCESS) return err;
  hy_list_remove(&(*handle)->link);
  free(*handle);
  *handle = MPI_T_PVAR_HANDLE_NULL;
  return MPI_SUCCESS;
}

static uint64_t value_of(MPI_T_pvar_handle handle) {
  return handle->offset + (handle->running ? hy_tally_total(handle->figure) : 0);
}

static void set(MPI_T_pvar_handle handle, uint64_t value, bool running) {
  handle->running = running;
  handle->offset = value - (running ? hy_tally_total(handle->figure) : 0);
}

static void start(MPI_T_pvar_handle handle) { set(handle, value_of(handle), true); }
static void stop(MPI_T_pvar_handle handle) { set(handle, value_of(handle), false); }
static void reset(MPI_T_pvar_handle handle) { set(handle, 0, handle->running); }

/* A level cannot be changed: it gives `refusal`, or is passed over among all handles. */
static int change(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void apply(MPI_T_pvar_handle),
                  int refusal) {
  bool all = handle == MPI_T_PVAR_ALL_HANDLES;
  int err = all ? check_session(session) : check_handle(session, handle, session);
  if (err != MPI_SUCCESS) return err;
  if (!all && handle->level) return refusal;
  HY_LIST_EACH (link, &session->handles) {
    MPI_T_pvar_handle each = (MPI_T_pvar_handle)link;
    if (each == handle || (all && !each->level)) apply(each);
  }
  return MPI_SUCCESS;
}

int hy_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change(session, handle, start, MPI_T_ERR_PVAR_NO_STARTSTOP);
}
int hy_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change(session, handle, stop, MPI_T_ERR_PVAR_NO_STARTSTOP);
}
int hy_t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change(session, handle, reset, MPI_T_ERR_PVAR_NO_WRITE);
}

int hy_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value) {
  int err = check_handle(session, handle, value);
  if (err == MPI_SUCCESS) *(unsigned long long *)value = value_of(handle);
  return err;
}

int hy_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value) {
  int err = check_handle(session, handle, value);
  if (err != MPI_SUCCESS) return err;
  if (handle->level) return MPI_T_ERR_PVAR_NO_WRITE;
  set(handle, *(const unsigned long long *)value, handle->running);
  return MPI_SUCCESS;
}

int hy_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value) {
  int err = check_handle(session, handle, value);
  if (err != MPI_SUCCESS) return err;
  if (handle->level) return MPI_T_ERR_PVAR_NO_WRITE;
  uint64_t before = value_of(handle);
  *(unsigned long long *)value = before;
  handle->offset -= before;
  return MPI_SUCCESS;
}
