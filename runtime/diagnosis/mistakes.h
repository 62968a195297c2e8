/* runtime/diagnosis/mistakes.h: mistakes that real programs make, and whose meaning is plain.
 * They run as they do on other MPI libraries, and HALYARD_CHECK reports them. docs/diagnosis.md lists them.
 * Threads: the caller holds the process lock, as all calls do under --check. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/base/settings.h"

/* Like hy_fail under HALYARD_CHECK, and MPI_SUCCESS otherwise. */
#define hy_tolerate(error_class, ...) \
  (hy_settings.check != 0 ? hy_fail(error_class, __VA_ARGS__) : MPI_SUCCESS)
