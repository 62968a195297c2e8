/* runtime/object/kinds/session.h: sessions and their process sets. A NULL session stands for the world model.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/object/kinds/comm.h"

struct hy_session {
  hy_scope scope;
  hy_info *hints;
  hy_extension *buffer; /* for buffered sends; destroyed by MPI_Session_finalize */
  bool closed;          /* objects made from it may outlive it */
};

/* The world model counts as one, and so does each session. Most calls are refused while there is none. */
extern int hy_active_models;
/* Whether the world model or any session has had a level above MPI_THREAD_SINGLE. */
extern bool hy_program_has_threads;
/* Whether a session with this info gets MPI_THREAD_MULTIPLE. */
bool hy_session_asks_for_threads(const hy_info *info);

/* The local part of MPI_Session_init and MPI_Session_finalize. */
int hy_session_create(const hy_info *info, hy_errhandler *errhandler, hy_session **out);
int hy_session_close(hy_session *session);

int hy_session_get_info(const hy_session *session, hy_info **out);
int hy_session_get_num_psets(int *count);
int hy_session_get_nth_pset(int n, int *pset_len, char *pset_name);
int hy_session_get_pset_info(const char *pset_name, hy_info **out);
/* An unknown name fails with MPI_ERR_ARG. */
int hy_group_from_session_pset(hy_session *session, const char *pset_name, hy_group **out);
