#include "runtime/engine/progress.h"

#include <sched.h>

#include "runtime/base/system/clock.h"
#include "runtime/base/system/futex.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/engine/progress_thread.h"

enum {
  MICROSECOND = 1000,
  MILLISECOND = 1000 * MICROSECOND,
  STEPS_PER_CLOCK = 64,
  TESTS_PER_CLOCK = 1024,
  SLOWEST_TEST_NS = 100 * MICROSECOND, /* tests that are further apart have work between them */
  /* Between a thread's visits to the other workers that it tends. */
  IDLE_STEPS_PER_VISIT = 16,
  BUSY_STEPS_PER_VISIT = 256,
  NEGLECT_NS = 10 * MILLISECOND,    /* after this long without a poll, any waiting thread tends a worker */
  BRIEF_SPIN_NS = 20 * MICROSECOND, /* the progress thread shares the application's core */
  /* A yield this slow, for each rank on the core, went to a process that computes. Such a process keeps the
   * core for a whole time slice, while a sleeper that is woken takes it back at once. So the thread then
   * sleeps instead of yielding, for a while. */
  SLOW_YIELD_NS = MILLISECOND,
  YIELDS_TO_FORGIVE = 16, /* one slow yield among many is a rank of ours between two calls */
  LONGEST_YIELD_BAN_NS = 100 * MILLISECOND,
  ANNOUNCEMENT_NS = 2 * MICROSECOND,  /* of polling between announcing a sleep and taking it */
  SHORTEST_NAP_NS = 20 * MICROSECOND, /* a nap is a sleep while some poller cannot ring the doorbell */
  LONGEST_NAP_NS = MILLISECOND,
  SHORTEST_SLEEP_NS = 10 * MILLISECOND,
  LONGEST_SLEEP_NS = 200 * MILLISECOND,
};

/* What a thread remembers of its waits. */
static HY_THREAD_LOCAL struct {
  unsigned steps, idle_tests, yielding_test;
  int64_t tests_since_ns, tested_ns, told_ns, surveyed_ns, announced_ns, rung_ns;
  int64_t quick_yields, yield_ban_ns, yield_banned_until_ns;
} own = {.quick_yields = YIELDS_TO_FORGIVE};

typedef bool worker_step(hy_worker *worker, const hy_idleness *idleness);

static inline bool poll_worker(hy_worker *worker, const hy_idleness *unused) {
  (void)unused;
  if (!hy_progress_thread_is_caller()) hy_worker_count_poll(worker);
  bool moved = hy_lock_empty_inbox(worker);
  moved |= hy_worker_poll(worker);
  /* What moved may be what another thread sleeps for. */
  if (moved) hy_lock_ring_waiters(worker);
  return moved;
}

static bool fails_to_arm(hy_worker *worker, const hy_idleness *unused) {
  (void)unused;
  return !hy_worker_arm(worker);
}

static bool tell_worker(hy_worker *worker, const hy_idleness *idleness) {
  hy_worker_tell_stall(worker, idleness);
  return false;
}

static inline bool run_step(worker_step *step, hy_worker *worker, const hy_idleness *idleness) {
  hy_thread.polling = hy_worker_bit(worker);
  bool result = step(worker, idleness);
  hy_thread.polling = 0;
  return result;
}

/* These two return whether any step did. A step may take the process lock, which they give back. */
static inline __attribute__((always_inline)) bool on_held(worker_step *step, const hy_idleness *idleness) {
  if (!hy_thread.locking) return step(hy_main_worker(), idleness);
  bool result = false;
  hy_worker_set held = hy_thread.held;
  if (HY_LIKELY(hy_thread.only != NULL))
    result = run_step(step, hy_thread.only, idleness);
  else
    HY_EACH_WORKER (worker, held) result |= run_step(step, worker, idleness);
  if (HY_UNLIKELY(hy_thread.held != held)) hy_lock_want(hy_thread.wanted);
  return result;
}

static bool on_tended(worker_step *step, const hy_idleness *idleness) {
  if (!hy_thread.locking) return false;
  bool result = false;
  hy_worker_set held = hy_thread.held;
  hy_thread.tended &= hy_lock_separate_workers();
  HY_EACH_WORKER (worker, hy_thread.tended & ~held) {
    if (__atomic_load_n(&worker->tender, __ATOMIC_RELAXED) != &hy_thread) {
      hy_thread.tended &= ~hy_worker_bit(worker);
    } else if (hy_lock_try(worker)) {
      result |= run_step(step, worker, idleness);
      hy_lock_release(hy_thread.held & ~held);
    }
  }
  return result;
}

hy_worker_set hy_progress_neglected(void) {
  static HY_THREAD_LOCAL uint32_t seen_polls[HY_MAX_WORKERS];
  hy_worker_set neglected = 0;
  HY_EACH_WORKER (worker, hy_lock_separate_workers()) {
    uint32_t polls = (uint32_t)hy_activity_polls(worker->activity);
    if (polls == seen_polls[worker->index] && !hy_activity_is_attended(worker->activity))
      neglected |= hy_worker_bit(worker);
    seen_polls[worker->index] = polls;
  }
  return neglected;
}

static bool has_several_locks(void) { return hy_lock_separate_workers() != hy_worker_bit(hy_main_worker()); }

static inline bool is_visit_due(bool moved) {
  own.steps += moved ? 1 : BUSY_STEPS_PER_VISIT / IDLE_STEPS_PER_VISIT;
  return own.steps >= BUSY_STEPS_PER_VISIT;
}

/* A thread tends the workers that it used last, and adopts those that have fallen idle. */
static HY_NOINLINE bool poll_other_workers(void) {
  own.steps = 0;
  if (!has_several_locks() && hy_thread.held != 0) return false;
  int64_t now_ns = hy_clock_ns();
  if (now_ns - own.surveyed_ns >= NEGLECT_NS) {
    own.surveyed_ns = now_ns;
    HY_EACH_WORKER (worker, hy_progress_neglected()) hy_lock_tend(worker);
  }
  return on_tended(poll_worker, NULL);
}

static HY_NOINLINE bool poll_with_locks(void) { return on_held(poll_worker, NULL); }

bool hy_progress(void) {
  if (HY_UNLIKELY(hy_thread.locking)) return poll_with_locks();
  hy_worker_count_poll(hy_main_worker());
  /* A callback may have been posted while calls still took locks. */
  return hy_lock_empty_inbox(hy_main_worker()) || hy_worker_poll(hy_main_worker());
}

void hy_doorbell_wake(hy_doorbell *doorbell) {
  /* Releases the ringer's stores to the acquire in may_sleep. */
  if (__atomic_exchange_n(&doorbell->asleep, 0, __ATOMIC_ACQ_REL) == 0) return;
  __atomic_fetch_sub(hy_host_sleepers, 1, __ATOMIC_RELAXED);
  hy_futex_wake(&doorbell->asleep);
}

/* Yields the core, or with a limit sleeps on the doorbell. Other threads have the locks meanwhile. */
static void leave_core(uint32_t announcement, int64_t limit_ns) {
  hy_worker_set held = hy_thread.held;
  HY_EACH_WORKER (worker, held) __atomic_fetch_add(&worker->waiters, 1, __ATOMIC_RELAXED);
  hy_lock_release(held);
  if (limit_ns > 0)
    hy_futex_wait(&hy_own_doorbell->asleep, announcement, limit_ns);
  else
    sched_yield();
  if (hy_thread.locking) hy_lock_resume();
  HY_EACH_WORKER (worker, held) __atomic_fetch_sub(&worker->waiters, 1, __ATOMIC_RELAXED);
}

/* Another thread may have turned locking on since this call began. And while the progress thread is held,
 * other processes ask whether this one is waiting, which only a call that takes locks shows. */
static void begin_locking_if_asked(void) {
  if (hy_thread.locking ||
      (__atomic_load_n(&hy_lock_users, __ATOMIC_RELAXED) == 0 && !hy_progress_thread_is_held()))
    return;
  hy_lock_suspend();
  hy_lock_resume();
}

static void report_idleness(const hy_idleness *idleness, int64_t now_ns) {
  if (idleness->ns < MILLISECOND || now_ns - own.told_ns < MILLISECOND || hy_progress_thread_is_caller())
    return;
  own.told_ns = now_ns;
  on_held(tell_worker, idleness);
  on_tended(tell_worker, idleness);
  hy_stall_note(idleness->about, idleness->ns);
}

/* Tests that fail back to back are a wait. */
static HY_COLD void note_idle_tests(const hy_stall *about) {
  int64_t now_ns = hy_clock_ns();
  if (own.idle_tests < TESTS_PER_CLOCK || now_ns - own.tested_ns > TESTS_PER_CLOCK * (int64_t)SLOWEST_TEST_NS)
    own.tests_since_ns = now_ns;
  own.tested_ns = now_ns;
  if (hy_timing) hy_timing_note_wait(about, own.tests_since_ns);
  report_idleness(&(hy_idleness){about, now_ns - own.tests_since_ns, false}, now_ns);
}

static HY_NOINLINE bool test_other_workers(bool moved) {
  moved |= is_visit_due(moved) ? poll_other_workers() : on_tended(poll_worker, NULL);
  hy_lock_yield();
  return moved;
}

/* A yield costs as much as a hundred tests, so the more of them have been in vain, the rarer they get. */
static HY_NOINLINE void yield_between_tests(void) {
  if (own.idle_tests <= 1) own.yielding_test = 2;
  if (own.idle_tests < own.yielding_test) return;
  own.yielding_test = own.idle_tests + 1 + (unsigned)hy_min(own.idle_tests / 8, TESTS_PER_CLOCK);
  leave_core(0, 0);
}

HY_NOINLINE HY_FLATTEN bool hy_progress_test(const hy_stall *about) {
  bool moved = hy_progress();
  if (moved) hy_progress(); /* the first poll after a pause takes one packet only */
  if (HY_UNLIKELY(hy_thread.locking)) moved = test_other_workers(moved);
  own.idle_tests = moved ? 0 : own.idle_tests + 1;
  if (HY_UNLIKELY(own.idle_tests % TESTS_PER_CLOCK == TESTS_PER_CLOCK - 1)) note_idle_tests(about);
  if (hy_tuning.oversubscribed) yield_between_tests();
  return moved;
}

/* Returns whether the sleep has been announced for long enough, with a look at the caller's condition since.
 * Each announcement has a new value, so that a thread never sleeps through a ring that another thread has
 * answered. */
static bool may_sleep(hy_waiter *waiter, int64_t now_ns) {
  static uint32_t announcements;
  uint32_t value = __atomic_load_n(&hy_own_doorbell->asleep, __ATOMIC_ACQUIRE);
  if (value != 0 && value == waiter->announcement) return now_ns - own.announced_ns > ANNOUNCEMENT_NS;
  if (value == 0) {
    uint32_t fresh = __atomic_add_fetch(&announcements, 2, __ATOMIC_RELAXED) | 1;
    __atomic_fetch_add(hy_host_sleepers, 1, __ATOMIC_SEQ_CST);
    if (__atomic_compare_exchange_n(&hy_own_doorbell->asleep, &value, fresh, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_ACQUIRE))
      value = fresh;
    else
      __atomic_fetch_sub(hy_host_sleepers, 1, __ATOMIC_RELAXED);
  }
  waiter->announcement = value;
  own.announced_ns = now_ns;
  return false;
}

static void sleep_on_doorbell(const hy_waiter *waiter, int64_t idle_ns) {
  bool armed = !on_held(fails_to_arm, NULL);
  armed &= !on_tended(fails_to_arm, NULL);
  int64_t longest_ns = !armed ? LONGEST_NAP_NS : has_several_locks() ? NEGLECT_NS : LONGEST_SLEEP_NS;
  int64_t limit_ns = armed ? hy_max(idle_ns, SHORTEST_SLEEP_NS) : hy_max(idle_ns / 64, SHORTEST_NAP_NS);
  leave_core(waiter->announcement, hy_min(limit_ns, longest_ns));
  if (__atomic_load_n(&hy_own_doorbell->asleep, __ATOMIC_RELAXED) == 0) own.rung_ns = hy_clock_ns();
}

static void yield_core(int64_t began_ns) {
  leave_core(0, 0);
  int64_t ended_ns = hy_clock_ns();
  if (ended_ns - began_ns < (int64_t)SLOW_YIELD_NS * hy_tuning.ranks_per_core) {
    own.quick_yields++;
    return;
  }
  own.yield_ban_ns = own.quick_yields >= YIELDS_TO_FORGIVE
                         ? 0
                         : hy_min(2 * own.yield_ban_ns + SLOW_YIELD_NS, LONGEST_YIELD_BAN_NS);
  own.yield_banned_until_ns = ended_ns + own.yield_ban_ns;
  own.quick_yields = 0;
}

static HY_NOINLINE void idle(hy_waiter *waiter, int64_t spin_ns, int64_t awake_ns) {
  begin_locking_if_asked();
  int64_t now_ns = hy_clock_ns();
  if (waiter->idle_since_ns == 0) waiter->idle_since_ns = now_ns;
  int64_t idle_ns = now_ns - waiter->idle_since_ns;
  if (HY_UNLIKELY(hy_timing)) hy_timing_note_wait(waiter->about, waiter->idle_since_ns);
  if (idle_ns < spin_ns) return;
  /* From now on, each step comes here and visits the other workers. */
  waiter->idle_steps = STEPS_PER_CLOCK - 1;
  own.steps = BUSY_STEPS_PER_VISIT;
  report_idleness(&(hy_idleness){waiter->about, idle_ns, true}, now_ns);
  /* A ring that did not end the wait is usually followed by more, and each would cost its ringer a wake-up.
   */
  bool recently_rung = now_ns - own.rung_ns < hy_min(awake_ns, MILLISECOND);
  if ((idle_ns < awake_ns || recently_rung) && now_ns >= own.yield_banned_until_ns)
    yield_core(now_ns);
  else if (may_sleep(waiter, now_ns))
    sleep_on_doorbell(waiter, idle_ns);
}

static inline void end_step(hy_waiter *waiter, bool moved) {
  if (moved)
    *waiter = (hy_waiter){.about = waiter->about};
  else if (HY_UNLIKELY(++waiter->idle_steps % STEPS_PER_CLOCK == 0 || hy_tuning.oversubscribed))
    idle(waiter, hy_tuning.spin_ns, hy_tuning.awake_ns);
}

static HY_NOINLINE void wait_with_locks(hy_waiter *waiter) {
  bool moved = on_held(poll_worker, NULL);
  if (is_visit_due(moved)) moved |= poll_other_workers();
  if (!moved)
    HY_EACH_WORKER (worker, hy_thread.held & hy_lock_separate_workers())
      hy_activity_attend(worker->activity, true);
  end_step(waiter, moved);
  hy_lock_yield();
}

HY_NOINLINE HY_FLATTEN void hy_progress_wait(hy_waiter *waiter) {
  if (HY_UNLIKELY(hy_thread.locking))
    wait_with_locks(waiter);
  else
    end_step(waiter, hy_progress());
}

void hy_progress_wait_briefly(hy_waiter *waiter) {
  if (hy_progress())
    *waiter = (hy_waiter){0};
  else
    idle(waiter, BRIEF_SPIN_NS, 0);
}

static void unblock(hy_completion *completion, int err) {
  hy_blocker *blocker = HY_CONTAINER(completion, hy_blocker, completion);
  blocker->outcome = MPI_SUCCESS;
  hy_error_note(&blocker->outcome, &blocker->cause, err);
}

hy_completion *hy_blocker_init(hy_blocker *blocker) {
  blocker->completion.run = unblock;
  blocker->outcome = HY_PENDING;
  return &blocker->completion;
}

int hy_block(hy_blocker *blocker, int started) {
  if (started != HY_PENDING) return started;
  HY_WAIT_UNTIL(blocker->outcome != HY_PENDING);
  return hy_error_recall(blocker->outcome, &blocker->cause);
}
