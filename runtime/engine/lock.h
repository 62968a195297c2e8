/* runtime/engine/lock.h: which thread may touch which state.
 * Each worker has a lock, and the main worker's is also the *process lock*, which guards all that exists
 * once. An entry point names the locks that it needs, so the code below it may assume them. Entering nests,
 * because users' callbacks call MPI. Locks are taken from the highest worker down, and a wait gives them up
 * now and then. Calls take no lock until a second thread can use the library. */
#pragma once
#include "runtime/engine/worker.h"

/* What a call may ask for, besides a set of workers. */
enum { HY_LOCK_NONE = 0, HY_LOCK_PROCESS = 1 << HY_MAX_WORKERS, HY_LOCK_ALL = 2 * HY_LOCK_PROCESS - 1 };

typedef struct hy_thread_state {
  const char *call; /* the latest MPI function that this thread entered */
  uint64_t bytes;   /* in the buffers that its calls have named, for the profile */
  int depth;
  bool locking;          /* the present call takes locks */
  bool is_new;           /* it has yet to join the list of threads that use the library */
  bool displaced;        /* see hy_lock_in_demand */
  hy_worker_set wanted;  /* by the present call */
  hy_worker_set held;    /* the locks that it has */
  hy_worker_set polling; /* the worker whose pollers it is running, if it is locking */
  hy_worker_set tended;  /* the workers whose `tender` it may be */
  hy_worker *only;       /* if set, its lock is the one that the call has held since it began */
  hy_link link;          /* in that list */
} hy_thread_state;
extern HY_THREAD_LOCAL hy_thread_state hy_thread;

/* Nonzero while calls take locks. */
extern uint8_t hy_lock_users;

/* While it is set, it is told when a thread enters the library, with the entry point's return address, and
 * when it leaves, with NULL. It needs hy_lock_merge_all. */
extern void (*hy_call_observer)(const void *caller);

/* The slow halves of HY_ENTER, hy_enter_any_time and hy_leave. */
void hy_lock_enter(hy_worker_set wanted, const void *caller);
void hy_lock_enter_always(hy_worker_set wanted, const void *caller);
void hy_lock_leave(void);

static inline bool hy_enter_may_lock(const char *call) {
  hy_thread.call = call;
  __atomic_store_n(&hy_thread.depth, hy_thread.depth + 1, __ATOMIC_RELAXED);
  __atomic_signal_fence(__ATOMIC_SEQ_CST); /* hy_lock_add_user supplies the processor's fence */
  /* Acquires the progress thread's work from hy_lock_remove_user. */
  return HY_UNLIKELY(__atomic_load_n(&hy_lock_users, __ATOMIC_ACQUIRE) | hy_thread.is_new);
}

/* Begins a call. `wanted` is evaluated only if the call may take locks. */
#define HY_ENTER(call, wanted) \
  (hy_enter_may_lock(call) ? hy_lock_enter((wanted), __builtin_return_address(0)) : (void)0)
/* The same for work that is no call of the program's, and so is not timed. */
#define HY_ENTER_UNTIMED(wanted) (hy_enter_may_lock(hy_thread.call) ? hy_lock_enter((wanted), NULL) : (void)0)

/* For the calls that any thread may make at any time (MPI-5.0 11.4.1): it locks whatever the thread level. */
static inline void hy_enter_any_time(const char *call, hy_worker_set wanted) {
  hy_enter_may_lock(call);
  hy_lock_enter_always(wanted, __builtin_return_address(0));
}

static inline void hy_leave(void) {
  int depth = hy_thread.depth - 1;
  bool locking = hy_thread.locking;
  /* Releases the work of a call without locks to hy_lock_is_obeyed. */
  __atomic_store_n(&hy_thread.depth, depth, __ATOMIC_RELEASE);
  if (HY_UNLIKELY(locking) && depth == 0) hy_lock_leave();
}

/* Adds the process lock to those of the present call or poll, before it touches what exists once. */
void hy_lock_take_process(void);
static inline void hy_lock_process(void) {
  if (HY_UNLIKELY(hy_thread.locking)) hy_lock_take_process();
}

/* The same, before it starts an operation whose completion the main worker will run, such as a copy on the
 * GPU. The present workers use the process lock in place of their own from then on, so that completion may
 * touch them. */
void hy_lock_merge_present(void);
static inline void hy_lock_merge(void) {
  if (HY_UNLIKELY(hy_thread.locking)) hy_lock_merge_present();
}

/* Makes all calls take the process lock, for tools that watch them. The caller holds all locks. */
void hy_lock_merge_all(void);

/* Makes calls take locks for good. Call it inside a call, before a second thread can use the library. */
void hy_lock_enable(void);

/* Makes calls take locks for a while. A call that began earlier may still run without, until `is_obeyed` says
 * that none does. */
void hy_lock_add_user(void);
bool hy_lock_is_obeyed(void);
void hy_lock_remove_user(void);

/* Puts a worker in service, and takes its lock. The caller holds all locks. */
void hy_lock_add_worker(hy_worker *worker);
/* The workers in service that have a lock of their own. */
hy_worker_set hy_lock_separate_workers(void);

/* Gives up all locks while the thread blocks, and takes them again. In between, other threads run the engine.
 */
void hy_lock_suspend(void);
void hy_lock_resume(void);
/* Changes what the present call wants, and returns what it wanted. Other threads may run meanwhile. */
hy_worker_set hy_lock_want(hy_worker_set wanted);
/* For each step of a wait: lets threads that wait for this one's locks have them first. */
void hy_lock_yield(void);
/* Whether another thread has had or wanted one of this thread's locks since it last asked. */
bool hy_lock_in_demand(void);

/* For a worker with a lock of its own. Neither ever waits. */
bool hy_lock_try(hy_worker *worker);
void hy_lock_release(hy_worker_set locks);

/* Runs the callback under the worker's lock, without waiting for it: now if the lock is free, or else in the
 * thread that holds it. For a worker that is not in service yet, it runs once it is. */
void hy_lock_post(hy_worker *worker, hy_callback *callback);
/* Runs the callbacks that have been posted, and returns whether there were any. */
bool hy_lock_run_inbox(hy_worker *worker);
static inline bool hy_lock_empty_inbox(hy_worker *worker) {
  return HY_UNLIKELY(__atomic_load_n(&worker->inbox, __ATOMIC_RELAXED) != NULL) && hy_lock_run_inbox(worker);
}

/* Makes this thread the one that polls the worker while it waits on others. */
void hy_lock_tend(hy_worker *worker);

/* For a thread whose work on the worker may have ended another's wait. */
static inline void hy_lock_ring_waiters(const hy_worker *worker) {
  if (HY_UNLIKELY(__atomic_load_n(&worker->waiters, __ATOMIC_RELAXED) > 0)) hy_doorbell_ring(hy_own_doorbell);
}
