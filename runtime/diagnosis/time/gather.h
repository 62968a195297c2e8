/* runtime/diagnosis/time/gather.h: brings the ranks' records to rank 0, and relates their clocks to its own.
 * The ranks of a host share a clock. Rank 0 reads each other host's at the start and at the end, and takes
 * its drift to be even in between. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/job/bytes.h"

/* Collective over the job. The ranks leave it together. */
void hy_gather_start(void);
/* Each other rank gives one record, and rank 0 takes them in order. Taking replaces `record`. */
void hy_gather_give(const hy_bytes *record);
void hy_gather_take(int rank, hy_bytes *record);
/* On rank 0, once it has that rank's record: a reading of the rank's clock, as the time since the start. */
int64_t hy_gather_job_time(int rank, int64_t clock_ns);
