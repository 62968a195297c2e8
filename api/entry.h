/* api/entry.h: what generated entry points use besides the checks. */
#pragma once
#include "runtime/base/counts.h"
#include "runtime/diagnosis/leaks.h"
#include "runtime/engine/lock.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/scope.h"
#include "runtime/p2p/request.h"

/* Each starts with a hy_object, and the last two with a hy_scope. */
typedef struct hy_op hy_op;
typedef struct hy_message hy_message;
typedef struct hy_win hy_win;
typedef struct hy_file hy_file;

/* The MPI_ name is weak, so that a tool may replace it (MPI-5.0 15.2). */
#define HY_PROFILING_ALIAS(name) HY_EXPORT __typeof__(P##name) name __attribute__((weak, alias("P" #name)))

/* The callbacks' types differ with the kind of object. */
#define HY_KEYVAL_CREATE(kind, language, copy, erase, keyval, extra_state) \
  hy_keyval_create(kind, language, (hy_function *)(copy), (hy_function *)(erase), keyval, extra_state)

static inline void *hy_handle_of(const void *object, void *null_handle) {
  return object != NULL ? hy_object_handle(object) : null_handle;
}

static inline int hy_narrow(int64_t value) { return value == (int)value ? (int)value : MPI_UNDEFINED; }

static inline hy_scope *hy_file_scope(hy_file *file) {
  return file != NULL ? (hy_scope *)file : &hy_file_defaults;
}
