/* The helper threads. One serves the engine while the application is away, and naps while the application
 * polls, so that the two do not fight over the lock or the core. The other keeps a slow watch. */
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/system/futex.h"
#include "runtime/base/system/thread.h"
#include "runtime/engine/lock.h"
#include "runtime/engine/progress.h"
#include "runtime/object/kinds/session.h"

enum { FIRST_NAP_NS = 250 * 1000, LONGEST_NAP_NS = 4000 * 1000 };
enum { WATCH_EVERY_NS = 250 * 1000 * 1000, WATCH_LINGERS_NS = 5 * 1000 * 1000 };
static const int64_t UNNEEDED_NS = (int64_t)3600 * 1000 * 1000 * 1000;

static int holders;
static bool started, paused;
static uint32_t
    napping; /* a futex word; only a hint, since the lock orders everything that the helper reads */

static HY_THREAD_LOCAL bool is_helper;
static hy_deferred *deferred;
int hy_helper_exemptions;

static bool needed(void) { return holders > 0 && !paused && !hy_threads_ending(); }

/* Returns when the application is back in the library, with the time to stay away. */
static int64_t serve(int64_t last_nap_ns) {
  hy_waiter waiter = {0};
  hy_lock_in_demand();
  while (needed()) {
    hy_progress_wait_briefly(&waiter);
    if (hy_lock_in_demand()) return hy_min(2 * last_nap_ns, LONGEST_NAP_NS);
  }
  return UNNEEDED_NS;
}

/* Returns after a nap in which the application did not poll, or on a nudge. */
static int64_t nap(int64_t nap_ns) {
  for (; !hy_threads_ending(); nap_ns = hy_min(2 * nap_ns, LONGEST_NAP_NS)) {
    uint64_t polls = hy_bell_polls(hy_own_bell);
    hy_futex_wait(&napping, 1, nap_ns);
    if (__atomic_load_n(&napping, __ATOMIC_RELAXED) == 0) return FIRST_NAP_NS;
    if (hy_bell_polls(hy_own_bell) == polls) return nap_ns;
    if (__atomic_load_n(&holders, __ATOMIC_RELAXED) == 0) return nap_ns;
  }
  return nap_ns;
}

static void *run(void *unused) {
  is_helper = true;
  for (int64_t nap_ns = FIRST_NAP_NS; !hy_threads_ending(); nap_ns = nap(nap_ns)) {
    hy_enter(NULL);
    __atomic_store_n(&napping, 0, __ATOMIC_RELAXED);
    nap_ns = serve(nap_ns);
    __atomic_store_n(&napping, 1, __ATOMIC_SEQ_CST);
    hy_leave();
  }
  return unused;
}

static void end_nap(void) {
  if (__atomic_exchange_n(&napping, 0, __ATOMIC_SEQ_CST) != 0) hy_futex_wake(&napping);
}

static void wake_helper(void) {
  end_nap();
  hy_bell_wake(hy_own_bell);
}

int hy_helper_acquire(void) {
  if (!started) {
    hy_lock_enable();
    int err = hy_thread_start_lasting("halyard-helper", run, wake_helper);
    if (err != MPI_SUCCESS) return err;
    started = true;
  }
  paused = false;
  __atomic_store_n(&holders, holders + 1, __ATOMIC_RELAXED);
  end_nap();
  return MPI_SUCCESS;
}

void hy_helper_release(void) { __atomic_store_n(&holders, holders - 1, __ATOMIC_RELAXED); }

void hy_helper_pause(void) { paused = true; }

/* Each step is one poll, so any further poll is the application's. */
static void serve_until_quiet(void) {
  hy_waiter waiter = {0};
  for (uint64_t polls = hy_bell_polls(hy_own_bell);
       hy_active_models > 0 && polls == hy_bell_polls(hy_own_bell); polls++) {
    hy_progress_wait_briefly(&waiter);
    hy_lock_share();
    if (waiter.idle_since_ns != 0 && hy_clock_ns() - waiter.idle_since_ns > WATCH_LINGERS_NS) return;
  }
}

static uint32_t watch_ends; /* a futex word */

static void *watch(void *unused) {
  is_helper = true;
  hy_bell *bell = hy_own_bell;
  while (__atomic_load_n(&bell->watched, __ATOMIC_RELAXED) == 0)
    hy_futex_wait(&bell->watched, 0, UNNEEDED_NS);
  while (!hy_threads_ending()) {
    uint64_t polls = hy_bell_polls(bell);
    hy_futex_wait(&watch_ends, 0, WATCH_EVERY_NS);
    if (hy_threads_ending() || hy_bell_polls(bell) != polls || !hy_lock_borrow()) continue;
    serve_until_quiet();
    hy_lock_return();
  }
  return unused;
}

static void wake_watch(void) {
  hy_helper_watch(hy_own_bell);
  __atomic_store_n(&watch_ends, 1, __ATOMIC_RELAXED);
  hy_futex_wake(&watch_ends);
}

/* It runs after the program's exit handlers, which may still use MPI. A process that exits with MPI open, or
 * from inside a call, must not wait for threads that may be busy. */
__attribute__((destructor)) static void end_threads(void) {
  if (hy_active_models == 0 && hy_thread.depth == 0) hy_threads_end();
}

int hy_helper_start_watch(void) {
  static bool watching;
  int err = watching ? MPI_SUCCESS : hy_thread_start_lasting("halyard-watch", watch, wake_watch);
  watching = err == MPI_SUCCESS;
  return err;
}

/* The word orders no other memory. */
void hy_helper_watch(hy_bell *bell) {
  if (__atomic_exchange_n(&bell->watched, 1, __ATOMIC_RELAXED) == 0) hy_futex_wake(&bell->watched);
}

bool hy_helper_is_running_this(void) { return is_helper; }
bool hy_helper_must_defer(void) { return is_helper && hy_helper_exemptions == 0; }

static bool poll_deferred(void);
static hy_poller poller = {.poll = poll_deferred};

static bool poll_deferred(void) {
  if (deferred == NULL) hy_poller_remove(&poller);
  if (deferred == NULL || hy_helper_must_defer()) return false;
  hy_completion *completion = deferred->completion;
  deferred = deferred->next;
  completion->run(completion, MPI_SUCCESS);
  return true;
}

int hy_helper_defer(hy_deferred *entry, hy_completion *completion) {
  *entry = (hy_deferred){completion, deferred};
  deferred = entry;
  hy_poller_add(&poller);
  return HY_PENDING;
}
