#include "runtime/engine/lock.h"

#include <sched.h>

#include "runtime/base/system/futex.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/engine/threads.h"

enum { SPINS = 50, YIELDS = 500, NAP_US = 50, MAIN = 1 };

void (*hy_call_observer)(const void *caller);

/* They change under the process lock. A thread reads them before it takes locks, and again once it has them.
 */
static hy_worker_set in_service = MAIN, merged = MAIN | HY_LOCK_PROCESS, always_wanted;

/* For each bit of a set, the worker whose lock serves a call that wants only that bit. NULL where the general
 * rule must be followed. It changes like the sets above. */
static hy_worker *guards[HY_MAX_WORKERS + 1] = {[0] = &hy_workers[0], [HY_MAX_WORKERS] = &hy_workers[0]};

static hy_worker *guard_of(int bit) { return __atomic_load_n(&guards[bit], __ATOMIC_ACQUIRE); }
static void set_guard(int bit, hy_worker *guard) {
  __atomic_store_n(&guards[bit], always_wanted == 0 ? guard : NULL, __ATOMIC_RELEASE);
}

static hy_worker_set load(const hy_worker_set *set) { return __atomic_load_n(set, __ATOMIC_ACQUIRE); }
static void add_to(hy_worker_set *set, hy_worker_set more) {
  __atomic_store_n(set, *set | more, __ATOMIC_RELEASE);
}

hy_worker_set hy_lock_separate_workers(void) { return (load(&in_service) & ~load(&merged)) | MAIN; }

static hy_worker_set locks_for(hy_worker_set wanted) {
  hy_worker_set shared = load(&merged);
  return (wanted & load(&in_service) & ~shared) | ((wanted & shared) != 0 ? MAIN : 0);
}

static void back_off(unsigned attempt) {
  if (attempt < SPINS)
    hy_cpu_relax();
  else if (attempt < YIELDS)
    sched_yield();
  else
    usleep(NAP_US);
}

static bool is_locked(const hy_worker *worker) { return __atomic_load_n(&worker->locked, __ATOMIC_RELAXED); }

/* The exchange acquires from the store in hy_lock_release. */
static inline bool try_acquire(hy_worker *worker) {
  if (__atomic_exchange_n(&worker->locked, true, __ATOMIC_ACQUIRE)) return false;
  hy_thread.held |= hy_worker_bit(worker);
  hy_thread.only = NULL;
  if (HY_UNLIKELY(worker->holder != &hy_thread)) {
    worker->holder = &hy_thread;
    hy_thread.displaced = true;
  }
  hy_own_tally = &worker->tally;
  return true;
}

bool hy_lock_try(hy_worker *worker) {
  if (is_locked(worker) || !try_acquire(worker)) return false;
  if ((hy_lock_separate_workers() & hy_worker_bit(worker)) != 0) return true;
  hy_lock_release(hy_worker_bit(worker));
  return false;
}

static HY_NOINLINE void contend(hy_worker *worker) {
  __atomic_fetch_add(&worker->contenders, 1, __ATOMIC_RELAXED);
  for (unsigned attempt = 0; is_locked(worker) || !try_acquire(worker); attempt++) back_off(attempt);
  __atomic_fetch_sub(&worker->contenders, 1, __ATOMIC_RELAXED);
  hy_count(HY_COUNTER_LOCK_WAITS, 1);
}

void hy_lock_release(hy_worker_set locks) {
  hy_thread.held &= ~locks;
  hy_thread.only = NULL;
  if (hy_thread.held != 0) hy_own_tally = &hy_workers[__builtin_ctz(hy_thread.held)].tally;
  HY_EACH_WORKER (worker, locks) __atomic_store_n(&worker->locked, false, __ATOMIC_RELEASE);
}

/* A thread never waits for a lock while it holds a lower one. */
static void take_wanted(void) {
  for (hy_worker_set missing = 0; (missing = locks_for(hy_thread.wanted) & ~hy_thread.held) != 0;) {
    hy_worker *highest = &hy_workers[31 - __builtin_clz(missing)];
    if (HY_LIKELY(try_acquire(highest))) continue;
    hy_lock_release(hy_thread.held & (hy_worker_bit(highest) - 1));
    contend(highest);
  }
}

void hy_lock_tend(hy_worker *worker) {
  if (hy_progress_thread_is_caller()) return;
  hy_thread.tended |= hy_worker_bit(worker);
  __atomic_store_n(&worker->tender, &hy_thread, __ATOMIC_RELAXED);
}

/* A call inside one that takes no locks takes none either, or another thread could enter the engine in the
 * middle of the outer call. */
static HY_NOINLINE void enter_any(hy_worker_set wanted, const void *caller, bool always) {
  if (HY_UNLIKELY(hy_thread.is_new)) hy_threads_enrol();
  bool outermost = hy_thread.depth == 1;
  if (outermost &&
      (always || hy_thread.held != 0 || __atomic_load_n(&hy_lock_users, __ATOMIC_ACQUIRE) != 0)) {
    __atomic_store_n(&hy_thread.locking, true, __ATOMIC_RELAXED);
    hy_thread.wanted = 0;
  }
  if (!hy_thread.locking) return;
  hy_thread.wanted |= wanted | load(&always_wanted);
  take_wanted();
  if ((wanted & HY_LOCK_PROCESS) == 0)
    HY_EACH_WORKER (worker, locks_for(wanted)) hy_lock_tend(worker);
  if (HY_UNLIKELY(load(&always_wanted) != 0) && outermost && hy_call_observer != NULL && caller != NULL)
    hy_call_observer(caller);
}

/* Most calls want one lock, and find it free. */
static inline __attribute__((always_inline)) void enter(hy_worker_set wanted, const void *caller,
                                                        bool always) {
  int bit = __builtin_ctz(wanted | HY_LOCK_PROCESS);
  hy_worker *worker = guard_of(bit);
  /* Atomic, or the compiler reads it together with `is_new`, in a wide load that must wait for HY_ENTER's
   * store. */
  int depth = __atomic_load_n(&hy_thread.depth, __ATOMIC_RELAXED);
  if (HY_UNLIKELY(depth != 1 || hy_thread.is_new || worker == NULL || (wanted & (wanted - 1)) != 0 ||
                  (wanted != HY_LOCK_NONE && (!try_acquire(worker) || guard_of(bit) != worker)))) {
    enter_any(wanted, caller, always);
    return;
  }
  __atomic_store_n(&hy_thread.locking, true, __ATOMIC_RELAXED);
  hy_thread.wanted = wanted;
  if (wanted == HY_LOCK_NONE) return;
  hy_thread.only = worker;
  if (bit != HY_MAX_WORKERS && __atomic_load_n(&worker->tender, __ATOMIC_RELAXED) != &hy_thread)
    hy_lock_tend(worker);
}

HY_NOINLINE void hy_lock_enter(hy_worker_set wanted, const void *caller) { enter(wanted, caller, false); }
HY_NOINLINE void hy_lock_enter_always(hy_worker_set wanted, const void *caller) {
  enter(wanted, caller, true);
}

static inline void prepare_to_leave(hy_worker *worker) {
  hy_lock_ring_waiters(worker);
  if (hy_activity_is_attended(worker->activity) && !hy_progress_thread_is_caller())
    hy_activity_attend(worker->activity, false);
}

static void release_all(void) {
  HY_EACH_WORKER (worker, hy_thread.held) {
    if (HY_UNLIKELY(__atomic_load_n(&worker->inbox, __ATOMIC_RELAXED) != NULL) &&
        (hy_lock_separate_workers() & hy_worker_bit(worker)) != 0)
      hy_lock_empty_inbox(worker);
    prepare_to_leave(worker);
  }
  hy_lock_release(hy_thread.held);
}

static HY_NOINLINE void leave_any(void) {
  if (HY_UNLIKELY(load(&always_wanted) != 0) && (hy_thread.held & MAIN) != 0 && hy_call_observer != NULL)
    hy_call_observer(NULL);
  release_all();
}

HY_NOINLINE void hy_lock_leave(void) {
  hy_worker *worker = hy_thread.only;
  if (HY_LIKELY(worker != NULL && __atomic_load_n(&worker->inbox, __ATOMIC_RELAXED) == NULL)) {
    prepare_to_leave(worker);
    hy_thread.held = 0;
    hy_thread.only = NULL;
    __atomic_store_n(&worker->locked, false, __ATOMIC_RELEASE);
  } else if (hy_thread.held != 0) {
    leave_any();
  }
  __atomic_store_n(&hy_thread.locking, false, __ATOMIC_RELAXED);
}

void hy_lock_take_process(void) {
  if (hy_thread.polling == 0) hy_thread.wanted |= HY_LOCK_PROCESS;
  if ((hy_thread.held & MAIN) == 0 && !try_acquire(hy_main_worker())) contend(hy_main_worker());
}

static void merge(hy_worker_set workers) {
  HY_EACH_WORKER (worker, workers & ~merged) {
    hy_activity_attend(worker->activity, false);
    hy_worker_attach_to_main(worker);
    set_guard(worker->index, hy_main_worker());
  }
  add_to(&merged, workers);
}

void hy_lock_merge_present(void) {
  hy_lock_take_process();
  hy_worker_set present = hy_thread.polling != 0 ? hy_thread.polling : hy_thread.held;
  if ((present & ~merged) == 0) return;
  merge(present);
  hy_doorbell_ring(hy_own_doorbell); /* their sleepers must poll the main worker now */
}

void hy_lock_merge_all(void) {
  add_to(&always_wanted, HY_LOCK_PROCESS);
  merge(in_service);
  for (int bit = 0; bit <= HY_MAX_WORKERS; bit++) set_guard(bit, NULL);
}

/* Without threads of the application's own, there is no use in another lock. */
void hy_lock_add_worker(hy_worker *worker) {
  if (always_wanted == 0 && hy_thread.locking && hy_threads_lock_for_good()) {
    try_acquire(worker); /* which nobody else has a reason to hold */
    set_guard(worker->index, worker);
  } else {
    merge(hy_worker_bit(worker));
  }
  add_to(&in_service, hy_worker_bit(worker));
}

void hy_lock_suspend(void) {
  if (!hy_thread.locking) hy_thread.wanted = HY_LOCK_ALL;
  /* Releases the call's work so far to hy_lock_is_obeyed. */
  __atomic_store_n(&hy_thread.locking, true, __ATOMIC_RELEASE);
  release_all();
}

void hy_lock_resume(void) { take_wanted(); }

hy_worker_set hy_lock_want(hy_worker_set wanted) {
  hy_worker_set before = hy_thread.wanted;
  if (!hy_thread.locking) return before;
  hy_thread.wanted = wanted;
  take_wanted();
  hy_lock_release(hy_thread.held & ~locks_for(wanted));
  return before;
}

static hy_worker *find_contended(void) {
  HY_EACH_WORKER (worker, hy_thread.held)
    if (__atomic_load_n(&worker->contenders, __ATOMIC_RELAXED) > 0) return worker;
  return NULL;
}

void hy_lock_yield(void) {
  if (HY_LIKELY(hy_thread.only != NULL &&
                __atomic_load_n(&hy_thread.only->contenders, __ATOMIC_RELAXED) == 0))
    return;
  hy_worker *worker = find_contended();
  if (HY_LIKELY(worker == NULL)) return;
  hy_lock_release(hy_thread.held);
  for (unsigned attempt = 0;
       attempt <= YIELDS && !is_locked(worker) && __atomic_load_n(&worker->contenders, __ATOMIC_RELAXED) > 0;
       attempt++)
    back_off(attempt);
  take_wanted();
}

bool hy_lock_in_demand(void) {
  bool demanded = hy_thread.displaced || find_contended() != NULL;
  hy_thread.displaced = false;
  return demanded;
}

HY_NOINLINE bool hy_lock_run_inbox(hy_worker *worker) {
  hy_worker_set outer = hy_thread.polling;
  hy_thread.polling = hy_worker_bit(worker);
  /* Acquires from hy_lock_post. */
  hy_callback *callback = __atomic_exchange_n(&worker->inbox, NULL, __ATOMIC_ACQUIRE);
  for (hy_callback *next = NULL; callback != NULL; callback = next) {
    next = callback->next;
    callback->run(callback);
  }
  hy_thread.polling = outer;
  return true;
}

/* A callback that arrives just as the holder leaves waits for the worker's next call or poll. */
void hy_lock_post(hy_worker *worker, hy_callback *callback) {
  hy_worker_set lock = locks_for(hy_worker_bit(worker));
  hy_worker *guard = lock != 0 ? &hy_workers[__builtin_ctz(lock)] : worker;
  callback->next = __atomic_load_n(&guard->inbox, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(&guard->inbox, &callback->next, callback, true, __ATOMIC_RELEASE,
                                      __ATOMIC_RELAXED)) {
  }
  if (lock == 0) return;
  bool has_lock = !hy_thread.locking || (hy_thread.held & lock) != 0;
  if (has_lock || hy_lock_try(guard)) hy_lock_empty_inbox(guard);
  hy_lock_ring_waiters(guard);
  if (!has_lock) hy_lock_release(hy_thread.held & lock);
}
