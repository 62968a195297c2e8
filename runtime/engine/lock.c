#include "runtime/engine/lock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sched.h>

#include "runtime/base/error.h"
#include "runtime/base/system/futex.h"
#include "runtime/engine/progress.h"

enum { SPINS = 50, YIELDS = 500, NAP_US = 50 };

HY_THREAD_LOCAL hy_thread_state hy_thread = {.is_new = true};
bool hy_lock_enabled, hy_program_has_threads;
void (*hy_call_observer)(bool entering);

static struct HY_CACHE_ALIGNED {
  bool held; /* taking it acquires what the last holder released */
  unsigned contenders;
  const hy_thread_state *last_holder;
} lock;
static HY_THREAD_LOCAL bool interrupted;
static bool enabled_for_good;

static pthread_mutex_t threads_mutex = PTHREAD_MUTEX_INITIALIZER;
static hy_link threads = HY_LIST_INIT(threads);

static void back_off(unsigned attempt) {
  if (attempt < SPINS && !__atomic_load_n(&hy_oversubscribed, __ATOMIC_RELAXED))
    hy_cpu_relax();
  else if (attempt < YIELDS)
    sched_yield();
  else
    usleep(NAP_US);
}

static bool is_held(void) { return __atomic_load_n(&lock.held, __ATOMIC_RELAXED); }
static bool is_contended(void) { return __atomic_load_n(&lock.contenders, __ATOMIC_RELAXED) > 0; }
static bool try_acquire(void) { return !__atomic_exchange_n(&lock.held, true, __ATOMIC_ACQUIRE); }

static HY_NOINLINE void contend(void) {
  __atomic_store_n(&hy_thread.is_contending, true, __ATOMIC_RELEASE); /* for others_are_inside */
  __atomic_fetch_add(&lock.contenders, 1, __ATOMIC_RELAXED);
  for (unsigned attempt = 0; is_held() || !try_acquire(); attempt++) back_off(attempt);
  __atomic_fetch_sub(&lock.contenders, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&hy_thread.is_contending, false, __ATOMIC_RELAXED);
}

static inline void note_holder(void) {
  hy_thread.holds_lock = true;
  if (HY_UNLIKELY(lock.last_holder != &hy_thread)) {
    lock.last_holder = &hy_thread;
    interrupted = true;
  }
}

void hy_lock_acquire(void) {
  if (HY_UNLIKELY(!try_acquire())) contend();
  note_holder();
}

void hy_lock_drop(void) {
  hy_thread.holds_lock = false;
  __atomic_store_n(&lock.held, false, __ATOMIC_RELEASE);
}

static void forget_thread(void *state) {
  pthread_mutex_lock(&threads_mutex);
  hy_list_remove(&((hy_thread_state *)state)->link);
  hy_thread.is_new = true;
  pthread_mutex_unlock(&threads_mutex);
}

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

/* Without membarrier the lock could not be enabled safely later, so it is from the start. */
__attribute__((constructor)) static void check_membarrier(void) {
  long commands = membarrier(MEMBARRIER_CMD_QUERY);
  hy_lock_enabled = enabled_for_good = commands < 0 || (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

static HY_COLD void enrol_thread(void) {
  static pthread_key_t key;
  static bool has_key;
  pthread_mutex_lock(&threads_mutex);
  has_key = has_key || pthread_key_create(&key, forget_thread) == 0;
  if (!has_key || pthread_setspecific(key, &hy_thread) != 0) hy_fatal("out of room for a thread's own data");
  hy_list_append(&threads, &hy_thread.link);
  hy_thread.is_new = false;
  pthread_mutex_unlock(&threads_mutex);
}

void hy_lock_enter(bool always) {
  if (HY_UNLIKELY(hy_thread.is_new)) enrol_thread();
  if (hy_thread.holds_lock || !(always || __atomic_load_n(&hy_lock_enabled, __ATOMIC_ACQUIRE))) return;
  if (HY_UNLIKELY(!try_acquire())) {
    /* A call that has not begun must not keep a borrower out. */
    int depth = hy_thread.depth;
    __atomic_store_n(&hy_thread.depth, depth - 1, __ATOMIC_RELEASE);
    contend();
    __atomic_store_n(&hy_thread.depth, depth, __ATOMIC_RELAXED);
  }
  note_holder();
  if (HY_UNLIKELY(hy_call_observer != NULL)) hy_call_observer(true);
}

void hy_lock_release(void) {
  if (HY_UNLIKELY(hy_call_observer != NULL)) hy_call_observer(false);
  /* The call may have ended another thread's wait. */
  hy_bell_ring(hy_own_bell);
  if (hy_thread.call != NULL) hy_bell_attend(false); /* the helper thread has no call */
  hy_lock_drop();
}

HY_NOINLINE void hy_lock_share(void) {
  if (!is_contended()) return;
  hy_lock_drop();
  for (unsigned attempt = 0; !is_held() && is_contended() && attempt <= YIELDS; attempt++) back_off(attempt);
  hy_lock_acquire();
}

bool hy_lock_in_demand(void) {
  bool demanded = interrupted || is_contended();
  interrupted = false;
  return demanded;
}

/* The loads acquire from hy_leave and from contend. */
static bool others_are_inside(bool even_contending) {
  bool found = false;
  pthread_mutex_lock(&threads_mutex);
  HY_LIST_EACH (link, &threads) {
    const hy_thread_state *other = HY_CONTAINER(link, hy_thread_state, link);
    found |= other != &hy_thread && __atomic_load_n(&other->depth, __ATOMIC_ACQUIRE) > 0 &&
             (even_contending || !__atomic_load_n(&other->is_contending, __ATOMIC_ACQUIRE));
  }
  pthread_mutex_unlock(&threads_mutex);
  return found;
}

/* Afterwards each call either takes the lock or shows in its thread's depth. A call's entry has no processor
 * fence, so membarrier runs one in every thread. A thread that enrols later sees the flag by way of the
 * mutex. */
static void raise_flag(void) {
  __atomic_store_n(&hy_lock_enabled, true, __ATOMIC_SEQ_CST);
  pthread_mutex_lock(&threads_mutex);
  bool alone = threads.next == &hy_thread.link && threads.prev == &hy_thread.link;
  pthread_mutex_unlock(&threads_mutex);
  if (!alone && (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0 ||
                 membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0))
    hy_fatal("the system call membarrier failed: %m");
}

/* A call that began without the lock either ends, or waits and then asks for the lock. */
void hy_lock_enable(void) {
  if (!hy_thread.holds_lock) hy_lock_acquire();
  if (enabled_for_good) return;
  enabled_for_good = true;
  for (raise_flag(); others_are_inside(false); usleep(NAP_US)) hy_bell_ring(hy_own_bell);
}

bool hy_lock_borrow(void) {
  hy_enter_any_time(NULL);
  if (!enabled_for_good) raise_flag();
  if (!others_are_inside(true)) return true;
  hy_lock_return();
  return false;
}

void hy_lock_return(void) {
  __atomic_store_n(&hy_lock_enabled, enabled_for_good, __ATOMIC_RELEASE); /* for hy_enter */
  hy_leave();
}
