/* rma/sync/lock.h: the lock behind MPI_Win_lock, a reader-writer lock in one 64-bit word.
 * On a window that uses RDMA, the word is in its member's table and everybody changes it through the network.
 * Otherwise it is in the member's control block, and the ranks of that node change it with CPU atomics.
 * Writers enter in arrival order, and readers and writers alternate, so a rank that polls under the lock
 * starves nobody. A reader yields to waiting writers for a limited time only, since the readers inside may be
 * waiting for it.
 * Threads: the caller holds the lock of the window's worker. The calls wait for the network, and for nothing
 * else. */
#pragma once
#include "rma/window/window.h"

typedef struct hy_lock_attempt {
  hy_member *member;
  bool exclusive;
  bool joined; /* a reader that is counted in the word, and waits only for the writer inside to leave */
  uint64_t ticket;
  int64_t yields_until_ns;
} hy_lock_attempt;

/* Both return whether the lock is now held. After a refusal, retry until it is. */
bool hy_epoch_lock_try(hy_member *member, bool exclusive, hy_lock_attempt *attempt);
bool hy_epoch_lock_retry(hy_lock_attempt *attempt);
void hy_epoch_lock_release(hy_member *member, bool exclusive);
