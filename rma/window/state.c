#include "rma/window/state.h"

#include <stdlib.h>
#include <string.h>

#include "rma/channel/channel.h"
#include "rma/window/directory.h"
#include "runtime/base/error.h"

/* How many puts and gets may hold staging buffers at once. */
enum { STAGED_TRANSFERS = 16 };

static bool poll_waiters(hy_poller *poller);
static bool may_sleep(hy_poller *poller);

hy_rma_state *hy_rma_state_of(hy_worker *worker) {
  if (HY_LIKELY(worker->parts[HY_PART_WINDOWS] != NULL)) return worker->parts[HY_PART_WINDOWS];
  hy_rma_state *state = worker->parts[HY_PART_WINDOWS] = hy_allocate_lines_or_abort(sizeof *state);
  *state =
      (hy_rma_state){.requests = HY_POOL_INIT(sizeof(hy_request)),
                     .operations = HY_POOL_INIT(sizeof(hy_operation)),
                     .outboxes = HY_POOL_INIT(HY_OUTBOX_BYTES),
                     .regions = HY_POOL_INIT(sizeof(hy_local_region)),
                     .worker = worker,
                     .staged_transfers = HY_PIPELINE_QUEUE_INIT(state->staged_transfers, STAGED_TRANSFERS),
                     .waiters = HY_LIST_INIT(state->waiters),
                     .poller = {.poll = poll_waiters, .arm = may_sleep}};
  return state;
}

int hy_rma_add_window(hy_rma_state *state, hy_win *win, uint32_t *id) {
  uint32_t unused = state->lowest_free_id;
  while (hy_rma_find_window(state, unused) != NULL) unused++;
  if (unused == state->capacity) {
    uint32_t capacity = 2 * unused + 8;
    hy_win **windows = realloc(state->windows, capacity * sizeof *windows);
    if (windows == NULL) return hy_fail_memory("the table of windows");
    memset(windows + unused, 0, (capacity - unused) * sizeof *windows);
    state->windows = windows;
    state->capacity = capacity;
  }
  state->windows[unused] = win;
  state->lowest_free_id = unused + 1;
  *id = unused;
  return MPI_SUCCESS;
}

void hy_rma_remove_window(hy_rma_state *state, uint32_t id) {
  state->windows[id] = NULL;
  state->lowest_free_id = hy_min(state->lowest_free_id, id);
}

int hy_rma_await_lock(hy_rma_state *state, hy_rma_waiter *waiter) {
  hy_list_append(&state->waiters, &waiter->link);
  hy_worker_add_poller(state->worker, &state->poller);
  return HY_PENDING;
}

static bool poll_waiters(hy_poller *poller) {
  hy_rma_state *state = HY_CONTAINER(poller, hy_rma_state, poller);
  HY_LIST_EACH (link, &state->waiters) {
    hy_rma_waiter *waiter = HY_CONTAINER(link, hy_rma_waiter, link);
    if (!waiter->try_lock(waiter)) continue;
    hy_list_remove(link);
    waiter->done->run(waiter->done, MPI_SUCCESS);
    return true; /* the completion may have changed the list */
  }
  if (hy_list_empty(&state->waiters)) hy_poller_remove(&state->poller);
  return false;
}

static bool may_sleep(hy_poller *poller) {
  hy_rma_state *state = HY_CONTAINER(poller, hy_rma_state, poller);
  HY_LIST_EACH (link, &state->waiters) {
    if (!HY_CONTAINER(link, hy_rma_waiter, link)->is_woken) return false;
  }
  return true;
}
