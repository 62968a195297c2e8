/* tools/mpirun/agent/stacks.h: reads the stacks of ranks that do not wait in MPI, for the report on a hang.
 * It stops each for a moment with ptrace, which an ancestor may do, so the program gets no signal. */
#pragma once
#include "tools/mpirun/channel.h"

/* Answers a HY_FRAME_FIND_STACKS for those of its ranks that are this agent's. */
void hy_stacks_find(const hy_frame *frame);
/* Lets a process go on that waitpid has reported as stopped. */
void hy_stacks_release(pid_t process, int wait_status);
