#include "compat/layer/calls.h"

#include <stdio.h>
#include <string.h>

void hy_end_job(const char *reason) {
  fprintf(stderr, "halyard: %s\n", reason);
  PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_UNSUPPORTED_OPERATION);
  abort();
}

HY_EXPORT void hy_refuse_cxx_callback(void) {
  hy_end_job("callbacks and error handlers of the C++ bindings, which MPI-3.0 removed, are not supported");
}

int hy_unsupported(const char *what, MPI_Comm comm) {
  int started = false, ended = false;
  PMPI_Initialized(&started);
  PMPI_Finalized(&ended);
  MPI_Errhandler handler = MPI_ERRORS_ARE_FATAL;
  if (comm == MPI_COMM_NULL && started && !ended) comm = MPI_COMM_WORLD;
  int err = comm != MPI_COMM_NULL ? PMPI_Comm_get_errhandler(comm, &handler) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  if (handler == MPI_ERRORS_ARE_FATAL || handler == MPI_ERRORS_ABORT)
    fprintf(stderr, "halyard: %s is not supported\n", what);
  if (comm != MPI_COMM_NULL) {
    PMPI_Errhandler_free(&handler);
    PMPI_Comm_call_errhandler(comm, MPI_ERR_UNSUPPORTED_OPERATION);
  }
  return MPI_ERR_UNSUPPORTED_OPERATION;
}

int64_t hy_sum(const int *values, int count) {
  int64_t sum = 0;
  for (int i = 0; values != NULL && i < count; i++) sum += values[i];
  return sum;
}

/* Versions */

/* A library with another ABI says -1 (MPI-5.0 20.2). */
int hy_c_abi_get_version(int *major, int *minor) {
  int err = PMPI_Abi_get_version(major, minor);
  if (err == MPI_SUCCESS) *major = *minor = -1;
  return err;
}

int hy_c_get_version(int *version, int *subversion) {
  int err = PMPI_Get_version(version, subversion);
  if (err != MPI_SUCCESS) return err;
  *version = HY_FOREIGN_MPI_VERSION;
  *subversion = HY_FOREIGN_MPI_SUBVERSION;
  return MPI_SUCCESS;
}

/* Attributes */

static intptr_t attribute_out(int keyval, intptr_t value) {
  if (keyval == MPI_HOST || keyval == MPI_IO) return hy_rank_out(value);
  if (keyval == MPI_LASTUSEDCODE) return hy_error_out(value);
  if (keyval == MPI_WIN_CREATE_FLAVOR) return hy_win_flavor_out(value);
  return keyval == MPI_WIN_MODEL ? hy_win_model_out(value) : value;
}

/* C gets the address of a predefined attribute, which must keep its value. */
static int point_at_foreign(int err, int keyval, int **value, const int *flag) {
  static int host, io, last_code, of_windows[MPI_WIN_SEPARATE - MPI_WIN_FLAVOR_CREATE + 1];
  if (err != MPI_SUCCESS || !*flag) return err;
  int *cell = keyval == MPI_HOST ? &host : keyval == MPI_IO ? &io : NULL;
  if (keyval == MPI_LASTUSEDCODE) cell = &last_code;
  if (keyval == MPI_WIN_CREATE_FLAVOR || keyval == MPI_WIN_MODEL)
    cell = &of_windows[**value - MPI_WIN_FLAVOR_CREATE];
  if (cell == NULL) return MPI_SUCCESS;
  /* Other threads may be reading through the pointer that they got. */
  int foreign = (int)attribute_out(keyval, **value);
  if (__atomic_load_n(cell, __ATOMIC_RELAXED) != foreign) __atomic_store_n(cell, foreign, __ATOMIC_RELAXED);
  *value = cell;
  return MPI_SUCCESS;
}

int hy_c_comm_get_attr(MPI_Comm comm, int keyval, void *value, int *flag) {
#ifdef HY_FOREIGN_MPI_FT
  if (keyval == HY_FOREIGN_MPI_FT) return hy_answer_none(comm, flag);
#endif
  return point_at_foreign(PMPI_Comm_get_attr(comm, keyval, value, flag), keyval, value, flag);
}

int hy_c_win_get_attr(MPI_Win win, int keyval, void *value, int *flag) {
  return point_at_foreign(PMPI_Win_get_attr(win, keyval, value, flag), keyval, value, flag);
}

#define FORTRAN_GET_ATTR(name, handle_type, value_type)                                  \
  int hy_fortran_##name(handle_type object, int keyval, value_type value[], int *flag) { \
    int err = halyard_fortran_##name(object, keyval, value, flag);                       \
    if (err == MPI_SUCCESS && *flag) *value = (value_type)attribute_out(keyval, *value); \
    return err;                                                                          \
  }
FORTRAN_GET_ATTR(comm_get_attr, MPI_Comm, MPI_Aint)
FORTRAN_GET_ATTR(win_get_attr, MPI_Win, MPI_Aint)
FORTRAN_GET_ATTR(attr_get, MPI_Comm, int)

/* Communicators */

/* Open MPI's own split types are guided splits. Their values are no native ones, so they arrive unchanged. */
static const char *resource_of(int split_type) {
#ifdef HY_FOREIGN_OMPI_COMM_TYPE_CORE
#define RESOURCE(name) [HY_FOREIGN_OMPI_COMM_TYPE_##name] = #name
  static const char *const names[] = {RESOURCE(HWTHREAD), RESOURCE(CORE),    RESOURCE(L1CACHE),
                                      RESOURCE(L2CACHE),  RESOURCE(L3CACHE), RESOURCE(SOCKET),
                                      RESOURCE(NUMA),     RESOURCE(BOARD),   RESOURCE(HOST),
                                      RESOURCE(CU),       RESOURCE(CLUSTER)};
  if ((size_t)split_type < HY_LENGTH(names)) return names[split_type];
#endif
  (void)split_type;
  return NULL;
}

int hy_c_comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm) {
  const char *resource = resource_of(split_type);
  if (resource == NULL) return PMPI_Comm_split_type(comm, split_type, key, info, newcomm);
  MPI_Info guide = MPI_INFO_NULL;
  int err = info != MPI_INFO_NULL ? PMPI_Info_dup(info, &guide) : PMPI_Info_create(&guide);
  if (err != MPI_SUCCESS) return err;
  err = PMPI_Info_set(guide, "mpi_hw_resource_type", resource);
  if (err == MPI_SUCCESS) err = PMPI_Comm_split_type(comm, MPI_COMM_TYPE_HW_GUIDED, key, guide, newcomm);
  PMPI_Info_free(&guide);
  return err;
}

/* A name ends in a list of addresses, of which the family's limit may hold only some. */
int hy_c_open_port(MPI_Info info, char *port_name) {
  int err = PMPI_Open_port(info, port_name);
  while (err == MPI_SUCCESS && strlen(port_name) >= HY_FOREIGN_MPI_MAX_PORT_NAME)
    *strrchr(port_name, ',') = '\0';
  return err;
}

/* Fault tolerance */

int hy_answer_none(MPI_Comm comm, int *answer) {
  int err = PMPI_Comm_test_inter(comm, answer); /* for its checks */
  if (err == MPI_SUCCESS) *answer = 0;
  return err;
}

int hy_failed_group(MPI_Comm comm, MPI_Group *group) {
  int err = PMPI_Comm_group(comm, group);
  if (err == MPI_SUCCESS) err = PMPI_Group_free(group);
  if (err == MPI_SUCCESS) *group = MPI_GROUP_EMPTY;
  return err;
}

/* An intercommunicator takes no MPI_IN_PLACE, but a blocking call can send a copy. */
int hy_agree(MPI_Comm comm, int *flag, MPI_Request *request) {
  int own = flag != NULL ? *flag : 0, inter = false, err = PMPI_Comm_test_inter(comm, &inter);
  if (err != MPI_SUCCESS) return err;
  if (request != NULL && !inter)
    return PMPI_Iallreduce(MPI_IN_PLACE, flag, 1, MPI_INT, MPI_BAND, comm, request);
  if (request != NULL) return hy_unsupported("MPIX_Comm_iagree on an intercommunicator", comm);
  return PMPI_Allreduce(&own, flag, 1, MPI_INT, MPI_BAND, comm);
}

/* No call returns these classes, but programs list them. Their values are no native ones. */
static const char *fault_text(int code) {
  if (code == HY_FOREIGN_MPIX_ERR_PROC_FAILED) return "a process has failed (MPIX_ERR_PROC_FAILED)";
  if (code == HY_FOREIGN_MPIX_ERR_REVOKED) return "revoked communicator (MPIX_ERR_REVOKED)";
  return code == HY_FOREIGN_MPIX_ERR_PROC_FAILED_PENDING
             ? "a possible sender has failed (MPIX_ERR_PROC_FAILED_PENDING)"
             : NULL;
}

int hy_c_error_class(int code, int *error_class) {
  if (fault_text(code) == NULL || error_class == NULL) return PMPI_Error_class(code, error_class);
  *error_class = code;
  return MPI_SUCCESS;
}

int hy_c_error_string(int code, char *string, int *length) {
  if (fault_text(code) == NULL || string == NULL) return PMPI_Error_string(code, string, length);
  hy_string_out(fault_text(code), string, MPI_MAX_ERROR_STRING, length);
  return MPI_SUCCESS;
}

/* Datatypes */

/* The integers of a subarray end in its order. Those of a darray end in three arrays and its order. */
static int contents_out(int err, MPI_Datatype datatype, int *integers) {
  MPI_Count count = 0, others = 0;
  int combiner = MPI_COMBINER_NAMED;
  if (err == MPI_SUCCESS)
    err = PMPI_Type_get_envelope_c(datatype, &count, &others, &others, &others, &combiner);
  if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return err;
  int *order = &integers[count - 1];
  *order = (int)hy_array_order_out(*order);
  ptrdiff_t ndims = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
  for (int *distribution = order - 3 * ndims; distribution < order - 2 * ndims; distribution++) {
    distribution[0] = (int)hy_distribution_out(distribution[0]);
    distribution[ndims] = (int)hy_block_size_out(distribution[ndims]);
  }
  return err;
}

int hy_c_type_get_contents(MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes,
                           int *integers, MPI_Aint *addresses, MPI_Datatype *datatypes) {
  int err = PMPI_Type_get_contents(datatype, max_integers, max_addresses, max_datatypes, integers, addresses,
                                   datatypes);
  return contents_out(err, datatype, integers);
}

int hy_c_type_get_contents_c(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses,
                             MPI_Count max_counts, MPI_Count max_datatypes, int *integers,
                             MPI_Aint *addresses, MPI_Count *counts, MPI_Datatype *datatypes) {
  int err = PMPI_Type_get_contents_c(datatype, max_integers, max_addresses, max_counts, max_datatypes,
                                     integers, addresses, counts, datatypes);
  return contents_out(err, datatype, integers);
}
