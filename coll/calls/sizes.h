/* coll/calls/sizes.h: one number for a call's sizes, from which mpirun can tell whether they made the call
 * hang. Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/collective.h"

/* As hy_stall_keep_size takes it, for a call whose `common_bytes` does not say all. */
int64_t hy_coll_summarize_sizes(const hy_collective *call);
