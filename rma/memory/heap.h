/* rma/memory/heap.h: the memory behind MPI_Alloc_mem and allocated windows. Host blocks lie in shared memory
 * where they can, so that the other ranks of the node can map them. hy_free_mem frees any block.
 * Threads: the caller holds the process lock. hy_alloc_mem and hy_free_mem take it themselves. */
#pragma once
#include "rma/memory/backing.h"
#include "rma/memory/mapping.h"
#include "runtime/object/kinds/info.h"

#define HY_KEY_MEMORY_KIND "halyard_memory_kind"

typedef struct hy_heap_options {
  int64_t alignment; /* a power of two */
  hy_backing_kind kind;
} hy_heap_options;

/* Reads the info keys of an allocating call. */
int hy_heap_read_options(const hy_info *info, hy_heap_options *out);
/* The block is uninitialised, and has an address of its own even if it is empty. */
int hy_heap_allocate(int64_t bytes, hy_heap_options options, void **out);
/* The key is 0 unless all the bytes are shared memory of this heap. */
hy_shared_place hy_heap_place(const void *address, int64_t bytes);
