/* Turns locking on while another thread may be inside a call that takes no locks. A call stores its depth and
 * then loads hy_lock_users, with no fence. Whoever raises that count runs a fence in every thread, with
 * membarrier. Afterwards each call either takes locks or shows in its thread's depth. */
#include "runtime/engine/threads.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/engine/lock.h"

enum { NAP_US = 50 };

HY_THREAD_LOCAL hy_thread_state hy_thread = {.is_new = true};
uint8_t hy_lock_users;
static bool locks_for_good;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the list */
static hy_link threads = HY_LIST_INIT(threads);

static long membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0); }

/* Without membarrier, locking could not be turned on safely later, so it is on from the start. */
static bool lacks_membarrier;
__attribute__((constructor)) static void check_membarrier(void) {
  long commands = membarrier(MEMBARRIER_CMD_QUERY);
  hy_lock_users = lacks_membarrier = commands < 0 || (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
}

static void forget(void *state) {
  pthread_mutex_lock(&mutex);
  hy_list_remove(&((hy_thread_state *)state)->link);
  hy_thread.is_new = true;
  pthread_mutex_unlock(&mutex);
}

HY_COLD void hy_threads_enrol(void) {
  static pthread_key_t key;
  static bool has_key;
  pthread_mutex_lock(&mutex);
  has_key = has_key || pthread_key_create(&key, forget) == 0;
  if (!has_key || pthread_setspecific(key, &hy_thread) != 0) hy_fatal("out of room for a thread's own data");
  hy_list_append(&threads, &hy_thread.link);
  hy_thread.is_new = false;
  pthread_mutex_unlock(&mutex);
}

/* A thread that enrols later sees the count by way of the mutex. */
void hy_lock_add_user(void) {
  __atomic_fetch_add(&hy_lock_users, 1, __ATOMIC_SEQ_CST);
  pthread_mutex_lock(&mutex);
  bool alone = threads.next == &hy_thread.link && threads.prev == &hy_thread.link;
  pthread_mutex_unlock(&mutex);
  if (alone || lacks_membarrier) return;
  if (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) != 0 ||
      membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
    hy_fatal("the system call membarrier failed: %m");
}

void hy_lock_remove_user(void) { __atomic_fetch_sub(&hy_lock_users, 1, __ATOMIC_RELEASE); }

/* The loads acquire from hy_leave and hy_lock_suspend. A call that is asleep takes locks when it wakes. */
bool hy_lock_is_obeyed(void) {
  bool obeyed = true;
  pthread_mutex_lock(&mutex);
  HY_LIST_EACH (link, &threads) {
    const hy_thread_state *thread = HY_CONTAINER(link, hy_thread_state, link);
    obeyed &= __atomic_load_n(&thread->depth, __ATOMIC_ACQUIRE) == 0 ||
              __atomic_load_n(&thread->locking, __ATOMIC_ACQUIRE);
  }
  pthread_mutex_unlock(&mutex);
  if (!obeyed) hy_doorbell_ring(hy_own_doorbell);
  return obeyed;
}

void hy_lock_enable(void) {
  if (!__atomic_exchange_n(&locks_for_good, true, __ATOMIC_RELAXED)) hy_lock_add_user();
  if (hy_lock_is_obeyed()) return;
  hy_lock_suspend();
  while (!hy_lock_is_obeyed()) usleep(NAP_US);
  hy_lock_resume();
}

bool hy_threads_lock_for_good(void) { return __atomic_load_n(&locks_for_good, __ATOMIC_RELAXED); }
