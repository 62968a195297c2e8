/* Events: one kind for each path, raised as the path is chosen. Callbacks run inside the library, one at a
 * time, so they must be safe at MPI_T_CB_REQUIRE_MPI_RESTRICTED or above. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/info.h"
#include "runtime/tool/common.h"

typedef struct elements {
  MPI_Count bytes;
  int world_rank, fell_back;
} elements;

struct MPI_ABI_T_enum hy_t_event_elements = {"halyard_path_event", "bytes,world_rank,fell_back"};
static const struct {
  MPI_Datatype type;
  size_t displacement, bytes;
} element_rows[] = {
    {MPI_COUNT, offsetof(elements, bytes), sizeof(MPI_Count)},
    {MPI_INT, offsetof(elements, world_rank), sizeof(int)},
    {MPI_INT, offsetof(elements, fell_back), sizeof(int)},
};

struct MPI_ABI_T_event_instance {
  elements values;
  MPI_Count ticks;
};

static const MPI_T_cb_safety levels[] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                         MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};
enum { LEVELS = HY_LENGTH(levels), NEEDED_LEVEL = 1, SOURCES = 1 };

typedef struct callback {
  MPI_T_event_cb_function *function;
  void *user_data;
} callback;

struct MPI_ABI_T_event_registration {
  hy_link link;
  hy_path_id path;
  callback callbacks[LEVELS];
  MPI_T_event_dropped_cb_function *on_drop;
  MPI_Count dropped;
};

static hy_link registrations = HY_LIST_INIT(registrations);
static MPI_T_event_instance current_event;

/* The least demanding callback that is safe at this level. */
static const callback *callback_from(MPI_T_event_registration registration, int level) {
  for (; level < LEVELS; level++)
    if (registration->callbacks[level].function != NULL) return &registration->callbacks[level];
  return NULL;
}

static void report_drops(MPI_T_event_registration registration, int level) {
  const callback *chosen = callback_from(registration, level);
  MPI_Count dropped = registration->dropped;
  registration->dropped = 0;
  if (dropped > 0 && registration->on_drop != NULL)
    registration->on_drop(dropped, registration, 0, levels[level], chosen != NULL ? chosen->user_data : NULL);
}

static void raise_event(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  hy_trace_report(path, world_rank, bytes, reason);
  int peer = world_rank < hy_job.size ? world_rank : -1;
  struct MPI_ABI_T_event_instance event = {{bytes, peer, reason != NULL}, hy_clock_ns()};
  current_event = &event;
  HY_LIST_EACH (link, &registrations) {
    MPI_T_event_registration registration = (MPI_T_event_registration)link;
    if (registration->path != path) continue;
    const callback *chosen = callback_from(registration, NEEDED_LEVEL);
    if (chosen == NULL) {
      registration->dropped += callback_from(registration, 0) != NULL;
      continue;
    }
    report_drops(registration, NEEDED_LEVEL);
    chosen->function(&event, registration, levels[NEEDED_LEVEL], chosen->user_data);
  }
  current_event = NULL;
}

static void choose_observer(void) {
  hy_trace_listener *printer = (hy_settings.log & HY_LOG_PATHS) || hy_timing ? hy_trace_report : NULL;
  if (!hy_list_empty(&registrations)) hy_lock_merge_all();
  hy_trace_observer = hy_list_empty(&registrations) ? printer : raise_event;
}

void hy_t_events_close(void) {
  hy_t_free_list(&registrations);
  choose_observer();
}

static int give_empty_info(MPI_Info *out) {
  hy_info *info;
  if (out == NULL) return MPI_SUCCESS;
  if (hy_info_create(&info) != MPI_SUCCESS) return MPI_T_ERR_MEMORY;
  *out = hy_object_handle((hy_object *)info);
  return MPI_SUCCESS;
}

int hy_t_source_get_num(int *count) { return hy_t_give_number(SOURCES, count); }

int hy_t_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                         MPI_T_source_order *ordering, MPI_Count *ticks_per_second, MPI_Count *max_ticks,
                         MPI_Info *info) {
  int err = hy_t_check_index(index, SOURCES);
  if (err != MPI_SUCCESS) return err;
  hy_t_give_text("halyard", name, name_length);
  hy_t_give_text("the library, timed by CLOCK_MONOTONIC", help, help_length);
  HY_T_GIVE(ordering, MPI_T_SOURCE_ORDERED);
  HY_T_GIVE(ticks_per_second, 1000000000);
  HY_T_GIVE(max_ticks, INT64_MAX);
  return give_empty_info(info);
}

int hy_t_source_get_timestamp(int index, MPI_Count *ticks) {
  int err = hy_t_check_index(index, SOURCES);
  if (err != MPI_SUCCESS) return err;
  if (ticks == NULL) return MPI_T_ERR_INVALID;
  *ticks = hy_clock_ns();
  return MPI_SUCCESS;
}

static const char *name_of(int index, char space[HY_T_NAME_BYTES]) {
  return hy_t_path_name(index, "", space);
}

int hy_t_event_get_num(int *count) { return hy_t_give_number(HY_PATH_COUNT, count); }

int hy_t_event_get_index(const char *name, int *index) {
  return hy_t_find(name, HY_PATH_COUNT, name_of, index);
}

int hy_t_event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype types[],
                        MPI_Aint displacements[], int *element_count, MPI_T_enum *enumeration, MPI_Info *info,
                        char *help, int *help_length, int *bind) {
  int err = hy_t_check_index(index, HY_PATH_COUNT);
  if (err != MPI_SUCCESS) return err;
  char space[HY_T_NAME_BYTES];
  hy_t_give_text(name_of(index, space), name, name_length);
  hy_t_give_text(hy_path_rows[index].help, help, help_length);
  for (int i = 0; element_count != NULL && i < hy_min(*element_count, HY_LENGTH(element_rows)); i++) {
    if (types != NULL) types[i] = element_rows[i].type;
    if (displacements != NULL) displacements[i] = element_rows[i].displacement;
  }
  HY_T_GIVE(element_count, HY_LENGTH(element_rows));
  HY_T_GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
  HY_T_GIVE(enumeration, &hy_t_event_elements);
  HY_T_GIVE(bind, MPI_T_BIND_NO_OBJECT);
  return give_empty_info(info);
}

int hy_t_event_handle_alloc(int index, MPI_T_event_registration *registration) {
  int err = hy_t_check_index(index, HY_PATH_COUNT);
  if (err != MPI_SUCCESS) return err;
  if (registration == NULL) return MPI_T_ERR_INVALID;
  *registration = calloc(1, sizeof **registration);
  if (*registration == NULL) return MPI_T_ERR_OUT_OF_HANDLES;
  (*registration)->path = index;
  hy_list_append(&registrations, &(*registration)->link);
  choose_observer();
  return MPI_SUCCESS;
}

static int check_registration(MPI_T_event_registration registration) {
  return hy_t_check(hy_t_listed(&registrations, registration), MPI_T_ERR_INVALID_HANDLE);
}

int hy_t_event_handle_set_info(MPI_T_event_registration registration) {
  return check_registration(registration);
}

int hy_t_event_handle_free(MPI_T_event_registration registration, void *user_data,
                           MPI_T_event_free_cb_function *on_free) {
  int err = check_registration(registration);
  if (err != MPI_SUCCESS) return err;
  if (current_event != NULL) return MPI_T_ERR_NOT_ACCESSIBLE;
  hy_list_remove(&registration->link);
  choose_observer();
  report_drops(registration, 0);
  if (on_free != NULL) on_free(registration, MPI_T_CB_REQUIRE_NONE, user_data);
  free(registration);
  return MPI_SUCCESS;
}

static int find_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety, callback **out) {
  int err = check_registration(registration);
  if (err != MPI_SUCCESS) return err;
  for (int level = 0; level < LEVELS; level++) {
    *out = &registration->callbacks[level];
    if (levels[level] == safety) return MPI_SUCCESS;
  }
  return MPI_T_ERR_INVALID;
}

int hy_t_event_register_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety,
                                 void *user_data, MPI_T_event_cb_function *function) {
  callback *slot;
  int err = find_callback(registration, safety, &slot);
  if (err == MPI_SUCCESS) *slot = (callback){function, user_data};
  return err;
}

int hy_t_event_set_dropped_handler(MPI_T_event_registration registration,
                                   MPI_T_event_dropped_cb_function *on_drop) {
  int err = check_registration(registration);
  if (err == MPI_SUCCESS) registration->on_drop = on_drop;
  return err;
}

int hy_t_event_handle_get_info(MPI_T_event_registration registration, MPI_Info *info) {
  int err = check_registration(registration);
  return err != MPI_SUCCESS ? err : info != NULL ? give_empty_info(info) : MPI_T_ERR_INVALID;
}

int hy_t_event_callback_set_info(MPI_T_event_registration registration, MPI_T_cb_safety safety) {
  callback *slot;
  return find_callback(registration, safety, &slot);
}

int hy_t_event_callback_get_info(MPI_T_event_registration registration, MPI_T_cb_safety safety,
                                 MPI_Info *info) {
  int err = hy_t_event_callback_set_info(registration, safety);
  return err != MPI_SUCCESS ? err : hy_t_event_handle_get_info(registration, info);
}

static int check_event(MPI_T_event_instance event, const void *result) {
  int err = hy_t_check(event != NULL && event == current_event, MPI_T_ERR_INVALID_HANDLE);
  return err == MPI_SUCCESS && result == NULL ? MPI_T_ERR_INVALID : err;
}

int hy_t_event_read(MPI_T_event_instance event, int element, void *value) {
  int err = check_event(event, value);
  if (err == MPI_SUCCESS) err = hy_t_check_index(element, HY_LENGTH(element_rows));
  if (err == MPI_SUCCESS)
    memcpy(value, (char *)&event->values + element_rows[element].displacement, element_rows[element].bytes);
  return err;
}

int hy_t_event_copy(MPI_T_event_instance event, void *values) {
  int err = check_event(event, values);
  if (err == MPI_SUCCESS) memcpy(values, &event->values, sizeof event->values);
  return err;
}

int hy_t_event_get_timestamp(MPI_T_event_instance event, MPI_Count *ticks) {
  int err = check_event(event, ticks);
  if (err == MPI_SUCCESS) *ticks = event->ticks;
  return err;
}

int hy_t_event_get_source(MPI_T_event_instance event, int *source) {
  int err = check_event(event, source);
  if (err == MPI_SUCCESS) *source = 0;
  return err;
}
