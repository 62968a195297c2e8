/* api/fortran/sentinel.h: MPI_IN_PLACE and its relatives, which are variables in common blocks and are known
 * by their addresses (MPI-5.0 2.5.4).
 * A process has at most two copies of a block: the one that this library's references were bound to, which is
 * that of the program or of the first plug-in, and this library's own, which later plug-ins are bound to.
 * Threads: any. */
#pragma once
#include <mpi.h>

#include "runtime/base/compiler.h"

#define HY_COMMON_BLOCK(type, name, length)  \
  extern type mpi_fortran_##name##_[length]; \
  extern type hy_own_##name[length] __attribute__((visibility("hidden")))

HY_COMMON_BLOCK(int, buffers, 3);         /* MPI_BOTTOM, MPI_IN_PLACE, MPI_BUFFER_AUTOMATIC: C's 0, 1 and 2 */
HY_COMMON_BLOCK(int, arrays, 3);          /* MPI_ERRCODES_IGNORE, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY */
HY_COMMON_BLOCK(MPI_Status, statuses, 2); /* MPI_STATUS_IGNORE, MPI_STATUSES_IGNORE */
HY_COMMON_BLOCK(char, arguments, 2);      /* MPI_ARGV_NULL, MPI_ARGVS_NULL */

/* The index of the block's variable that lies at `address`, or -1. */
#define HY_SENTINEL(name, address)                                                       \
  hy_sentinel_index(address, mpi_fortran_##name##_, hy_own_##name, sizeof hy_own_##name, \
                    sizeof *hy_own_##name)

static inline int hy_sentinel_index(const void *address, const void *bound, const void *own, size_t bytes,
                                    size_t step) {
  uintptr_t in_bound = (uintptr_t)address - (uintptr_t)bound, in_own = (uintptr_t)address - (uintptr_t)own;
  if (HY_LIKELY(in_bound >= bytes && in_own >= bytes)) return -1;
  __asm__ volatile(""); /* keeps the branch: a conditional move would delay every address */
  return (int)((in_bound < bytes ? in_bound : in_own) / step);
}

static inline void *hy_fortran_buffer(void *address) {
  int index = HY_SENTINEL(buffers, address);
  return index < 0 ? address : (void *)(uintptr_t)index;
}

static inline MPI_Status *hy_fortran_status(MPI_Status *status) {
  return HY_SENTINEL(statuses, status) < 0 ? status : MPI_STATUS_IGNORE;
}

static inline int *hy_fortran_array(int *array) {
  int index = HY_SENTINEL(arrays, array);
  return index < 0 ? array : (int *[]){MPI_ERRCODES_IGNORE, MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY}[index];
}
