/* runtime/p2p/awaited.h: a transfer whose starter waits for it. Store what starting it returns in `outcome`,
 * and wait while that is HY_PENDING. Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/p2p/transfer.h"

typedef struct hy_awaited {
  hy_transfer transfer;
  int outcome;
} hy_awaited;

/* For transfer.done. */
static inline void hy_awaited_end(hy_completion *done, int err) {
  hy_awaited *awaited = HY_CONTAINER(done, hy_awaited, transfer.done);
  awaited->outcome = err;
  if (HY_UNLIKELY(err != MPI_SUCCESS)) awaited->transfer.cause = hy_error_keep(err);
}
