/* runtime/engine/lock.h: the one lock around the library's state.
 * Every entry point brackets its work with hy_enter and hy_leave, so other code may assume the lock. The pair
 * nests, because user callbacks call MPI. It locks only after hy_lock_enable, and hy_progress_wait lets other
 * threads in while its caller waits. */
#pragma once
#include "runtime/base/list.h"

typedef struct hy_thread_state {
  const char *call; /* the latest MPI function that this thread entered */
  uint64_t bytes;   /* in the buffers that its calls have named, for the profile */
  int depth;
  bool holds_lock, is_contending;
  bool is_new;  /* it has yet to join the list of threads that use the library */
  hy_link link; /* in that list */
} hy_thread_state;
extern HY_THREAD_LOCAL hy_thread_state hy_thread;
extern bool hy_lock_enabled;
/* Whether the world model or any session has had a level above MPI_THREAD_SINGLE. */
extern bool hy_program_has_threads;

/* While the lock is enabled, it is told when a thread enters and leaves the library. */
extern void (*hy_call_observer)(bool entering);

/* The slow halves of hy_enter and hy_leave. */
void hy_lock_enter(bool always);
void hy_lock_release(void);

void hy_lock_acquire(void);
/* For a thread that waits: gives the lock up without waking sleepers, since nothing has changed. */
void hy_lock_drop(void);
/* Lets a thread that wants the lock have it first. */
void hy_lock_share(void);
/* Whether another thread has had or wanted the lock since this one last asked. */
bool hy_lock_in_demand(void);
/* Call inside hy_enter, before a second thread can use the library. It cannot be undone. Another thread may
 * be inside an unlocked call meanwhile. */
void hy_lock_enable(void);
/* Like hy_enter and hy_leave, for a thread of ours that comes seldom: the lock is enabled only in between.
 * Borrowing fails if another thread is inside a call. */
bool hy_lock_borrow(void);
void hy_lock_return(void);

/* For a wait, since another thread may have enabled the lock after the call began. */
static inline void hy_lock_catch_up(void) {
  if (HY_UNLIKELY(__atomic_load_n(&hy_lock_enabled, __ATOMIC_RELAXED)) && !hy_thread.holds_lock)
    hy_lock_acquire();
}

static inline void hy_enter_locking(const char *call, bool always) {
  hy_thread.call = call;
  __atomic_store_n(&hy_thread.depth, hy_thread.depth + 1, __ATOMIC_RELAXED);
  __atomic_signal_fence(__ATOMIC_SEQ_CST); /* whoever enables the lock then reads the depth */
  /* Acquires the borrower's work from hy_lock_return. */
  if (HY_UNLIKELY(always | __atomic_load_n(&hy_lock_enabled, __ATOMIC_ACQUIRE) | hy_thread.is_new))
    hy_lock_enter(always);
}

static inline void hy_enter(const char *call) { hy_enter_locking(call, false); }
/* For the calls that any thread may make at any time (MPI-5.0 11.4.1): it locks whatever the thread level. */
static inline void hy_enter_any_time(const char *call) { hy_enter_locking(call, true); }

static inline void hy_leave(void) {
  int depth = hy_thread.depth - 1;
  bool locked = hy_thread.holds_lock;
  /* Releases an unlocked call's work to whoever enables the lock. */
  __atomic_store_n(&hy_thread.depth, depth, __ATOMIC_RELEASE);
  if (HY_UNLIKELY(locked) && depth == 0) hy_lock_release();
}
