/* runtime/base/error.h: how failures travel.
 * A function that can fail returns an MPI error class. The place that finds the failure calls hy_fail, which
 * keeps the cause as the latest one of that class, for the error handler and MPI_Error_string.
 * Threads: any. */
#pragma once
#include <mpi.h>

#include "runtime/base/compiler.h"

HY_COLD HY_PRINTF(2) void hy_error_record(int error_class, const char *format, ...);

/* Evaluates to error_class. The text names the argument or resource, and its value. */
#define hy_fail(error_class, ...) (hy_error_record((error_class), __VA_ARGS__), (error_class))
#define hy_fail_memory(what) hy_fail(MPI_ERR_NO_MEM, "out of memory for %s", (what))

/* Copies the latest cause of the class, or an empty string. */
void hy_error_cause(int error_class, char *text, size_t capacity);

/* Ends the job. For failures that no caller can be told about, such as one inside a packet handler. */
HY_COLD HY_PRINTF(1) __attribute__((noreturn)) void hy_fatal(const char *format, ...);

/* For allocations whose failure no caller can be told about: zeroed memory, or hy_fatal. */
void *hy_allocate_or_abort(size_t bytes);

#define HY_ASSERT(condition) \
  (HY_LIKELY(condition) ? (void)0 : hy_fatal("%s:%d: broken invariant: %s", __FILE__, __LINE__, #condition))
