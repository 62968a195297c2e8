/* runtime/base/system/thread.h: starts the library's own threads. */
#pragma once

/* The thread is detached and takes no signals, which belong to the application. */
int hy_thread_start(const char *name, void *(*run)(void *), void *argument);
