/* transports/transports.h: gives every peer its transport.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/job/bytes.h"

/* Collective over the job, after hy_peers_create. It holds the job's start-up fence, so whatever was
 * published with hy_job_put before it can be read after it. `for_threads` says that
 * several threads may call MPI at once. */
int hy_transports_start(bool for_threads);
/* Collective over the job. Afterwards nothing that this process sent still needs it, so it may exit. */
int hy_transports_quiesce(void);
/* The local part of that: waits until everything sent so far has left this process. */
void hy_transports_flush(void);

/* A card, as in a business card, holds a process's job, rank and network address, for the processes of other
 * jobs. This appends this process's card. */
int hy_transports_card(hy_bytes *card);
/* Makes the card's process a peer, if it is none yet. Padding after the card does no harm. Its messages are
 * dropped until then, so both sides must be introduced before either sends. */
int hy_transports_introduce(const void *card, size_t bytes, hy_peer **out);
