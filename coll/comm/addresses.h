/* coll/comm/addresses.h: keeps what the ranks have published, for sessions that follow MPI_Finalize under a
 * launcher that hangs up there. Each node has one table, in shared memory, which lasts as long as the job.
 * Threads: the caller holds all locks. */
#pragma once

/* Collective over MPI_COMM_WORLD, with messages only inside a node. */
int hy_addresses_keep(void);
