/* coll/calls/inspect.h: what the checks and the profile do with a collective call.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/collective.h"

/* Sets `profiled_bytes`, and ends the job if the call differs from the previous rank's. Only a blocking call
 * waits for that answer. */
HY_COLD void hy_coll_inspect(hy_collective *call, bool persistent);
/* Does the same with MPI_Finalize, which shows up a collective that only some ranks have called. */
void hy_coll_inspect_end(hy_comm *world);
