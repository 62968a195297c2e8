/* runtime/tool/common.h: what the parts of MPI_T share. Threads: the caller holds all locks. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/base/settings.h"
#include "runtime/base/trace.h"
#include "runtime/tool/tool.h"

/* Any result of a get_info call may be NULL, which means that it is not wanted. */
#define HY_T_GIVE(result, value) ((result) != NULL ? (void)(*(result) = (value)) : (void)0)

enum {
  HY_T_NAME_BYTES = 64,
  HY_T_CVARS = sizeof(hy_setting_values) / sizeof(int64_t),
  HY_T_PATH_PVARS = 2 * HY_PATH_COUNT,
  HY_T_PVARS = HY_T_PATH_PVARS + HY_COUNTER_COUNT
};

/* An enumeration is a name and a comma list, whose items are numbered from 0. */
struct MPI_ABI_T_enum {
  const char *name, *items;
};
extern struct MPI_ABI_T_enum hy_t_event_elements;
/* Whether the handle is that of a control variable's choices. */
bool hy_t_cvar_enumeration(MPI_T_enum enumeration);
/* The item's start and length, or NULL past the end. */
const char *hy_t_item(const char *items, int index, int *length);

extern int hy_t_users; /* calls of MPI_T_init_thread that have not been finalised */

static inline int hy_t_check(bool condition, int otherwise) {
  if (hy_t_users == 0) return MPI_T_ERR_NOT_INITIALIZED;
  return condition ? MPI_SUCCESS : otherwise;
}

static inline int hy_t_check_index(int index, int count) {
  return hy_t_check(index >= 0 && index < count, MPI_T_ERR_INVALID_INDEX);
}

int hy_t_give_number(int value, int *out);
/* Searches the indices below `count` with a function that may write its answer into `space`. */
int hy_t_find(const char *name, int count, const char *name_of(int index, char space[HY_T_NAME_BYTES]),
              int *index);

/* By the rules of MPI-5.0 15.3.3. */
void hy_t_give_text(const char *text, char *out, int *length);
/* "halyard_", the path's name with underscores, and the suffix. */
const char *hy_t_path_name(hy_path_id path, const char *suffix, char space[HY_T_NAME_BYTES]);

/* Handles are checked by looking for them. Each starts with its link. */
bool hy_t_listed(const hy_link *list, const void *handle);
void hy_t_free_list(hy_link *list);

/* For the first MPI_T_init_thread and the last MPI_T_finalize. */
void hy_t_cvars_open(void);
void hy_t_cvars_close(void);
void hy_t_pvars_close(void);
void hy_t_events_close(void);
