/* runtime/engine/threads.h: the list of threads that use the library. */
#pragma once
#include <stdbool.h>

/* Adds the calling thread. It leaves the list when it ends. */
void hy_threads_enrol(void);

/* Whether hy_lock_enable has been called. The caller holds the process lock. */
bool hy_threads_lock_for_good(void);
