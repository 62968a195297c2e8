/* runtime/p2p/calls/completion.h: the calls on requests and statuses (MPI-5.0 3.7, 3.8.4, 3.9 and 13.2).
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/datatype/type.h"
#include "runtime/p2p/request.h"

/* The wait, test and get-status families differ only in this. `flag` may be NULL when waiting. */
typedef enum hy_manner { HY_WAIT, HY_TEST, HY_PEEK } hy_manner;

int hy_complete_one(hy_manner manner, hy_request **request, int *flag, MPI_Status *status);
int hy_complete_any(hy_manner manner, int count, const MPI_Request *requests, int *index, int *flag,
                    MPI_Status *status);
int hy_complete_all(hy_manner manner, int count, const MPI_Request *requests, int *flag,
                    MPI_Status *statuses);
int hy_complete_some(hy_manner manner, int count, const MPI_Request *requests, int *outcount, int *indices,
                     MPI_Status *statuses);

int hy_start(hy_request **request);
int hy_startall(int count, const MPI_Request *requests);
int hy_cancel(hy_request **request);
int hy_request_free(hy_request **request);

int hy_grequest_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                      MPI_Grequest_cancel_function *cancel, void *state, hy_request **out);
int hy_grequest_complete(hy_request *request);

static inline int hy_get_count(const MPI_Status *status, const hy_type *type, int64_t *count) {
  int64_t bytes = hy_status_bytes(status);
  if (type->size == 0)
    *count = bytes == 0 ? 0 : MPI_UNDEFINED;
  else
    *count = bytes % type->size == 0 ? bytes / type->size : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

/* For the calls that read or write one field of a status. */
static inline int hy_assign(int *to, int value) {
  *to = value;
  return MPI_SUCCESS;
}
