/* rma/sync/passive.h: the ways to take a member's lock other than MPI_Win_lock.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/sync/lock.h"

typedef struct hy_lock_waiter {
  hy_rma_waiter waiter;
  hy_lock_attempt attempt;
} hy_lock_waiter;

/* Takes this process's own lock for an origin on another node. Follows the HY_PENDING rule. */
int hy_lock_acquire_for(hy_lock_waiter *waiter, hy_member *member, bool exclusive, hy_completion *done);
/* For the first access to a member whose epoch is HY_EPOCH_DEFERRED or HY_EPOCH_LOCKING. */
void hy_lock_before_access(hy_member *member);
