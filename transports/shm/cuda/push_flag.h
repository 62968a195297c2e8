/* transports/shm/cuda/push_flag.h: flags in shared memory, one for each request that a sender push data.
 * Through it the two ranks agree on who makes the copy, and the receiver learns of its end. The receiver
 * owns the flag.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/memory/memory.h"

typedef enum hy_push_state {
  HY_PUSH_REQUESTED,
  HY_PUSH_STARTED,     /* by the sender */
  HY_PUSH_WITHDRAWN,   /* by the receiver, before the sender started */
  HY_PUSH_DONE,        /* written by the sender's GPU */
  HY_PUSH_REFUSED,     /* the sender could not make this copy */
  HY_PUSH_UNREACHABLE, /* nor any other to that GPU */
  HY_PUSH_STATES = 8
} hy_push_state;

/* Names one use of a flag. Plain bytes, to send to a peer. */
typedef struct hy_push_flag {
  uint64_t segment;
  uint32_t index;
  uint32_t generation; /* a multiple of HY_PUSH_STATES; the flag holds this plus the state */
} hy_push_flag;

/* Takes a flag of this process, in the state HY_PUSH_REQUESTED. Returns false if it has none to spare. */
bool hy_push_flag_acquire(hy_push_flag *out);
void hy_push_flag_release(const hy_push_flag *flag);

uint32_t *hy_push_flag_address(const hy_peer *owner, const hy_push_flag *flag);
/* Lets our GPUs write to the owner's flags, once hy_push_flag_address has mapped them. */
bool hy_push_flags_pin(const hy_peer *owner, hy_memory near);

/* The acquire pairs with hy_push_flag_change, and with the fence before the GPU's store. */
static inline hy_push_state hy_push_flag_read(const hy_push_flag *flag) {
  return (hy_push_state)(__atomic_load_n(hy_push_flag_address(hy_peers.self, flag), __ATOMIC_ACQUIRE) %
                         HY_PUSH_STATES);
}

/* Returns whether the flag was in the state `from`. */
static inline bool hy_push_flag_change(const hy_peer *owner, const hy_push_flag *flag, hy_push_state from,
                                       hy_push_state to) {
  uint32_t expected = flag->generation + from;
  return __atomic_compare_exchange_n(hy_push_flag_address(owner, flag), &expected, flag->generation + to,
                                     false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}
