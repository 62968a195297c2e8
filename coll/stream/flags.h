/* coll/stream/flags.h: words in shared memory that the GPUs of this node can all reach. Each process has one
 * table. Ownership: the process that acquired a range releases it, once nobody writes there. Threads:   the
 * caller holds the process lock. */
#pragma once
#include "runtime/engine/peer.h"

/* Plain bytes, to send to a peer. */
typedef struct hy_flag_range {
  uint64_t segment;
  uint32_t first, count; /* in units of the table; `count` is 0 for none */
} hy_flag_range;

/* The memory is zeroed, and aligned to 16 bytes. Returns false if the table is full or cannot be made. */
bool hy_flags_acquire(int64_t bytes, hy_flag_range *out);
void hy_flags_release(const hy_flag_range *range);
/* Maps and pins the owner's table if that is still to do. Returns NULL on failure. */
void *hy_flags_address(const hy_peer *owner, const hy_flag_range *range, int device);
