#include "rma/access/guard.h"

/* Outlasts a holder that accumulates some kilobytes. */
enum { TRIES = 2000 };

/* For the guard's holder. Returns whether the last CPU atomic has ended. */
static bool end_atomics(const hy_member *owner) {
  const hy_win *win = owner->win;
  uint32_t *mode = &owner->control->guard_mode;
  if (__atomic_load_n(mode, __ATOMIC_RELAXED) == HY_GUARD_LOCKING) return true;
  __atomic_store_n(mode, HY_GUARD_SWITCHING, __ATOMIC_SEQ_CST);
  for (int i = 0; i < win->neighbour_count; i++)
    if (__atomic_load_n(&win->neighbours[i]->control->atomic_target, __ATOMIC_SEQ_CST) == owner->rank + 1)
      return false;
  __atomic_store_n(mode, HY_GUARD_LOCKING, __ATOMIC_RELAXED);
  return true;
}

bool hy_guard_try(const hy_member *owner) {
  if (!hy_guard_seize(owner->control)) return false;
  if (end_atomics(owner)) return true;
  hy_guard_release(owner);
  return false;
}

HY_NOINLINE bool hy_guard_insist(const hy_member *owner) {
  for (int tries = 0; tries < TRIES; tries++)
    if (hy_guard_try(owner)) return true;
  return false;
}
