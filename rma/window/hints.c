/* A window's hints. */
#include <string.h>

#include "rma/memory/heap.h"
#include "rma/window/window.h"
#include "runtime/object/kinds/memory_kinds.h"

static bool is_flag(const char *value) { return strcmp(value, "true") == 0 || strcmp(value, "false") == 0; }

static bool is_number(const char *value) {
  return *value != '\0' && value[strspn(value, "0123456789")] == '\0';
}

static bool is_op_rule(const char *value) {
  return strcmp(value, "same_op") == 0 || strcmp(value, "same_op_no_op") == 0;
}

static bool is_ordering(const char *value) {
  if (strcmp(value, "none") == 0) return true;
  for (;; value += 4) {
    if (strspn(value, "rw") != 1 || value[1] != 'a' || strspn(value + 2, "rw") != 1) return false;
    if (value[3] != ',') return value[3] == '\0';
  }
}

/* Promises by the user (MPI-5.0 12.2.1). They are kept and reported. Only accumulate_ops changes a path. */
static const struct {
  const char *key, *preset;
  bool (*valid)(const char *value);
} promises[] = {
    {"no_locks", "false", is_flag},
    {"accumulate_ordering", "rar,raw,war,waw", is_ordering},
    {"accumulate_ops", "same_op_no_op", is_op_rule},
    {"mpi_accumulate_granularity", "0", is_number},
    {"same_size", "false", is_flag},
    {"same_disp_unit", "false", is_flag},
};

int hy_win_set_info(hy_win *win, const hy_info *info) {
  int err = MPI_SUCCESS;
  for (size_t i = 0; i < HY_LENGTH(promises) && err == MPI_SUCCESS; i++) {
    const char *value = hy_info_find(info, promises[i].key);
    if (value != NULL && promises[i].valid(value)) err = hy_info_set(win->hints, promises[i].key, value);
  }
  return err;
}

static int adopt_allocation_hints(hy_win *win, const hy_info *info) {
  static const char *const keys[] = {HY_KEY_MEMORY_KIND, "mpi_minimum_memory_alignment"};
  int err = MPI_SUCCESS;
  for (size_t i = 0; i < HY_LENGTH(keys) && err == MPI_SUCCESS; i++) {
    const char *value = hy_info_find(info, keys[i]);
    if (value != NULL) err = hy_info_set(win->hints, keys[i], value);
  }
  if (err != MPI_SUCCESS || win->flavor != MPI_WIN_FLAVOR_SHARED) return err;
  const char *key = "alloc_shared_noncontig";
  return hy_info_set(win->hints, key, hy_info_flag(info, key, false) ? "true" : "false");
}

int hy_win_adopt_hints(hy_win *win, const hy_info *info) {
  int err = hy_info_create(&win->hints);
  for (size_t i = 0; i < HY_LENGTH(promises) && err == MPI_SUCCESS; i++)
    err = hy_info_set(win->hints, promises[i].key, promises[i].preset);
  if (err == MPI_SUCCESS && (win->flavor == MPI_WIN_FLAVOR_ALLOCATE || win->flavor == MPI_WIN_FLAVOR_SHARED))
    err = adopt_allocation_hints(win, info);
  if (err == MPI_SUCCESS) err = hy_memory_kinds_inherit(win->hints, win->scope.session, info);
  const char *ops = hy_info_find(info, "accumulate_ops");
  win->has_accumulate_ops = ops != NULL && is_op_rule(ops);
  return err == MPI_SUCCESS ? hy_win_set_info(win, info) : err;
}

int hy_win_get_info(const hy_win *win, hy_info **out) { return hy_info_dup(win->hints, out); }
