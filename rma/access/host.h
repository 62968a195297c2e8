/* rma/access/host.h: accesses that finish at once. All is inline, so that where the caller knows the kind and
 * that there are no layouts, what remains is a few instructions.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/access/access.h"
#include "rma/access/atomicity.h"

#define HY_SPECIALISED static inline __attribute__((always_inline))

HY_SPECIALISED bool hy_access_is_flat(const hy_access *access) {
  return access->target.layout == NULL && access->operand.layout == NULL && access->result.layout == NULL;
}

/* Defines the access to one aligned element of that width. */
#define HY_DEFINE_ATOMIC(name, word)                                                                  \
  HY_SPECIALISED void name(const hy_access *access) {                                                 \
    word *target = (word *)hy_span_address(&access->target), given = 0, old = 0;                      \
    hy_number number = access->basic->number;                                                         \
    if (access->kind != HY_READ) memcpy(&given, hy_span_address(&access->operand), sizeof given);     \
    if (access->kind == HY_READ) {                                                                    \
      old = __atomic_load_n(target, __ATOMIC_SEQ_CST);                                                \
    } else if (access->kind == HY_SWAP) {                                                             \
      memcpy(&old, hy_span_address(&access->operand) + sizeof old, sizeof old);                       \
      __atomic_compare_exchange_n(target, &old, given, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);    \
    } else if (access->op->code == HY_OP_SUM && number >= HY_NUMBER_I8 && number <= HY_NUMBER_U128) { \
      old = __atomic_fetch_add(target, given, __ATOMIC_SEQ_CST);                                      \
    } else if (access->op->code == HY_OP_REPLACE) {                                                   \
      old = __atomic_exchange_n(target, given, __ATOMIC_SEQ_CST);                                     \
    } else {                                                                                          \
      word operands[2] = {given, 0};                                                                  \
      old = __atomic_load_n(target, __ATOMIC_RELAXED);                                                \
      do {                                                                                            \
        operands[1] = old;                                                                            \
        hy_access_combine(access, &operands[1], &operands[0], sizeof old);                            \
      } while (!__atomic_compare_exchange_n(target, &old, operands[1], true, __ATOMIC_SEQ_CST,        \
                                            __ATOMIC_RELAXED));                                       \
    }                                                                                                 \
    if (access->kind != HY_ACCUMULATE) memcpy(hy_span_address(&access->result), &old, sizeof old);    \
  }

/* The sum of two doubles, which applications use most, is quicker done here than by a vector loop. */
HY_SPECIALISED void hy_access_combine(const hy_access *access, void *inout, const void *in, int64_t bytes) {
  if (bytes == sizeof(double) && access->op->code == HY_OP_SUM && access->basic->number == HY_NUMBER_F64) {
    double terms[2];
    memcpy(&terms[0], in, sizeof(double));
    memcpy(&terms[1], inout, sizeof(double));
    terms[0] += terms[1];
    memcpy(inout, &terms[0], sizeof(double));
  } else {
    hy_op_reducer(access->op, access->basic)(inout, in, inout, bytes);
  }
}

HY_DEFINE_ATOMIC(hy_access_atomic_8, uint8_t)
HY_DEFINE_ATOMIC(hy_access_atomic_16, uint16_t)
HY_DEFINE_ATOMIC(hy_access_atomic_32, uint32_t)
HY_DEFINE_ATOMIC(hy_access_atomic_64, uint64_t)

HY_SPECIALISED bool hy_access_try_cpu_atomic(const hy_access *access) {
  int64_t bytes = access->bytes;
  if (bytes != access->basic->size || bytes > 8 || !hy_access_is_flat(access) ||
      ((bytes | (intptr_t)hy_span_address(&access->target)) & (bytes - 1)) != 0 ||
      !hy_cpu_atomic_begin(access->owner))
    return false;
  if (bytes == 8)
    hy_access_atomic_64(access);
  else if (bytes == 4)
    hy_access_atomic_32(access);
  else if (bytes == 2)
    hy_access_atomic_16(access);
  else
    hy_access_atomic_8(access);
  hy_cpu_atomic_end(access->owner);
  return true;
}

HY_SPECIALISED void hy_access_swap_under_lock(const hy_access *access) {
  size_t bytes = (size_t)access->bytes < HY_SWAP_BYTES ? (size_t)access->bytes : HY_SWAP_BYTES;
  char *target = hy_span_address(&access->target);
  const char *operand = hy_span_address(&access->operand);
  if (memcmp(target, operand + bytes, bytes) == 0) memcpy(target, operand, bytes);
}

HY_SPECIALISED void hy_access_apply_under_lock(const hy_access *access) {
  if (hy_access_has_result(access->kind)) hy_copy_on_host(&access->result, &access->target, access->bytes);
  if (access->kind == HY_READ) return;
  if (access->kind == HY_SWAP) {
    hy_access_swap_under_lock(access);
  } else if (hy_access_is_flat(access)) {
    hy_access_combine(access, hy_span_address(&access->target), hy_span_address(&access->operand),
                      access->bytes);
  } else {
    /* Copies, so that the access itself can stay in registers. */
    hy_span target = access->target, operand = access->operand;
    hy_op_apply_spans(access->op, access->basic, &target, &operand, &target, access->bytes, NULL);
  }
}

/* All the data is in host memory. Returns false, having done nothing, if the access must wait for another
 * accumulate. */
HY_SPECIALISED bool hy_access_try_on_host(const hy_access *access) {
  if (access->kind == HY_PUT) hy_copy_on_host(&access->target, &access->operand, access->bytes);
  if (access->kind == HY_GET) hy_copy_on_host(&access->result, &access->target, access->bytes);
  if (!hy_access_atomic(access->kind)) return true;
  if (HY_UNLIKELY(!hy_list_empty(&access->owner->pending_accumulates))) return false;
  if (hy_access_try_cpu_atomic(access)) return true;
  if (!hy_accumulate_lock_briefly(access->owner)) return false;
  hy_access_apply_under_lock(access);
  hy_accumulate_unlock(access->owner);
  return true;
}
