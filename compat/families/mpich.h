/* compat/families/mpich.h: the status of MPICH, which is the same in C and Fortran. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_foreign_status {
  uint32_t low_bytes, high_bytes_and_cancelled;
  int MPI_SOURCE, MPI_TAG, MPI_ERROR;
} hy_foreign_status;

static inline int64_t hy_foreign_bytes(const hy_foreign_status *status) {
  return (int64_t)(status->high_bytes_and_cancelled >> 1) << 32 | status->low_bytes;
}

static inline void hy_foreign_set_bytes(hy_foreign_status *status, int64_t bytes) {
  status->low_bytes = (uint32_t)bytes;
  status->high_bytes_and_cancelled = (uint32_t)(bytes >> 32) << 1 | (status->high_bytes_and_cancelled & 1);
}

static inline bool hy_foreign_cancelled(const hy_foreign_status *status) {
  return (status->high_bytes_and_cancelled & 1) != 0;
}

static inline void hy_foreign_set_cancelled(hy_foreign_status *status, bool cancelled) {
  status->high_bytes_and_cancelled = (status->high_bytes_and_cancelled & ~1U) | cancelled;
}
