/* runtime/engine/progress_thread.h: the one thread that runs the engine while the application computes.
 * It serves only the workers that the application is not polling, and leaves when the application comes back.
 * Calls take locks on its account only while it is needed. Threads: the caller is inside a call, except where
 * noted. */
#pragma once
#include "runtime/engine/worker.h"

/* Starts it, asleep. It may be repeated. */
int hy_progress_thread_start(void);

/* While anyone holds it, the thread serves a worker within milliseconds of the application's last poll, and
 * at once after an acquire. */
int hy_progress_thread_acquire(void);
/* Holds it for work that the application will often wait for itself, so it does not take over at once. It
 * must have been started. */
void hy_progress_thread_stand_by(void);
/* Starts it if need be, and stands by. */
int hy_progress_thread_hold(void);
void hy_progress_thread_release(void);
bool hy_progress_thread_is_held(void);
/* Keeps it out of the engine until the next hold or acquire, whoever still holds it. */
void hy_progress_thread_pause(void);

/* From now on, that process's thread serves a worker within half a second of its last poll. Any process of
 * the node may ask for that. */
void hy_progress_thread_watch(hy_doorbell *doorbell);

/* If set, the thread calls it between its polls, to report the waits of a GPU. It is atomic. */
extern void (*hy_progress_thread_lookout)(void);

extern HY_THREAD_LOCAL bool hy_is_progress_thread;
static inline bool hy_progress_thread_is_caller(void) { return hy_is_progress_thread; }

/* An application's functions must not run on this thread: they may rely on their own thread, or on a lock of
 * their language. A deferred callback runs in the application's next poll. Stream-ordered calls cannot wait
 * for that, so each stream counts as an exemption. */
bool hy_progress_thread_must_defer(void);
void hy_progress_thread_defer(hy_callback *callback);
void hy_progress_thread_count_exemptions(int change);
