/* runtime/base/system/thread.h: starts the library's own threads. */
#pragma once
#include <pthread.h>
#include <stdbool.h>

/* The thread takes no signals, which belong to the application. The caller joins it. */
int hy_thread_start_joinable(const char *name, void *(*run)(void *), void *argument, pthread_t *thread);

/* The same for a thread that waits for work for as long as the process lives. Leak checkers report a thread
 * that is still running at exit, so hy_threads_end calls `wake` and joins it. `run` must return once
 * hy_threads_ending is true. Any thread may call these. */
int hy_thread_start_lasting(const char *name, void *(*run)(void *), void (*wake)(void));
bool hy_threads_ending(void);
void hy_threads_end(void);
