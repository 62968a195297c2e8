#include "runtime/object/kinds/session.h"

#include <string.h>
#include <strings.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/kinds/memory_kinds.h"
#include "runtime/object/scope.h"

int hy_active_models;
bool hy_program_has_threads;
static hy_pool pool = HY_POOL_INIT(sizeof(hy_session));

enum { WORLD, SELF, PSETS };
static const char *const pset_names[PSETS] = {"mpi://WORLD", "mpi://SELF"};

/* Sessions always take the lock, so any level can be granted. */
static int grant_thread_level(hy_info *hints, const char *asked) {
  static const char *const levels[] = {"MPI_THREAD_MULTIPLE", "MPI_THREAD_SERIALIZED", "MPI_THREAD_FUNNELED",
                                       "MPI_THREAD_SINGLE"};
  for (size_t i = 0; i < HY_LENGTH(levels); i++) {
    if (asked != NULL && strcasecmp(asked, levels[i]) != 0) continue;
    hy_program_has_threads |= i + 1 < HY_LENGTH(levels);
    return hy_info_set(hints, "thread_level", levels[i]);
  }
  return hy_fail(MPI_ERR_ARG, "thread_level is \"%s\", not a level such as MPI_THREAD_MULTIPLE", asked);
}

bool hy_session_asks_for_threads(const hy_info *info) {
  const char *asked = hy_info_find(info, "thread_level");
  return asked == NULL || strcasecmp(asked, "MPI_THREAD_MULTIPLE") == 0;
}

static void destroy(hy_object *object) {
  hy_session *session = (hy_session *)object;
  hy_info_release(session->hints);
  hy_scope_deinit(&session->scope);
  hy_pool_release(&pool, session);
}

int hy_session_create(const hy_info *info, hy_errhandler *errhandler, hy_session **out) {
  int err = hy_errhandler_check(errhandler, HY_KIND_SESSION);
  if (err != MPI_SUCCESS) return err;
  hy_session *session = hy_pool_acquire(&pool);
  if (session == NULL) return hy_fail_memory("a session");
  *session = (hy_session){.hints = NULL};
  hy_scope_init(&session->scope, HY_KIND_SESSION, destroy, errhandler, NULL);
  err = hy_info_create(&session->hints);
  if (err == MPI_SUCCESS) err = grant_thread_level(session->hints, hy_info_find(info, "thread_level"));
  if (err == MPI_SUCCESS)
    err = hy_memory_kinds_provide(session->hints, hy_info_find(info, "mpi_memory_alloc_kinds"));
  if (err != MPI_SUCCESS) {
    hy_object_release(&session->scope.object);
    return err;
  }
  __atomic_fetch_add(&hy_active_models, 1, __ATOMIC_RELAXED);
  *out = session;
  return MPI_SUCCESS;
}

int hy_session_close(hy_session *session) {
  if (session->closed) return hy_fail(MPI_ERR_SESSION, "session has already been finalised");
  session->closed = true;
  if (session->buffer != NULL) session->buffer->destroy(session->buffer);
  session->buffer = NULL;
  __atomic_fetch_sub(&hy_active_models, 1, __ATOMIC_RELAXED);
  hy_object_release(&session->scope.object);
  return MPI_SUCCESS;
}

int hy_session_get_info(const hy_session *session, hy_info **out) { return hy_info_dup(session->hints, out); }

int hy_session_get_num_psets(int *count) {
  *count = PSETS;
  return MPI_SUCCESS;
}

int hy_session_get_nth_pset(int n, int *pset_len, char *pset_name) {
  if (n < 0 || n >= PSETS) return hy_fail(MPI_ERR_ARG, "n is %d, but there are %d process sets", n, PSETS);
  return hy_string_deliver(pset_names[n], pset_len, pset_name);
}

static int find_pset(const char *name, int *pset) {
  for (*pset = 0; *pset < PSETS; ++*pset)
    if (strcasecmp(name, pset_names[*pset]) == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "pset_name is \"%s\", but the process sets are mpi://WORLD and mpi://SELF",
                 name);
}

int hy_session_get_pset_info(const char *pset_name, hy_info **out) {
  hy_info *info = NULL;
  int pset = 0, err = find_pset(pset_name, &pset);
  if (err == MPI_SUCCESS) err = hy_info_create(&info);
  if (err == MPI_SUCCESS) err = hy_info_set_number(info, "mpi_size", pset == WORLD ? hy_job.size : 1);
  return hy_info_deliver(info, err, out);
}

int hy_group_from_session_pset(hy_session *session, const char *pset_name, hy_group **out) {
  int pset = 0, err = find_pset(pset_name, &pset);
  if (err != MPI_SUCCESS) return err;
  return pset == WORLD ? hy_group_create_world(session, out)
                       : hy_group_create(session, 1, &hy_peers.self, out);
}
