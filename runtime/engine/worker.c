#include "runtime/engine/worker.h"

#include "runtime/engine/lock.h"
#include "runtime/engine/progress_thread.h"

static hy_doorbell private_doorbell;
hy_doorbell *hy_own_doorbell = &private_doorbell;
hy_worker hy_workers[HY_MAX_WORKERS];

static int32_t private_sleepers;
int32_t *hy_host_sleepers;

void hy_workers_use_doorbell(hy_doorbell *doorbell, int32_t *host_sleepers) {
  hy_host_sleepers = host_sleepers;
  hy_own_doorbell = doorbell;
  for (int i = 0; i < HY_MAX_WORKERS; i++) hy_workers[i].activity = &doorbell->workers[i];
}

__attribute__((constructor)) static void number_workers(void) {
  for (int i = 0; i < HY_MAX_WORKERS; i++) {
    hy_workers[i].index = i;
    hy_workers[i].bit = 1U << i;
    hy_list_init(&hy_workers[i].backlogged);
  }
  hy_workers_use_doorbell(&private_doorbell, &private_sleepers);
}

void hy_worker_add_poller(hy_worker *worker, hy_poller *poller) {
  if (poller->worker != NULL) return;
  poller->worker = worker;
  poller->next = worker->pollers;
  worker->pollers = poller;
}

void hy_poller_add(hy_poller *poller) {
  hy_lock_merge();
  hy_worker_add_poller(hy_main_worker(), poller);
}

void hy_poller_remove(hy_poller *poller) {
  if (poller->worker == NULL) return;
  hy_poller **link = &poller->worker->pollers;
  while (*link != poller) link = &(*link)->next;
  *link = poller->next; /* poller->next stays, for a walk that is passing through */
  poller->worker = NULL;
}

bool hy_poller_stay_awake(hy_poller *self) {
  (void)self;
  return false;
}

bool hy_worker_arm(hy_worker *worker) {
  bool armed = true;
  for (hy_poller *poller = worker->pollers; poller != NULL; poller = poller->next)
    if (poller->arm != NULL) armed &= poller->arm(poller);
  return armed;
}

void hy_worker_tell_stall(hy_worker *worker, const hy_idleness *idleness) {
  for (hy_poller *poller = worker->pollers; poller != NULL; poller = poller->next)
    if (poller->stalled != NULL) poller->stalled(poller, idleness);
}

static hy_worker *owner_of(hy_poller *proxy) { return HY_CONTAINER(proxy, hy_worker, proxy); }

static bool poll_by_proxy(hy_poller *proxy) {
  hy_worker *worker = owner_of(proxy);
  if (!hy_progress_thread_is_caller()) hy_worker_count_poll(worker);
  bool moved = hy_lock_empty_inbox(worker);
  return hy_worker_poll(worker) || moved;
}

static bool arm_by_proxy(hy_poller *proxy) { return hy_worker_arm(owner_of(proxy)); }

static void tell_by_proxy(hy_poller *proxy, const hy_idleness *idleness) {
  hy_worker_tell_stall(owner_of(proxy), idleness);
}

void hy_worker_attach_to_main(hy_worker *worker) {
  worker->proxy = (hy_poller){.poll = poll_by_proxy, .arm = arm_by_proxy, .stalled = tell_by_proxy};
  hy_worker_add_poller(hy_main_worker(), &worker->proxy);
}
