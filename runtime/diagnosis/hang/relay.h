/* runtime/diagnosis/hang/relay.h: the report on a hang under other launchers than mpirun, which rank 0
 * prints. The ranks form a binary tree. One that has waited for HALYARD_STALL_SECONDS, and has heard the same
 * from its children, passes all their records of stall.h up. So nothing is sent before that time, and a rank
 * that works keeps the report from being made. Threads: the caller holds all locks, but for the first. */
#pragma once
#include "runtime/job/bytes.h"

void hy_relay_start(void);
/* Call it about once a second during a wait. Returns whether this rank's record is wanted now. It corrects
 * *idle_ns, which the relay's own packets start anew. */
bool hy_relay_is_due(int64_t *idle_ns);
void hy_relay_pass(const hy_bytes *record);
