/* Control variables. A setting is fixed once MPI has started. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/engine/peer.h"
#include "runtime/tool/common.h"

struct MPI_ABI_T_cvar_handle {
  hy_link link;
  const hy_setting *setting;
  int capacity; /* of the user's buffer, in elements */
};

static hy_link handles = HY_LIST_INIT(handles);
static struct MPI_ABI_T_enum choices[HY_T_CVARS];
/* A variable's scope may never change, so it depends on when a tool first looked. */
static enum { UNOPENED, OPENED_EARLY, OPENED_LATE } opening;

static bool mpi_has_started(void) { return hy_peers.world != NULL; }

void hy_t_cvars_open(void) {
  if (opening != UNOPENED) return;
  opening = mpi_has_started() ? OPENED_LATE : OPENED_EARLY;
  for (int i = 0; i < HY_T_CVARS; i++)
    choices[i] = (struct MPI_ABI_T_enum){hy_setting_rows[i].name, hy_setting_rows[i].choices};
}

void hy_t_cvars_close(void) { hy_t_free_list(&handles); }

bool hy_t_cvar_enumeration(MPI_T_enum enumeration) {
  for (int i = 0; i < HY_T_CVARS; i++)
    if (enumeration == &choices[i]) return true;
  return false;
}

static MPI_Datatype type_of(const hy_setting *setting) {
  return setting->type == HY_SETTING_CHOICE   ? MPI_INT
         : setting->type == HY_SETTING_NUMBER ? MPI_COUNT
                                              : MPI_CHAR;
}

/* Texts are read from the environment, by other programs too. */
static bool read_only(const hy_setting *setting) {
  return opening == OPENED_LATE || setting->type == HY_SETTING_TEXT;
}

static const char *text_of(const hy_setting *setting) {
  const char *text = getenv(setting->name);
  return text != NULL ? text : setting->preset;
}

static int capacity_of(const hy_setting *setting) {
  if (type_of(setting) != MPI_CHAR) return 1;
  return strlen(setting->type == HY_SETTING_FLAGS ? setting->choices : text_of(setting)) + 1;
}

static const char *name_of(int index, char space[HY_T_NAME_BYTES]) {
  (void)space;
  return hy_setting_rows[index].name;
}

int hy_t_cvar_get_num(int *count) { return hy_t_give_number(HY_T_CVARS, count); }

int hy_t_cvar_get_index(const char *name, int *index) { return hy_t_find(name, HY_T_CVARS, name_of, index); }

int hy_t_cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                       MPI_T_enum *enumeration, char *help, int *help_length, int *bind, int *scope) {
  int err = hy_t_check_index(index, HY_T_CVARS);
  if (err != MPI_SUCCESS) return err;
  const hy_setting *setting = &hy_setting_rows[index];
  hy_t_give_text(setting->name, name, name_length);
  hy_t_give_text(setting->help, help, help_length);
  HY_T_GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  HY_T_GIVE(type, type_of(setting));
  HY_T_GIVE(enumeration, setting->type == HY_SETTING_CHOICE ? &choices[index] : MPI_T_ENUM_NULL);
  HY_T_GIVE(bind, MPI_T_BIND_NO_OBJECT);
  HY_T_GIVE(scope, read_only(setting) ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ);
  return MPI_SUCCESS;
}

int hy_t_cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count) {
  int err = hy_t_check_index(index, HY_T_CVARS);
  if (err != MPI_SUCCESS) return err;
  if (handle == NULL || count == NULL) return MPI_T_ERR_INVALID;
  *handle = malloc(sizeof **handle);
  if (*handle == NULL) return MPI_T_ERR_OUT_OF_HANDLES;
  (*handle)->setting = &hy_setting_rows[index];
  hy_list_append(&handles, &(*handle)->link);
  *count = (*handle)->capacity = capacity_of(&hy_setting_rows[index]);
  return MPI_SUCCESS;
}

static int check_handle(MPI_T_cvar_handle handle) {
  return hy_t_check(hy_t_listed(&handles, handle), MPI_T_ERR_INVALID_HANDLE);
}

int hy_t_cvar_handle_free(MPI_T_cvar_handle *handle) {
  if (handle == NULL) return hy_t_check(false, MPI_T_ERR_INVALID);
  int err = check_handle(*handle);
  if (err != MPI_SUCCESS) return err;
  hy_list_remove(&(*handle)->link);
  free(*handle);
  *handle = MPI_T_CVAR_HANDLE_NULL;
  return MPI_SUCCESS;
}

static void read_flags(const hy_setting *setting, char *text) {
  char *end = text;
  *end = '\0';
  const char *item;
  for (int bit = 0, length; (item = hy_t_item(setting->choices, bit, &length)) != NULL; bit++)
    if (*setting->value >> bit & 1) end += sprintf(end, "%s%.*s", end > text ? "," : "", length, item);
}

int hy_t_cvar_read(MPI_T_cvar_handle handle, void *value) {
  int err = check_handle(handle);
  if (err != MPI_SUCCESS) return err;
  if (value == NULL) return MPI_T_ERR_INVALID;
  const hy_setting *setting = handle->setting;
  switch (setting->type) {
    case HY_SETTING_CHOICE:
      *(int *)value = *setting->value;
      break;
    case HY_SETTING_NUMBER:
      *(MPI_Count *)value = *setting->value;
      break;
    case HY_SETTING_FLAGS:
      read_flags(setting, value);
      break;
    case HY_SETTING_TEXT:
      snprintf(value, handle->capacity, "%s", text_of(setting));
      break;
  }
  return MPI_SUCCESS;
}

int hy_t_cvar_write(MPI_T_cvar_handle handle, const void *value) {
  int err = check_handle(handle), length;
  if (err != MPI_SUCCESS) return err;
  if (value == NULL) return MPI_T_ERR_INVALID;
  const hy_setting *setting = handle->setting;
  if (read_only(setting) || mpi_has_started()) return MPI_T_ERR_CVAR_SET_NEVER;
  if (setting->type == HY_SETTING_FLAGS)
    return hy_setting_parse(setting, value) == MPI_SUCCESS ? MPI_SUCCESS : MPI_T_ERR_INVALID;
  bool chosen = setting->type == HY_SETTING_CHOICE;
  int64_t number = chosen ? *(const int *)value : *(const MPI_Count *)value;
  if (number < 0 || (chosen && hy_t_item(setting->choices, number, &length) == NULL))
    return MPI_T_ERR_INVALID;
  *setting->value = number;
  return MPI_SUCCESS;
}
