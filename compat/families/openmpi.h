/* compat/families/openmpi.h: the status of Open MPI. Fortran's is the same, but aligned like an INTEGER. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct __attribute__((packed, aligned(sizeof(int)))) hy_foreign_status {
  int MPI_SOURCE, MPI_TAG, MPI_ERROR, cancelled;
  int64_t bytes;
} hy_foreign_status;

static inline int64_t hy_foreign_bytes(const hy_foreign_status *status) { return status->bytes; }
static inline void hy_foreign_set_bytes(hy_foreign_status *status, int64_t bytes) { status->bytes = bytes; }
static inline bool hy_foreign_cancelled(const hy_foreign_status *status) { return status->cancelled != 0; }

static inline void hy_foreign_set_cancelled(hy_foreign_status *status, bool cancelled) {
  status->cancelled = cancelled;
}
