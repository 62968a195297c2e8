/* rma/sync/lock.h: the lock behind MPI_Win_lock, in memory that a node's ranks share.
 * Writers enter in arrival order, and readers and writers alternate, so a rank that polls under the lock
 * starves nobody. A reader gives way to waiting writers for a limited time only: the readers inside may be
 * waiting for it.
 * Threads: any. No call blocks. */
#pragma once
#include "runtime/base/compiler.h"

/* Zeroed means free. */
typedef struct hy_epoch_lock {
  uint32_t holders;           /* the writer's bit, and the readers that are inside or follow that writer */
  uint32_t tickets, admitted; /* writers that have come, and those that have entered */
  uint32_t waiters;
} hy_epoch_lock;

typedef struct hy_lock_attempt {
  hy_epoch_lock *lock;
  bool exclusive;
  bool joined; /* a reader that is counted in `holders` */
  uint32_t ticket;
  int64_t yields_until_ns;
} hy_lock_attempt;

/* Both return whether the lock is now held. After a refusal, retry until it is. */
bool hy_epoch_lock_try(hy_epoch_lock *lock, bool exclusive, hy_lock_attempt *attempt);
bool hy_epoch_lock_retry(hy_lock_attempt *attempt);
/* Returns whether anyone waits for the lock. */
bool hy_epoch_lock_release(hy_epoch_lock *lock, bool exclusive);
