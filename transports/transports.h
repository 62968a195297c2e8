/* transports/transports.h: gives every peer its transport.
 * Threads: the caller holds the engine lock. */
#pragma once

/* Collective over the job, after hy_peers_create. It holds the job's start-up fence, so whatever was
 * published with hy_job_put before it can be read after it. */
int hy_transports_start(void);
/* Collective over the job. Afterwards nothing that this process sent still needs it, so it may exit. */
int hy_transports_quiesce(void);
/* The local part of that: waits until everything sent so far has left this process. */
void hy_transports_flush(void);
