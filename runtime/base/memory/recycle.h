/* runtime/base/memory/recycle.h: malloc for the short-lived copies of messages. It keeps a few freed blocks,
 * because malloc gives long ones back to the system, and faulting their pages in again costs more than the
 * copy. Threads: any. */
#pragma once
#include <stddef.h>

/* Returns NULL when memory has run out. */
void *hy_recycle_acquire(size_t bytes);
/* `bytes` is what was asked for. The block may be NULL. */
void hy_recycle_release(void *block, size_t bytes);
