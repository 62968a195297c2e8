#include "runtime/engine/progress_thread.h"

#include "runtime/base/system/clock.h"
#include "runtime/base/system/futex.h"
#include "runtime/base/system/thread.h"
#include "runtime/engine/progress.h"
#include "runtime/object/kinds/session.h"

enum {
  /* While it is held. Naps grow while the application polls, so that the two do not fight over a lock or a
     core. */
  FIRST_NAP_NS = 250 * 1000,
  LONGEST_NAP_NS = 4 * 1000 * 1000,
  OBEDIENCE_NAP_NS = 50 * 1000,
  /* While it only watches. */
  WATCH_NAP_NS = 250 * 1000 * 1000,
  WATCH_LINGERS_NS = 5 * 1000 * 1000,
};
static const int64_t UNNEEDED_NAP_NS = (int64_t)3600 * 1000 * 1000 * 1000;

HY_THREAD_LOCAL bool hy_is_progress_thread;
void (*hy_progress_thread_lookout)(void);

/* All are atomic. The locks order everything else that the thread reads. */
static struct {
  int holders, exemptions;
  bool started, paused, summoned, naps_briefly;
} state;

bool hy_progress_thread_is_held(void) {
  return __atomic_load_n(&state.holders, __ATOMIC_SEQ_CST) > 0 &&
         !__atomic_load_n(&state.paused, __ATOMIC_RELAXED) && !hy_threads_ending();
}

static bool is_watched(void) { return __atomic_load_n(&hy_own_doorbell->watched, __ATOMIC_SEQ_CST); }

static void end_nap(hy_doorbell *doorbell) {
  if (__atomic_exchange_n(&doorbell->nap, 0, __ATOMIC_SEQ_CST) != 0) hy_futex_wake(&doorbell->nap);
}

/* It sets the word before it looks for reasons to stay awake, and end_nap's callers do the reverse. */
static void nap(int64_t held_nap_ns, bool uses_locks) {
  __atomic_store_n(&hy_own_doorbell->nap, 1, __ATOMIC_SEQ_CST);
  __atomic_store_n(&state.naps_briefly, false, __ATOMIC_SEQ_CST);
  bool held = hy_progress_thread_is_held();
  __atomic_store_n(&state.naps_briefly, held, __ATOMIC_SEQ_CST);
  int64_t ns = held ? held_nap_ns : is_watched() || uses_locks ? WATCH_NAP_NS : UNNEEDED_NAP_NS;
  if (!__atomic_load_n(&state.summoned, __ATOMIC_SEQ_CST) && !hy_threads_ending())
    hy_futex_wait(&hy_own_doorbell->nap, 1, ns);
  __atomic_store_n(&hy_own_doorbell->nap, 0, __ATOMIC_RELAXED);
}

static bool is_worth_watching(const hy_waiter *waiter) {
  return __atomic_load_n(&hy_active_models, __ATOMIC_RELAXED) > 0 && !hy_threads_ending() &&
         (waiter->idle_since_ns == 0 || hy_clock_ns() - waiter->idle_since_ns < WATCH_LINGERS_NS);
}

/* Returns when the application is back, or there is no more need. While it serves only some workers it also
 * returns now and then, because the application may have left the others too. */
static void serve(hy_worker_set workers, bool held) {
  HY_ENTER(NULL, workers);
  hy_lock_in_demand();
  int64_t began_ns = hy_clock_ns();
  for (hy_waiter waiter = {0}; held ? hy_progress_thread_is_held() : is_worth_watching(&waiter);) {
    if ((hy_lock_separate_workers() & ~workers) == 0)
      __atomic_store_n(&state.summoned, false, __ATOMIC_RELAXED);
    else if (hy_clock_ns() - began_ns > LONGEST_NAP_NS)
      break;
    hy_progress_wait_briefly(&waiter);
    if (hy_lock_in_demand()) break;
    void (*lookout)(void) = __atomic_load_n(&hy_progress_thread_lookout, __ATOMIC_RELAXED);
    if (lookout != NULL) lookout();
  }
  hy_leave();
}

static void *run(void *unused) {
  hy_is_progress_thread = true;
  bool uses_locks = false;
  for (int64_t nap_ns = FIRST_NAP_NS; !hy_threads_ending(); nap(nap_ns, uses_locks)) {
    bool summoned = __atomic_exchange_n(&state.summoned, false, __ATOMIC_SEQ_CST),
         held = hy_progress_thread_is_held();
    hy_worker_set workers = hy_progress_neglected();
    if (summoned) workers = held ? hy_lock_separate_workers() : 0;
    nap_ns = summoned ? FIRST_NAP_NS : hy_min(2 * nap_ns, LONGEST_NAP_NS);
    if (workers != 0 && (held || is_watched())) {
      if (!uses_locks) hy_lock_add_user();
      uses_locks = true;
      while (hy_progress_thread_is_held() && !hy_lock_is_obeyed())
        hy_futex_wait(&hy_own_doorbell->nap, 0, OBEDIENCE_NAP_NS);
      if (hy_lock_is_obeyed()) serve(workers, held);
    }
    /* Holders come and go quickly, and each change costs a fence in all threads. */
    if (uses_locks && !held && !summoned) hy_lock_remove_user();
    uses_locks &= held || summoned;
  }
  if (uses_locks) hy_lock_remove_user();
  return unused;
}

static void wake_to_end(void) {
  end_nap(hy_own_doorbell);
  hy_doorbell_wake(hy_own_doorbell);
}

/* It runs after the program's exit handlers, which may still use MPI. A process that exits with MPI open, or
 * from inside a call, must not wait for threads that may be busy. */
__attribute__((destructor)) static void end_threads(void) {
  if (hy_active_models == 0 && hy_thread.depth == 0) hy_threads_end();
}

int hy_progress_thread_start(void) {
  if (__atomic_exchange_n(&state.started, true, __ATOMIC_RELAXED)) return MPI_SUCCESS;
  int err = hy_thread_start_lasting("halyard-engine", run, wake_to_end);
  if (err != MPI_SUCCESS) __atomic_store_n(&state.started, false, __ATOMIC_RELAXED);
  return err;
}

int hy_progress_thread_hold(void) {
  int err = hy_progress_thread_start();
  if (err != MPI_SUCCESS) return err;
  __atomic_store_n(&state.paused, false, __ATOMIC_RELAXED);
  hy_progress_thread_stand_by();
  return MPI_SUCCESS;
}

int hy_progress_thread_acquire(void) {
  int err = hy_progress_thread_hold();
  if (err != MPI_SUCCESS) return err;
  __atomic_store_n(&state.summoned, true, __ATOMIC_SEQ_CST);
  end_nap(hy_own_doorbell);
  return MPI_SUCCESS;
}

/* A thread that already takes short naps needs no waking. It clears `naps_briefly` before it looks at
 * `holders`.
 */
void hy_progress_thread_stand_by(void) {
  __atomic_fetch_add(&state.holders, 1, __ATOMIC_SEQ_CST);
  if (!__atomic_load_n(&state.naps_briefly, __ATOMIC_SEQ_CST)) end_nap(hy_own_doorbell);
}

void hy_progress_thread_release(void) { __atomic_fetch_sub(&state.holders, 1, __ATOMIC_RELAXED); }

void hy_progress_thread_pause(void) { __atomic_store_n(&state.paused, true, __ATOMIC_RELAXED); }

void hy_progress_thread_watch(hy_doorbell *doorbell) {
  if (!__atomic_exchange_n(&doorbell->watched, true, __ATOMIC_SEQ_CST)) end_nap(doorbell);
}

bool hy_progress_thread_must_defer(void) {
  return hy_is_progress_thread && __atomic_load_n(&state.exemptions, __ATOMIC_RELAXED) == 0;
}

void hy_progress_thread_count_exemptions(int change) {
  __atomic_fetch_add(&state.exemptions, change, __ATOMIC_RELAXED);
}

static bool run_deferred(hy_poller *poller) {
  if (hy_progress_thread_must_defer()) return false;
  hy_worker *worker = poller->worker;
  hy_callback *callback = worker->deferred;
  worker->deferred = callback->next;
  if (worker->deferred == NULL) hy_poller_remove(poller);
  callback->run(callback);
  return true;
}

/* The thread is inside a poll, of the worker that the callback belongs to. */
void hy_progress_thread_defer(hy_callback *callback) {
  hy_worker *worker = &hy_workers[__builtin_ctz(hy_thread.polling)];
  callback->next = worker->deferred;
  worker->deferred = callback;
  worker->deferred_poller.poll = run_deferred;
  hy_worker_add_poller(worker, &worker->deferred_poller);
}
