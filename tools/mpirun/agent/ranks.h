/* tools/mpirun/agent/ranks.h: this agent's ranks: starts them, carries their streams, and reports their ends.
 */
#pragma once
#include "tools/mpirun/channel.h"

enum { HY_RANK_DESCRIPTORS = 4 }; /* and one more for a reader, and for a client of PMIx */

/* Takes at most `capacity` of this host's ranks, from local rank `first` on. Returns whether more are left.
 */
bool hy_ranks_prepare(int first, int capacity);
void hy_ranks_start(void);
/* Acts on a frame from the front. */
void hy_ranks_obey(const hy_frame *frame);
void hy_ranks_signal(int number);
/* The process that was started for it: 0 once that has ended, and -1 if the rank is another agent's. */
pid_t hy_ranks_process_of(int rank);

/* The entries for poll: how many, filling them, and acting on the result. */
int hy_ranks_watches(void);
void hy_ranks_watch(struct pollfd *entries, bool reading);
void hy_ranks_serve(const struct pollfd *entries);

void hy_ranks_reap(pid_t pid, int wait_status);
/* Called once a second. */
void hy_ranks_tick(void);
bool hy_ranks_running(void);
/* Whether a process that got the latest signal lives on, such as the program behind a wrapper script. */
bool hy_ranks_have_survivors(void);
/* Returns whether all output has been passed on. With `now`, takes what there is and closes the streams. */
bool hy_ranks_drain(bool now);
