/* runtime/diagnosis/profile.h: time and bytes for each MPI call and each path, under HALYARD_PROFILE.
 * It hooks the engine lock, so a job without it pays nothing. Threads: the caller holds the engine lock. */
#pragma once

void hy_profile_start(void);
/* Collective over the job. Rank 0 prints the tables. */
void hy_profile_finish(void);
