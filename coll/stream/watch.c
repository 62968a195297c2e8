#include "coll/stream/watch.h"

#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/progress_thread.h"

enum { LOOK_NS = 50 * 1000 * 1000 };

static hy_link watches = HY_LIST_INIT(watches);

/* Reports the longest wait. */
static void report_waits(void) {
  static int64_t looked_ns;
  int64_t now_ns = hy_clock_ns(), since_ns = now_ns;
  if (now_ns - looked_ns < LOOK_NS) return;
  looked_ns = now_ns;
  hy_worker_set wanted = hy_lock_want(HY_LOCK_ALL);
  hy_request *awaited = NULL;
  HY_LIST_EACH (link, &watches) {
    hy_watch *watch = HY_CONTAINER(link, hy_watch, link);
    uint64_t state = 0;
    hy_request *request = watch->look(watch, &state);
    if (request == NULL || state != watch->state || watch->since_ns == 0)
      watch->since_ns = request != NULL ? now_ns : 0;
    watch->state = state;
    if (request == NULL || watch->since_ns >= since_ns) continue;
    since_ns = watch->since_ns;
    awaited = request;
    hy_thread.call = watch->call;
  }
  if (awaited != NULL) {
    hy_object_acquire(&awaited->object);
    hy_stall_note(&(hy_stall){.request = awaited}, now_ns - since_ns);
    hy_object_release(&awaited->object);
  }
  hy_thread.call = NULL;
  hy_lock_want(wanted);
}

void hy_watch_add(hy_watch *watch) {
  watch->since_ns = 0;
  hy_list_append(&watches, &watch->link);
  __atomic_store_n(&hy_progress_thread_lookout, report_waits, __ATOMIC_RELAXED);
  /* Without the thread there is no report, and all else works. */
  if (hy_progress_thread_start() == MPI_SUCCESS) hy_progress_thread_watch(hy_own_doorbell);
}

void hy_watch_remove(hy_watch *watch) {
  if (watch->link.next == NULL) return;
  hy_list_remove(&watch->link);
  watch->link.next = NULL;
  if (hy_list_empty(&watches)) __atomic_store_n(&hy_progress_thread_lookout, NULL, __ATOMIC_RELAXED);
}
