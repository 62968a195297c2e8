#include "rma/sync/lock.h"

#include "runtime/base/system/clock.h"

enum { WRITER = 1 << 30, LONGEST_YIELD_NS = 10 * 1000 * 1000 };

/* Each acquire in this file pairs with the release of `holders` in hy_epoch_lock_release. */

static bool enter_as_writer(hy_lock_attempt *attempt) {
  hy_epoch_lock *lock = attempt->lock;
  uint32_t nobody = 0;
  if (__atomic_load_n(&lock->admitted, __ATOMIC_RELAXED) != attempt->ticket ||
      __atomic_load_n(&lock->holders, __ATOMIC_SEQ_CST) != 0 ||
      !__atomic_compare_exchange_n(&lock->holders, &nobody, WRITER, false, __ATOMIC_ACQUIRE,
                                   __ATOMIC_RELAXED))
    return false;
  __atomic_store_n(&lock->admitted, attempt->ticket + 1, __ATOMIC_RELAXED);
  return true;
}

static bool yields_to_writers(hy_lock_attempt *attempt) {
  uint32_t admitted = __atomic_load_n(&attempt->lock->admitted, __ATOMIC_RELAXED);
  if ((int32_t)(admitted - attempt->ticket) >= 0) return false;
  int64_t now = hy_clock_ns();
  if (attempt->yields_until_ns == 0) attempt->yields_until_ns = now + LONGEST_YIELD_NS;
  return now < attempt->yields_until_ns;
}

static bool enter_as_reader(hy_lock_attempt *attempt) {
  uint32_t *holders = &attempt->lock->holders;
  if (attempt->joined) return (__atomic_load_n(holders, __ATOMIC_SEQ_CST) & WRITER) == 0;
  if (yields_to_writers(attempt)) return false;
  attempt->joined = true;
  return (__atomic_fetch_add(holders, 1, __ATOMIC_ACQUIRE) & WRITER) == 0;
}

static bool enter(hy_lock_attempt *attempt) {
  return attempt->exclusive ? enter_as_writer(attempt) : enter_as_reader(attempt);
}

bool hy_epoch_lock_try(hy_epoch_lock *lock, bool exclusive, hy_lock_attempt *attempt) {
  uint32_t ticket = exclusive ? __atomic_fetch_add(&lock->tickets, 1, __ATOMIC_RELAXED)
                              : __atomic_load_n(&lock->tickets, __ATOMIC_RELAXED);
  *attempt = (hy_lock_attempt){.lock = lock, .exclusive = exclusive, .ticket = ticket};
  if (HY_LIKELY(enter(attempt))) return true;
  /* Sequentially consistent, as the release is: either it sees this waiter, or the retry sees it. */
  __atomic_fetch_add(&lock->waiters, 1, __ATOMIC_SEQ_CST);
  return hy_epoch_lock_retry(attempt);
}

bool hy_epoch_lock_retry(hy_lock_attempt *attempt) {
  if (!enter(attempt)) return false;
  __atomic_fetch_sub(&attempt->lock->waiters, 1, __ATOMIC_RELAXED);
  return true;
}

bool hy_epoch_lock_release(hy_epoch_lock *lock, bool exclusive) {
  __atomic_fetch_sub(&lock->holders, exclusive ? WRITER : 1, __ATOMIC_SEQ_CST);
  return __atomic_load_n(&lock->waiters, __ATOMIC_SEQ_CST) != 0;
}
