/* rma/memory/mapping.h: other ranks' segments, each mapped once however many windows and regions lie in it.
 * Ownership: each acquire needs one release.
 * Threads:   any. */
#pragma once
#include "runtime/base/compiler.h"

/* An address that means the same to every process of a node. Key 0 means that there is none. */
typedef struct hy_shared_place {
  uint64_t key;
  int64_t segment_bytes, offset;
} hy_shared_place;

/* Whether this process has a limit on its address space, under which optional mappings may be refused. */
bool hy_mappings_are_limited(void);
int hy_mapping_acquire(hy_shared_place place, bool optional, void **out);
void hy_mapping_release(hy_shared_place place);
