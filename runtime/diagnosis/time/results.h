/* runtime/diagnosis/time/results.h: what rank 0 prints and writes from the ranks' records.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/job/bytes.h"

/* Creates the files when the job starts, so that a bad name does not waste a run. */
int hy_results_open(bool spawned);
/* Takes a rank's record of profile.h, which that of timeline.h follows if there is a timeline. */
void hy_results_add(int rank, hy_bytes *record);
/* A file that could not be written gets a warning, and does not fail the program. */
void hy_results_close(void);
