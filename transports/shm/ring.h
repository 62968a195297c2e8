/* transports/shm/ring.h: the transport inside a node: one ring of packets for each ordered pair of ranks.
 * A ring is mapped on first use, and polled only while it carries traffic.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/engine/peer.h"

/* After the start-up fence. Gives the peers of this node their transport. */
int hy_shm_start(void);

/* A word that this process shares with the peer, for settling who does a piece of the work on a message that
 * goes to it (`outgoing`) or comes from it. A packet must have travelled in that direction. */
uint64_t *hy_shm_claim_word(hy_peer *peer, bool outgoing);
