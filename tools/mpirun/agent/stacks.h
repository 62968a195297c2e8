/* tools/mpirun/agent/stacks.h: reads the stacks of ranks that do not wait in MPI, for the report on a hang.
 * It stops each for a moment with ptrace, which an ancestor may do, so the program gets no signal. */
#pragma once
#include "tools/mpirun/channel.h"

/* Starts to answer a HY_FRAME_FIND_STACKS for those of its ranks that are this agent's. */
void hy_stacks_find(const hy_frame *frame);
/* Takes all news from waitpid. Reads the stack of a process that has stopped, and lets it go on. */
void hy_stacks_notice(pid_t process, int wait_status);
/* Called once a second. */
void hy_stacks_tick(void);
bool hy_stacks_are_due(void);
