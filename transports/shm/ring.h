/* transports/shm/ring.h: the transport inside a node: one ring of packets for each ordered pair of ranks.
 * A ring is mapped on first use, and polled only while it carries traffic.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/engine/peer.h"

/* After the start-up fence. Gives the peers of this node their transport. */
int hy_shm_start(void);
