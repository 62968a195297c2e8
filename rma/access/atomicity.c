#include "rma/access/atomicity.h"

/* Spinning this long outlasts a holder that accumulates some kilobytes. */
enum { TRIES = 2000 };

/* For the holder of the lock. Returns whether the last CPU atomic has ended. */
static bool end_atomics(const hy_member *owner) {
  const hy_win *win = owner->win;
  uint32_t *mode = &owner->control->atomicity;
  if (__atomic_load_n(mode, __ATOMIC_RELAXED) == HY_BY_LOCK) return true;
  __atomic_store_n(mode, HY_SWITCHING_TO_LOCK, __ATOMIC_SEQ_CST);
  for (int i = 0; i < win->on_node_count; i++)
    if (__atomic_load_n(&win->on_node[i]->control->atomic_target, __ATOMIC_SEQ_CST) == owner->rank + 1)
      return false;
  __atomic_store_n(mode, HY_BY_LOCK, __ATOMIC_RELAXED);
  return true;
}

bool hy_accumulate_try_lock(const hy_member *owner) {
  if (!hy_accumulate_test_and_set(owner->control)) return false;
  if (end_atomics(owner)) return true;
  hy_accumulate_unlock(owner);
  return false;
}

HY_NOINLINE bool hy_accumulate_spin_for_lock(const hy_member *owner) {
  for (int tries = 0; tries < TRIES; tries++)
    if (hy_accumulate_try_lock(owner)) return true;
  return false;
}
