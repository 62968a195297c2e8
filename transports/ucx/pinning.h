/* transports/ucx/pinning.h: registers host memory with the RDMA devices, within the limit on locked memory.
 * UCX registers buffers by itself, but always for writing, and it has no fallback when that fails. So a
 * buffer is registered here first, and one that cannot be is copied through UCX's own buffers. Ownership:
 * each hy_ucx_pin that succeeds needs one hy_ucx_unpin. Threads:   any, once the library is open. */
#pragma once
#include "transports/ucx/ucx.h"

/* Before the context is made: raises the soft limit, and keeps UCX's cache of registrations within it. */
void hy_ucx_pinning_prepare(void);
/* After the context is made: fails with the remedy if the limit is too low for UCX's own buffers. */
int hy_ucx_pinning_check(void);

/* Returns NULL, and prints nothing, for memory that is read-only or would pass the limit. */
ucp_mem_h hy_ucx_pin(const void *address, int64_t bytes);
void hy_ucx_unpin(ucp_mem_h handle, int64_t bytes);

/* Whether RDMA is in use, and the process may lock only so much memory. */
bool hy_ucx_pinning_is_limited(void);

/* Keeps UCX from printing errors, or lets it again. The calls nest. */
void hy_ucx_mute(bool muted);
