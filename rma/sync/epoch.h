/* rma/sync/epoch.h: checks the assertions and epochs that synchronisation calls need.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/window/window.h"

int hy_win_check_assertions(int assertions, int allowed);
/* Fails with MPI_ERR_RMA_SYNC while an access epoch other than a fence's is open. */
int hy_win_check_no_access(const hy_win *win);
/* The same, and also for an exposure epoch. */
int hy_win_check_closed(const hy_win *win);
