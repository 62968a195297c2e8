/* runtime/base/error.h: how failures travel.
 * A function that can fail returns an MPI error class. The place that finds the failure calls hy_fail, which
 * keeps the cause as this thread's latest one of that class, for the error handler and MPI_Error_string.
 * Threads: any. */
#pragma once
#include <mpi.h>

#include "runtime/base/compiler.h"

HY_COLD HY_PRINTF(2) void hy_error_record(int error_class, const char *format, ...);

/* Evaluates to error_class. The text names the argument or resource, and its value. */
#define hy_fail(error_class, ...) (hy_error_record((error_class), __VA_ARGS__), (error_class))
#define hy_fail_memory(what) hy_fail(MPI_ERR_NO_MEM, "out of memory for %s", (what))

/* Copies this thread's latest cause of the class, or an empty string. */
void hy_error_cause(int error_class, char *text, size_t capacity);

/* An error that is stored, and reported later or by another thread, keeps its cause under this number. The
 * number owns nothing: when more than 256 errors wait to be reported, some lose their text. */
typedef unsigned hy_cause;
HY_COLD hy_cause hy_error_keep(int error_class);
HY_COLD void hy_error_restore(int error_class, hy_cause cause);

/* Stores an operation's first error, with its cause. */
static inline void hy_error_note(int *first, hy_cause *cause, int err) {
  if (HY_LIKELY(err == MPI_SUCCESS) || *first != MPI_SUCCESS) return;
  *first = err;
  *cause = hy_error_keep(err);
}

/* Returns a stored outcome. If that is an error, its cause becomes this thread's latest again. */
static inline int hy_error_recall(int err, const hy_cause *cause) {
  if (HY_UNLIKELY(err != MPI_SUCCESS)) hy_error_restore(err, *cause);
  return err;
}

/* Ends the job. For failures that no caller can be told about, such as one inside a packet handler. */
HY_COLD HY_PRINTF(1) __attribute__((noreturn)) void hy_fatal(const char *format, ...);

/* For allocations whose failure no caller can be told about: zeroed memory, or hy_fatal. */
void *hy_allocate_or_abort(size_t bytes);
/* Zeroed memory that shares no cache line with other allocations, for state that one thread writes often. The
 * first returns NULL when memory has run out. */
void *hy_allocate_lines(size_t bytes);
void *hy_allocate_lines_or_abort(size_t bytes);

#define HY_ASSERT(condition) \
  (HY_LIKELY(condition) ? (void)0 : hy_fatal("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))
