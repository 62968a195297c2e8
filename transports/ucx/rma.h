/* transports/ucx/rma.h: UCX puts and gets on registered host memory.
 * Ownership: a key must be closed before the memory behind it is used for anything else.
 * Threads:   the caller holds the engine lock. */
#pragma once
#include "runtime/engine/peer.h"

typedef struct hy_ucx_region {
  struct ucp_mem *handle;
  void *packed_key; /* plain bytes, to send to a peer */
  size_t key_bytes;
} hy_ucx_region;

typedef struct ucp_rkey hy_ucx_key;

/* Whether UCX will emulate puts and gets with messages, as it does over TCP. A packed key is a header of
 * about a dozen bytes, and then 8 or more for each adapter that can reach the memory. Only speed depends on
 * the answer. */
static inline bool hy_ucx_key_is_emulated(size_t key_bytes) { return key_bytes < 16; }

/* Both return NULL if UCX refuses. */
hy_ucx_region *hy_ucx_register(void *address, int64_t bytes);
hy_ucx_key *hy_ucx_key_open(hy_peer *owner, const void *packed_key);
void hy_ucx_deregister(hy_ucx_region *region);
void hy_ucx_key_close(hy_ucx_key *key);

/* These follow the HY_PENDING rule. A put completes when its buffer is free, and a confirmation when the
 * earlier puts to that peer have arrived. */
int hy_ucx_put(hy_peer *owner, hy_ucx_key *key, void *buffer, uint64_t address, int64_t bytes,
               hy_completion *done);
int hy_ucx_get(hy_peer *owner, hy_ucx_key *key, void *buffer, uint64_t address, int64_t bytes,
               hy_completion *done);
int hy_ucx_confirm_puts(hy_peer *peer, hy_completion *done);
