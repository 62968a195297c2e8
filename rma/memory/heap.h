/* rma/memory/heap.h: the memory behind MPI_Alloc_mem and allocated windows. Host blocks lie in segments, so
 * the other ranks of the node can map them. hy_free_mem frees any block.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "rma/memory/mapping.h"
#include "runtime/object/kinds/info.h"

#define HY_KEY_MEMORY_KIND "halyard_memory_kind"

typedef struct hy_heap_wish {
  int64_t alignment; /* a power of two */
  bool on_device;
} hy_heap_wish;

/* Reads the info keys of an allocating call. */
int hy_heap_read_wish(const hy_info *info, hy_heap_wish *out);
/* The block is uninitialised, and has an address of its own even if it is empty. */
int hy_heap_allocate(int64_t bytes, hy_heap_wish wish, void **out);
/* The key is 0 unless all the bytes are host memory of this heap. */
hy_shared_place hy_heap_place(const void *address, int64_t bytes);
