/* tools/mpirun/process.h: child processes and signals, for the front and the agents. */
#pragma once
#include <poll.h>
#include <sys/types.h>

#include "runtime/base/compiler.h"

/* Makes this process receive its signals through the returned descriptor, and inherit orphaned descendants.
 */
int hy_process_supervise(void);
/* The next signal that has arrived, or 0. */
int hy_process_next_signal(int fd);
/* poll, which ends this process if it cannot watch that many descriptors. */
void hy_process_poll(struct pollfd *watches, int count, int timeout_ms);

/* The soft limit on open files. It may be raised to the hard one, once. A child restores it just before its
 * exec, since until then it holds all of its parent's descriptors. */
int hy_process_file_limit(void);
void hy_process_raise_file_limit(void);
void hy_process_restore_file_limit(void);

/* Forks a child that leads a process group, has these standard streams (-1 keeps ours) and the signal mask
 * that mpirun started with. It gets `death_signal`, unless that is 0, when this process dies. */
pid_t hy_process_fork(const int streams[3], int death_signal);
/* Kills and reaps all descendants outside this process's own group. */
void hy_process_kill_descendants(void);

/* Such as "exited with status 3". The text lasts until the next call. */
const char *hy_process_describe(int wait_status);
void hy_process_close(int *fd);
