/* rma/sync/passive.h: takes and releases a member's lock, for this process or for an origin on another node.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "rma/window/window.h"

typedef struct hy_lock_waiter {
  hy_rma_waiter waiter;
  hy_lock_attempt attempt;
} hy_lock_waiter;

/* The member is on this node. Follows the HY_PENDING rule. */
int hy_lock_acquire_for(hy_lock_waiter *waiter, const hy_member *member, bool exclusive, hy_completion *done);
void hy_lock_release_for(const hy_member *member, bool exclusive);
