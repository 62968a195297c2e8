/* runtime/diagnosis/where/stopped.h: reads the stack of another process, with elfutils' libdw.
 * Threads: the one that traces the process. */
#pragma once
#include "runtime/job/bytes.h"

/* Appends the frames of a location (stack.h) for the process's first thread, which the caller holds in a stop
 * of ptrace. It appends nothing if that or libdw fails. */
void hy_stopped_put_frames(hy_bytes *out, pid_t process);
