/* gpu/memory/allocation.h: records of this process's cudaMalloc allocations that peers or the CPU have
 * mapped. CUDA does not say when the program frees one. So the engine checks the records in turn, by the
 * buffer id, which the driver never reuses, and ends the mappings of those that are gone.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"
#include "runtime/base/ranges.h"

typedef struct hy_allocation {
  hy_range_node range;
  hy_link link; /* in the order in which they are checked */
  uint64_t buffer_id;
  int device;
  hy_ipc_key *key; /* from malloc, once it has been exported */
} hy_allocation;

/* Finds or makes the record of the allocation that holds the address. It lasts until the next call or poll.
 * Returns NULL for memory from any other allocator. */
hy_allocation *hy_allocation_of(const void *address);
