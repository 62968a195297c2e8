#include "runtime/engine/progress.h"

#include <sched.h>

#include "runtime/base/system/clock.h"
#include "runtime/base/system/futex.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/crowd.h"
#include "runtime/engine/lock.h"
#include "runtime/p2p/flow.h"

enum {
  STEPS_PER_CLOCK = 64,
  TESTS_PER_CLOCK = 1024,
  SLOWEST_TEST_NS = 100 * 1000,
  SPIN_NS = 50 * 1000,    /* before the first yield */
  AWAKE_NS = 5000 * 1000, /* before sleeping; a wake-up takes about 1% of this */
  /* The same for n ranks on a core, times n squared. A round in which they all wake each other takes about
   * that long, and ranks that slept any sooner would never leave that state (halyard-bench, 8 and 32 on 2
   * cores). */
  CROWDED_AWAKE_NS = 40 * 1000,
  HELPER_AWAKE_NS = 20 * 1000, /* the same for the helper, which shares the application's core */
  /* A yield this slow, for each rank on the core, went to a process that computes. Such a process keeps the
   * core for a whole time slice, while a sleeper that is woken takes it back at once; so we then sleep
   * instead of yielding, for a while.
   */
  SLOW_YIELD_NS = 1000 * 1000,
  YIELDS_TO_FORGIVE = 16, /* one slow yield among many is a rank of ours between two calls */
  LONGEST_SHUN_NS = 100 * 1000 * 1000,
  GRACE_NS = 2 * 1000, /* polling between announcing a sleep and taking it; see hy_bell_ring */
  NAP_NS = 20 * 1000,  /* while some poller cannot ring the bell */
  SHORTEST_SLEEP_NS = 10 * 1000 * 1000,
  LONGEST_SLEEP_NS = 200 * 1000 * 1000,
};

static hy_bell private_bell;
hy_bell *hy_own_bell = &private_bell;
bool hy_oversubscribed;
int hy_ranks_per_core = 1;

static hy_poller *pollers;
static int64_t announced_ns, shun_yield_until_ns;

void hy_poller_add(hy_poller *poller) {
  if (poller->listed) return;
  poller->listed = true;
  poller->next = pollers;
  pollers = poller;
}

void hy_poller_remove(hy_poller *poller) {
  if (!poller->listed) return;
  poller->listed = false;
  hy_poller **link = &pollers;
  while (*link != poller) link = &(*link)->next;
  *link = poller->next; /* poller->next stays, for a walk that is passing through */
}

bool hy_progress(void) {
  __atomic_store_n(&hy_own_bell->polls, hy_bell_polls(hy_own_bell) + 1, __ATOMIC_RELAXED);
  bool moved = false;
  for (hy_poller *poller = pollers; poller != NULL; poller = poller->next) moved |= poller->poll();
  return moved;
}

void hy_bell_wake(hy_bell *bell) {
  /* Releases the ringer's stores to the acquire in may_sleep. */
  if (__atomic_exchange_n(&bell->asleep, 0, __ATOMIC_ACQ_REL) != 0) hy_futex_wake(&bell->asleep);
}

/* Returns whether the lock was held. */
static bool leave_core(void) {
  bool locked = hy_thread.holds_lock;
  if (hy_oversubscribed) __atomic_store_n(&hy_own_bell->off_core, true, __ATOMIC_RELAXED);
  if (locked) hy_lock_drop();
  return locked;
}

static void return_to_core(bool locked) {
  if (locked) hy_lock_acquire();
  if (hy_oversubscribed) __atomic_store_n(&hy_own_bell->off_core, false, __ATOMIC_RELAXED);
}

static void yield_core(void) {
  bool locked = leave_core();
  sched_yield();
  return_to_core(locked);
}

/* Tests that fail back to back are a wait. Those with work in between are not. */
static HY_COLD void note_idle_tests(const hy_stall *about, bool first) {
  static int64_t since_ns, checked_ns;
  int64_t now = hy_clock_ns();
  if (first || now - checked_ns > TESTS_PER_CLOCK * (int64_t)SLOWEST_TEST_NS) since_ns = now;
  checked_ns = now;
  hy_stall_note(about, now - since_ns);
  hy_flow_note_wait(about, now - since_ns, false);
}

HY_NOINLINE bool hy_progress_test(const hy_stall *about) {
  static unsigned idle_tests;
  bool moved = hy_progress();
  if (moved) hy_progress(); /* the first poll after a pause takes one packet only */
  idle_tests = moved ? 0 : idle_tests + 1;
  if (HY_UNLIKELY(idle_tests % TESTS_PER_CLOCK == TESTS_PER_CLOCK - 1))
    note_idle_tests(about, idle_tests < TESTS_PER_CLOCK);
  if (hy_oversubscribed && idle_tests > 1)
    yield_core();
  else if (hy_thread.holds_lock)
    hy_lock_share();
  return moved;
}

/* Returns whether the bell has been set for long enough, with a look at the caller's condition since. Each
 * setting has a new value, so that a thread never sleeps through a ring that another thread has answered. */
static bool may_sleep(hy_waiter *waiter, int64_t now) {
  static uint32_t settings;
  uint32_t value = __atomic_load_n(&hy_own_bell->asleep, __ATOMIC_ACQUIRE);
  if (value != 0 && value == waiter->bell_value) return true;
  if (value == 0) {
    settings += 2;
    __atomic_store_n(&hy_own_bell->asleep, settings | 1, __ATOMIC_SEQ_CST);
    announced_ns = hy_clock_ns();
  }
  waiter->bell_value = now - announced_ns > GRACE_NS ? value : 0;
  return false;
}

static void sleep_on_bell(const hy_waiter *waiter, int64_t idle_ns) {
  hy_stall_note(waiter->about, idle_ns);
  hy_flow_note_wait(waiter->about, idle_ns, true);
  bool armed = true;
  for (hy_poller *poller = pollers; poller != NULL; poller = poller->next)
    if (poller->arm != NULL) armed &= poller->arm();
  int64_t limit =
      armed ? hy_max(idle_ns, SHORTEST_SLEEP_NS) : hy_min(hy_max(idle_ns / 64, NAP_NS), 50 * NAP_NS);
  bool locked = leave_core();
  hy_futex_wait(&hy_own_bell->asleep, waiter->bell_value, hy_min(limit, LONGEST_SLEEP_NS));
  return_to_core(locked);
}

static void judge_yield(int64_t began_ns, int64_t ended_ns) {
  static int64_t quick_yields = YIELDS_TO_FORGIVE, shun_ns;
  if (ended_ns - began_ns < (int64_t)SLOW_YIELD_NS * hy_ranks_per_core) {
    quick_yields++;
    return;
  }
  shun_ns = quick_yields >= YIELDS_TO_FORGIVE ? 0 : hy_min(2 * shun_ns + SLOW_YIELD_NS, LONGEST_SHUN_NS);
  shun_yield_until_ns = ended_ns + shun_ns;
  quick_yields = 0;
}

static HY_NOINLINE void idle(hy_waiter *waiter, int64_t spin_ns, int64_t awake_ns) {
  hy_lock_catch_up();
  int64_t now = hy_clock_ns();
  if (waiter->idle_since_ns == 0) waiter->idle_since_ns = now;
  int64_t idle_ns = now - waiter->idle_since_ns;
  if (idle_ns < spin_ns) return;
  waiter->idle_steps = STEPS_PER_CLOCK - 1; /* come here on every step from now on */
  if (idle_ns < awake_ns && now >= shun_yield_until_ns) {
    if (hy_oversubscribed) hy_crowd_before_yield(now);
    yield_core();
    judge_yield(now, hy_clock_ns());
  } else if (may_sleep(waiter, now)) {
    sleep_on_bell(waiter, idle_ns);
  }
}

static inline bool poll_for(hy_waiter *waiter) {
  if (!hy_progress()) return false;
  *waiter = (hy_waiter){.about = waiter->about};
  if (HY_UNLIKELY(hy_thread.holds_lock)) {
    hy_bell_ring(hy_own_bell); /* what moved may be what another thread sleeps for */
    hy_lock_share();
  }
  return true;
}

HY_NOINLINE void hy_progress_wait(hy_waiter *waiter) {
  if (poll_for(waiter)) return;
  if (HY_UNLIKELY(hy_oversubscribed))
    idle(waiter, hy_crowd_spin_ns(waiter->idle_since_ns == 0),
         hy_min((int64_t)CROWDED_AWAKE_NS * hy_ranks_per_core * hy_ranks_per_core, 4 * AWAKE_NS));
  else if (HY_UNLIKELY(++waiter->idle_steps % STEPS_PER_CLOCK == 0))
    idle(waiter, SPIN_NS, AWAKE_NS);
  if (HY_LIKELY(!hy_thread.holds_lock)) return;
  hy_bell_attend(true);
  hy_lock_share();
}

void hy_progress_wait_briefly(hy_waiter *waiter) {
  if (!poll_for(waiter)) idle(waiter, HELPER_AWAKE_NS, 0);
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
