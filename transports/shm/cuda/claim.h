/* transports/shm/cuda/claim.h: words in shared memory through which two ranks agree on who makes a copy, and
 * learn of its end. The receiver owns the word. A ticket tells one use of it from the next.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/memory/memory.h"

typedef enum hy_claim_state {
  HY_CLAIM_OPEN,
  HY_CLAIM_TAKEN,       /* by whichever side changed it from OPEN */
  HY_CLAIM_DONE,        /* written by the sender's GPU */
  HY_CLAIM_REFUSED,     /* the sender could not make this copy */
  HY_CLAIM_UNREACHABLE, /* nor any other to that GPU */
  HY_CLAIM_STATES = 8
} hy_claim_state;

/* Plain bytes, to send to a peer. */
typedef struct hy_claim {
  uint64_t segment;
  uint32_t index, ticket;
} hy_claim;

/* Opens a claim of this process. Returns false if it has none to spare. */
bool hy_claim_open(hy_claim *out);
void hy_claim_close(const hy_claim *claim);

uint32_t *hy_claim_word(const hy_peer *owner, const hy_claim *claim);
/* Lets our GPUs write to the owner's words, once hy_claim_word has mapped them. */
bool hy_claim_pin(const hy_peer *owner, hy_memory near);

static inline uint32_t hy_claim_value(const hy_claim *claim, hy_claim_state state) {
  return claim->ticket + state;
}

/* The acquire pairs with hy_claim_change, and with the fence before the GPU's store. */
static inline hy_claim_state hy_claim_read(const hy_claim *claim) {
  return (hy_claim_state)(__atomic_load_n(hy_claim_word(hy_peers.self, claim), __ATOMIC_ACQUIRE) %
                          HY_CLAIM_STATES);
}

static inline bool hy_claim_change(const hy_peer *owner, const hy_claim *claim, hy_claim_state from,
                                   hy_claim_state to) {
  uint32_t expected = hy_claim_value(claim, from);
  return __atomic_compare_exchange_n(hy_claim_word(owner, claim), &expected, hy_claim_value(claim, to), false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}
