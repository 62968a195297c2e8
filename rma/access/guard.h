/* rma/access/guard.h: keeps the accumulates on one member's memory atomic against each other.
 * They start out as CPU atomics. The first that cannot be one takes the member's guard, a lock in shared
 * memory, and from then on all do: the two would not exclude each other.
 * Threads: the caller holds the engine lock. No call blocks. */
#pragma once
#include "rma/window/window.h"

enum { HY_GUARD_ATOMICS, HY_GUARD_SWITCHING, HY_GUARD_LOCKING };

static inline void hy_guard_end_atomic(const hy_member *owner) {
  /* Pairs with the loads in guard.c. */
  __atomic_store_n(&owner->win->self->control->atomic_target, 0, __ATOMIC_RELEASE);
}

/* If it returns true, apply one CPU atomic and call hy_guard_end_atomic. */
static inline bool hy_guard_begin_atomic(const hy_member *owner) {
  const uint32_t *mode = &owner->control->guard_mode;
  if (__atomic_load_n(mode, __ATOMIC_RELAXED) != HY_GUARD_ATOMICS) return false;
  /* Sequentially consistent, as in guard.c: either that sees this claim, or we see the new mode. */
  __atomic_store_n(&owner->win->self->control->atomic_target, owner->rank + 1, __ATOMIC_SEQ_CST);
  if (HY_LIKELY(__atomic_load_n(mode, __ATOMIC_SEQ_CST) == HY_GUARD_ATOMICS)) return true;
  hy_guard_end_atomic(owner);
  return false;
}

static inline void hy_guard_release(const hy_member *owner) {
  /* Pairs with the exchange in hy_guard_seize. */
  __atomic_store_n(&owner->control->guard_held, 0, __ATOMIC_RELEASE);
}

static inline bool hy_guard_seize(hy_control *control) {
  return __atomic_load_n(&control->guard_held, __ATOMIC_RELAXED) == 0 &&
         __atomic_exchange_n(&control->guard_held, 1, __ATOMIC_ACQUIRE) == 0;
}

/* These return whether the guard is now held. The first tries once, and the others for some microseconds. */
bool hy_guard_try(const hy_member *owner);
bool hy_guard_insist(const hy_member *owner);

static inline bool hy_guard_take(const hy_member *owner) {
  bool locking = __atomic_load_n(&owner->control->guard_mode, __ATOMIC_RELAXED) == HY_GUARD_LOCKING;
  return (HY_LIKELY(locking) && hy_guard_seize(owner->control)) || hy_guard_insist(owner);
}
