/* api/startup.h: starting and ending MPI, in the world model and in sessions.
 * The runtime starts once, on first need, and stays until the process exits.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/session.h"

/* `provided` may be NULL. */
int hy_init(int required, int *provided);
int hy_finalize(void);
int hy_initialized(int *flag);
int hy_finalized(int *flag);
int hy_query_thread(int *provided);
int hy_is_thread_main(int *flag);
/* Needs no lock. */
int hy_abort(int errorcode);

int hy_session_init(const hy_info *info, hy_errhandler *errhandler, hy_session **out);
int hy_session_finalize(hy_session **session);
