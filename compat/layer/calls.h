/* compat/layer/calls.h: the calls that need more than a translation of each argument.
 * Their arguments and error codes are native. Values that lie inside other outputs are made foreign here.
 * Threads: as for the MPI calls. */
#pragma once
#include "compat/layer/layer.h"

/* Each stands in for the MPI function of that name. */
int hy_c_abi_get_version(int *major, int *minor);
int hy_c_get_version(int *version, int *subversion);
int hy_c_comm_get_attr(MPI_Comm comm, int keyval, void *value, int *flag);
int hy_c_win_get_attr(MPI_Win win, int keyval, void *value, int *flag);
#define hy_c_attr_get hy_c_comm_get_attr
int hy_fortran_comm_get_attr(MPI_Comm comm, int keyval, MPI_Aint *value, int *flag);
int hy_fortran_win_get_attr(MPI_Win win, int keyval, MPI_Aint *value, int *flag);
int hy_fortran_attr_get(MPI_Comm comm, int keyval, int *value, int *flag);
int hy_c_comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm);
int hy_c_error_class(int code, int *error_class);
int hy_c_error_string(int code, char *string, int *length);
int hy_c_open_port(MPI_Info info, char *port_name);
int hy_c_type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
                           int *integers, MPI_Aint *addresses, MPI_Datatype *datatypes);
int hy_c_type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                             MPI_Count max_counts, MPI_Count max_datatypes, int *integers,
                             MPI_Aint *addresses, MPI_Count *counts, MPI_Datatype *datatypes);

/* For families/foreign.rows. */
int hy_answer_none(MPI_Comm comm, int *answer);
int hy_failed_group(MPI_Comm comm, MPI_Group *group);
int hy_agree(MPI_Comm comm, int *flag, MPI_Request *request);

/* Raises MPI_ERR_UNSUPPORTED_OPERATION on `comm`, or on MPI_COMM_WORLD if that is null. */
int hy_unsupported(const char *what, MPI_Comm comm);
__attribute__((noreturn)) void hy_end_job(const char *reason);

/* Of the values, or 0 for NULL. */
int64_t hy_sum(const int *values, int count);
