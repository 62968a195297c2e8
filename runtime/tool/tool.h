/* runtime/tool/tool.h: the tool information interface, MPI_T (MPI-5.0 15.3). Control variables are the rows
 * of settings.h; performance variables and events come from the rows of trace.h. Arguments are the user's
 * own, and every function returns an MPI_T code. Threads: the caller holds all locks. */
#pragma once
#include <mpi.h>

int hy_t_init_thread(int required, int *provided);
int hy_t_finalize(void);

int hy_t_enum_get_info(MPI_T_enum enumeration, int *count, char *name, int *name_length);
int hy_t_enum_get_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length);

int hy_t_category_get_num(int *count);
int hy_t_category_changed(int *update_number);
int hy_t_category_get_index(const char *name, int *index);
int hy_t_category_get_info(int index, char *name, int *name_length, char *help, int *help_length, int *cvars,
                           int *pvars, int *categories);
int hy_t_category_get_num_events(int index, int *count);
int hy_t_category_get_cvars(int index, int capacity, int indices[]);
int hy_t_category_get_pvars(int index, int capacity, int indices[]);
int hy_t_category_get_events(int index, int capacity, int indices[]);
int hy_t_category_get_categories(int index, int capacity, int indices[]);

int hy_t_cvar_get_num(int *count);
int hy_t_cvar_get_index(const char *name, int *index);
int hy_t_cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                       MPI_T_enum *enumeration, char *help, int *help_length, int *bind, int *scope);
int hy_t_cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count);
int hy_t_cvar_handle_free(MPI_T_cvar_handle *handle);
int hy_t_cvar_read(MPI_T_cvar_handle handle, void *value);
int hy_t_cvar_write(MPI_T_cvar_handle handle, const void *value);

int hy_t_pvar_get_num(int *count);
int hy_t_pvar_get_index(const char *name, int class_id, int *index);
int hy_t_pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *class_id,
                       MPI_Datatype *type, MPI_T_enum *enumeration, char *help, int *help_length, int *bind,
                       int *readonly, int *continuous, int *atomic);
int hy_t_pvar_session_create(MPI_T_pvar_session *session);
int hy_t_pvar_session_free(MPI_T_pvar_session *session);
int hy_t_pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count);
int hy_t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle);
int hy_t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle);
int hy_t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle);
int hy_t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle);
int hy_t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value);
int hy_t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value);
int hy_t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value);

int hy_t_source_get_num(int *count);
int hy_t_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                         MPI_T_source_order *ordering, MPI_Count *ticks_per_second, MPI_Count *max_ticks,
                         MPI_Info *info);
int hy_t_source_get_timestamp(int index, MPI_Count *ticks);

int hy_t_event_get_num(int *count);
int hy_t_event_get_index(const char *name, int *index);
int hy_t_event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype types[],
                        MPI_Aint displacements[], int *element_count, MPI_T_enum *enumeration, MPI_Info *info,
                        char *help, int *help_length, int *bind);
int hy_t_event_handle_alloc(int index, MPI_T_event_registration *registration);
int hy_t_event_handle_free(MPI_T_event_registration registration, void *user_data,
                           MPI_T_event_free_cb_function *on_free);
int hy_t_event_register_callback(MPI_T_event_registration registration, MPI_T_cb_safety safety,
                                 void *user_data, MPI_T_event_cb_function *callback);
int hy_t_event_set_dropped_handler(MPI_T_event_registration registration,
                                   MPI_T_event_dropped_cb_function *on_drop);
/* Registrations and callbacks take no hints, so these only check their arguments and give an empty info. */
int hy_t_event_handle_set_info(MPI_T_event_registration registration);
int hy_t_event_handle_get_info(MPI_T_event_registration registration, MPI_Info *info);
int hy_t_event_callback_set_info(MPI_T_event_registration registration, MPI_T_cb_safety safety);
int hy_t_event_callback_get_info(MPI_T_event_registration registration, MPI_T_cb_safety safety,
                                 MPI_Info *info);
int hy_t_event_read(MPI_T_event_instance event, int element, void *value);
int hy_t_event_copy(MPI_T_event_instance event, void *values);
int hy_t_event_get_timestamp(MPI_T_event_instance event, MPI_Count *ticks);
int hy_t_event_get_source(MPI_T_event_instance event, int *source);
