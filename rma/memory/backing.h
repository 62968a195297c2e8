/* rma/memory/backing.h: gets memory for the heap from the system, and gives it back.
 * Threads: the caller holds the process lock, except in the calls for fork. */
#pragma once
#include "transports/shm/segment.h"

typedef enum hy_backing_kind {
  /* Acts like memory from malloc. It is shared with the node's other ranks where the limits allow. */
  HY_BACKING_ORDINARY,
  HY_BACKING_SHARED, /* always shared, also with a child made by fork */
  HY_BACKING_DEVICE,
} hy_backing_kind;

typedef struct hy_backing {
  hy_backing_kind kind;
  int device;
  hy_segment segment; /* the key is 0 unless other ranks can map it */
} hy_backing;

/* A host page takes no memory until it is first touched. */
int hy_backing_create(hy_backing_kind kind, int64_t bytes, hy_backing *out);
void hy_backing_destroy(const hy_backing *backing);

/* Shared memory is not copied by fork, so the child makes its own copy while the parent waits. One fork at a
 * time makes these calls: the first before it, the second in the parent, and the others in the child. */
void hy_backing_prepare_fork(void);
void hy_backing_await_child(void);
/* Puts private memory in the place of an ordinary backing. With `keep_data`, its touched pages are copied. */
void hy_backing_leave_parent(hy_backing *backing, bool keep_data);
void hy_backing_release_parent(void);
