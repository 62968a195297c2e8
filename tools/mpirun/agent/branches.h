/* tools/mpirun/agent/branches.h: the agents directly below this one: starts them, relays their frames, and
 * notices their loss. */
#pragma once
#include "tools/mpirun/channel.h"

/* Starts the hosts below this one in the tree, and returns how many they are. */
int hy_branches_start_hosts(void);
/* Starts another agent on this host, for the local ranks from `first` on. */
void hy_branches_start_helper(int first);
void hy_branches_send(hy_frame frame);

/* The entries for poll: how many, filling them, and acting on the result. */
int hy_branches_watches(void);
void hy_branches_watch(struct pollfd *entries, bool reading);
void hy_branches_serve(const struct pollfd *entries);

void hy_branches_reap(pid_t pid, int wait_status);
/* Called once a second. Silence counts only while `reading`. */
void hy_branches_tick(bool reading);
bool hy_branches_done(void);
