/* Atomic accesses whose data is all in host memory. */
#include "rma/access/access.h"
#include "rma/access/guard.h"

/* Outlasts a holder that accumulates some kilobytes. */
enum { GUARD_TRIES = 2000 };

bool hy_guard_switch(const hy_member *owner) {
  const hy_win *win = owner->win;
  __atomic_store_n(&owner->control->guard_mode, HY_GUARD_SWITCHING, __ATOMIC_SEQ_CST);
  for (int i = 0; i < win->neighbour_count; i++) {
    if (__atomic_load_n(&win->neighbours[i]->control->atomic_target, __ATOMIC_SEQ_CST) != owner->rank + 1)
      continue;
    hy_guard_release(owner);
    return false;
  }
  __atomic_store_n(&owner->control->guard_mode, HY_GUARD_LOCKING, __ATOMIC_RELAXED);
  return true;
}

static bool is_integer(const hy_type *basic) {
  return basic->number >= HY_NUMBER_I8 && basic->number <= HY_NUMBER_U128;
}

/* Defines the access to one aligned element of that width. The synchronisation calls order it. */
#define DEFINE_ATOMIC(name, word)                                                                         \
  static void name(const hy_access *access, word *target, const char *operand) {                          \
    word given = 0, old = 0;                                                                              \
    if (access->kind != HY_READ) memcpy(&given, operand, sizeof given);                                   \
    if (access->kind == HY_READ) {                                                                        \
      old = __atomic_load_n(target, __ATOMIC_SEQ_CST);                                                    \
    } else if (access->kind == HY_SWAP) {                                                                 \
      memcpy(&old, operand + sizeof old, sizeof old);                                                     \
      __atomic_compare_exchange_n(target, &old, given, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);        \
    } else if (access->op->code == HY_OP_SUM && is_integer(access->basic)) {                              \
      old = __atomic_fetch_add(target, given, __ATOMIC_SEQ_CST);                                          \
    } else if (access->op->code == HY_OP_REPLACE) {                                                       \
      old = __atomic_exchange_n(target, given, __ATOMIC_SEQ_CST);                                         \
    } else {                                                                                              \
      hy_reducer *reduce = hy_op_reducer(access->op, access->basic);                                      \
      word next = 0;                                                                                      \
      old = __atomic_load_n(target, __ATOMIC_RELAXED);                                                    \
      do reduce(&next, &given, &old, sizeof next);                                                        \
      while (!__atomic_compare_exchange_n(target, &old, next, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)); \
    }                                                                                                     \
    if (access->kind != HY_ACCUMULATE)                                                                    \
      memcpy(access->result.base + access->result.offset, &old, sizeof old);                              \
  }
DEFINE_ATOMIC(atomic_8, uint8_t)
DEFINE_ATOMIC(atomic_16, uint16_t)
DEFINE_ATOMIC(atomic_32, uint32_t)
DEFINE_ATOMIC(atomic_64, uint64_t)

static bool try_cpu_atomic(const hy_access *access) {
  int64_t bytes = access->bytes;
  void *target = access->target.base + access->target.offset;
  if (bytes != access->basic->size || bytes > 8 || ((bytes | (intptr_t)target) & (bytes - 1)) != 0 ||
      access->target.layout != NULL || access->operand.layout != NULL || access->result.layout != NULL ||
      !hy_guard_begin_atomic(access->owner))
    return false;
  const char *operand = access->kind == HY_READ ? NULL : access->operand.base + access->operand.offset;
  if (bytes == 8)
    atomic_64(access, target, operand);
  else if (bytes == 4)
    atomic_32(access, target, operand);
  else if (bytes == 2)
    atomic_16(access, target, operand);
  else
    atomic_8(access, target, operand);
  hy_guard_end_atomic(access->owner);
  return true;
}

/* The result may be the same memory as an operand of a swap, so that is read first. */
static void swap_guarded(const hy_access *access) {
  char old[HY_SWAP_BYTES];
  char *target = access->target.base + access->target.offset;
  const char *operand = access->operand.base + access->operand.offset;
  memcpy(old, target, access->bytes);
  if (memcmp(old, operand + access->bytes, access->bytes) == 0) memcpy(target, operand, access->bytes);
  memcpy(access->result.base + access->result.offset, old, access->bytes);
}

static void apply_guarded(const hy_access *access) {
  if (access->kind == HY_SWAP) {
    swap_guarded(access);
    return;
  }
  if (hy_access_takes(access->kind)) hy_access_copy(&access->result, &access->target, access->bytes);
  if (hy_access_gives(access->kind))
    hy_op_apply_spans(access->op, access->basic, &access->target, &access->operand, &access->target,
                      access->bytes, NULL);
}

bool hy_access_try_atomic(const hy_access *access) {
  const hy_member *owner = access->owner;
  if (HY_UNLIKELY(!hy_list_empty(&owner->jobs))) return false;
  if (try_cpu_atomic(access)) return true;
  for (int tries = 0; !hy_guard_try(owner); tries++)
    if (tries == GUARD_TRIES) return false;
  apply_guarded(access);
  hy_guard_release(owner);
  return true;
}
