/* coll/calls/recent.h: keeps the schedules of recent calls, because programs repeat their collectives, and
 * checking and planning a short one costs as much as running it.
 * Ownership: a kept schedule holds nothing, not even its communicator.
 * Threads:   the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/collective.h"

/* Returns the schedule of an equal call, ready to be numbered and started, or NULL. */
hy_collective *hy_recent_take(const hy_coll_call *call, bool blocking);
/* Has the schedule kept once its request is freed, if it can serve again. */
void hy_recent_offer(hy_collective *collective, const hy_coll_call *call);
void hy_recent_forget(const hy_comm *comm);
