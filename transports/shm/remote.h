/* transports/shm/remote.h: reads and writes the private memory of another process on this node.
 * Threads: the caller holds any worker's lock. */
#pragma once
#include <sys/uio.h>

#include "runtime/engine/peer.h"

/* Whether the kernel allows it. Probed once for each peer. */
bool hy_shm_reachable(hy_peer *peer);

/* Moves `bytes` between contiguous local memory and `count` remote pieces, at most IOV_MAX, of that total
 * size. Returns false if the kernel refuses, possibly after moving a part. */
bool hy_shm_read(hy_peer *peer, void *local, size_t bytes, const struct iovec *remote, int count);
bool hy_shm_write(hy_peer *peer, const void *local, size_t bytes, const struct iovec *remote, int count);
