/* transports/shm/segment.h: memory that any process of this node can map, named by a number.
 * All of it lies in one anonymous file that the node's ranks share from start-up, so passing a key is enough.
 * Ownership: one process destroys a segment, once nobody uses it. Its key may then name a new segment,
 *            which a mapping that is left shows whole.
 * Threads:   any. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_segment {
  uint64_t key; /* never 0 */
  size_t bytes;
  void *address; /* in this process; aligned to a page */
} hy_segment;

/* The memory is zeroed. Each page is taken when it is first touched, or with `backed`, now. They are also
 * taken now where the system does not overcommit, since a shortage would be a bus error there. */
int hy_segment_create(size_t bytes, bool backed, hy_segment *out);
/* For memory that may as well be private. Under a limit on file size it leaves half to the other segments. */
bool hy_segment_try_create(size_t bytes, hy_segment *out);
int hy_segment_map(uint64_t key, size_t bytes, hy_segment *out);
/* For memory without which the peer cannot be reached, so a failure ends the job. It maps the segment, or
 * creates it and sets the key if that is 0. */
struct hy_peer;
HY_COLD char *hy_segment_share(const struct hy_peer *peer, uint64_t *key, size_t bytes);
/* For a part that is about to be used: one call costs less than a fault for each page. */
void hy_segment_populate(void *address, size_t bytes);
void hy_segment_unmap(const hy_segment *segment);
/* Unmaps it and returns its pages to the system. */
void hy_segment_destroy(const hy_segment *segment);
/* For a child made by fork: replaces the mapping by private memory at the same address, and sets the key to
 * 0. With `keep_data`, the pages that have been touched are copied. It is async-signal-safe. */
bool hy_segment_make_private(hy_segment *segment, bool keep_data);
