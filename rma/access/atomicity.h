/* rma/access/atomicity.h: keeps the accumulates on one member's memory atomic against each other.
 * At first they are CPU atomics. The first one that cannot be, such as a sum of many elements, takes the
 * member's accumulate lock. From then on all take it, because an atomic and a lock do not exclude each other.
 * A process announces each CPU atomic in its own control block, so that the switch can wait for those under
 * way.
 * Threads: the caller holds the lock of the window's worker. No call blocks. */
#pragma once
#include "rma/window/window.h"

enum { HY_BY_CPU_ATOMICS, HY_SWITCHING_TO_LOCK, HY_BY_LOCK };

static inline void hy_cpu_atomic_end(const hy_member *owner) {
  /* Pairs with the loads in atomicity.c. */
  __atomic_store_n(&owner->win->self->control->atomic_target, 0, __ATOMIC_RELEASE);
}

/* If it returns true, apply one CPU atomic and call hy_cpu_atomic_end. */
static inline bool hy_cpu_atomic_begin(const hy_member *owner) {
  const uint32_t *mode = &owner->control->atomicity;
  if (__atomic_load_n(mode, __ATOMIC_RELAXED) != HY_BY_CPU_ATOMICS) return false;
  /* Sequentially consistent, as in atomicity.c: either that sees this announcement, or we see the new mode.
   */
  __atomic_store_n(&owner->win->self->control->atomic_target, owner->rank + 1, __ATOMIC_SEQ_CST);
  if (HY_LIKELY(__atomic_load_n(mode, __ATOMIC_SEQ_CST) == HY_BY_CPU_ATOMICS)) return true;
  hy_cpu_atomic_end(owner);
  return false;
}

static inline void hy_accumulate_unlock(const hy_member *owner) {
  /* Pairs with the exchange in hy_accumulate_test_and_set. */
  __atomic_store_n(&owner->control->accumulate_lock, 0, __ATOMIC_RELEASE);
}

static inline bool hy_accumulate_test_and_set(hy_control *control) {
  return __atomic_load_n(&control->accumulate_lock, __ATOMIC_RELAXED) == 0 &&
         __atomic_exchange_n(&control->accumulate_lock, 1, __ATOMIC_ACQUIRE) == 0;
}

/* These return whether the lock is now held. The first tries once, and the others for some microseconds. */
bool hy_accumulate_try_lock(const hy_member *owner);
bool hy_accumulate_spin_for_lock(const hy_member *owner);

static inline bool hy_accumulate_lock_briefly(const hy_member *owner) {
  bool locking = __atomic_load_n(&owner->control->atomicity, __ATOMIC_RELAXED) == HY_BY_LOCK;
  return (HY_LIKELY(locking) && hy_accumulate_test_and_set(owner->control)) ||
         hy_accumulate_spin_for_lock(owner);
}
