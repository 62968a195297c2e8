/* api/entry.h: what generated entry points use besides the checks. */
#pragma once
#include "runtime/base/counts.h"
#include "runtime/diagnosis/check/buffers.h"
#include "runtime/diagnosis/inspect.h"
#include "runtime/diagnosis/leaks.h"
#include "runtime/engine/lock.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/scope.h"
#include "runtime/p2p/message.h"

/* Each starts with a hy_object, and the last two with a hy_scope. */
typedef struct hy_op hy_op;
typedef struct hy_win hy_win;
typedef struct hy_file hy_file;

/* The MPI_ name is weak, so that a tool may replace it (MPI-5.0 15.2). */
#define HY_PROFILING_ALIAS(name) HY_EXPORT __typeof__(P##name) name __attribute__((weak, alias("P" #name)))

/* The callbacks' types differ with the kind of object. */
#define HY_KEYVAL_CREATE(kind, language, copy, erase, keyval, extra_state) \
  hy_keyval_create(kind, language, (hy_function *)(copy), (hy_function *)(erase), keyval, extra_state)

/* A query that only reads constants enters the library just for a tool that watches calls, or to fail. */
static inline __attribute__((always_inline)) bool hy_enter_query(const char *call) {
  if (HY_LIKELY(__atomic_load_n(&hy_call_observer, __ATOMIC_RELAXED) == NULL)) return false;
  HY_ENTER(call, HY_LOCK_NONE);
  return true;
}

static inline __attribute__((always_inline)) void hy_enter_failed_query(const char *call, bool entered) {
  if (!entered) HY_ENTER(call, HY_LOCK_NONE);
}

/* The workers of a call's arguments, before they have been checked. A bad handle has none. */
static inline hy_worker_set hy_worker_of_scope(const void *handle, hy_kind kind) {
  const hy_scope *scope = hy_object_from_handle(handle, kind);
  return scope != NULL ? hy_worker_bit(scope->worker) : HY_LOCK_NONE;
}

static inline hy_worker_set hy_workers_of_requests(int count, const MPI_Request *handles) {
  hy_worker_set workers = HY_LOCK_NONE;
  for (int i = 0; handles != NULL && i < count; i++) {
    const hy_request *request = hy_object_from_handle(handles[i], HY_KIND_REQUEST);
    if (request != NULL) workers |= hy_worker_bit(request->worker);
  }
  return workers;
}

static inline hy_worker_set hy_worker_of_message(const MPI_Message *handle) {
  const hy_message *message = handle != NULL ? hy_object_from_handle(*handle, HY_KIND_MESSAGE) : NULL;
  return message != NULL && message->scope != NULL ? hy_worker_bit(message->scope->worker) : HY_LOCK_PROCESS;
}

static inline void *hy_handle_of(const void *object, void *null_handle) {
  return object != NULL ? hy_object_handle(object) : null_handle;
}

static inline int hy_narrow(int64_t value) { return value == (int)value ? (int)value : MPI_UNDEFINED; }

static inline hy_scope *hy_file_scope(hy_file *file) {
  return file != NULL ? (hy_scope *)file : &hy_file_defaults;
}
