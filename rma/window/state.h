/* rma/window/state.h: what the windows that share a worker have in common. Apart from the
 * heap and the mappings in rma/memory, rma/ keeps no other state outside its windows.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "runtime/base/memory/pool.h"
#include "runtime/engine/endpoint.h"
#include "runtime/memory/pipeline.h"

typedef struct hy_rma_state {
  struct hy_win **windows; /* by id; NULL where an id is free */
  uint32_t capacity, lowest_free_id;
  hy_pool requests, operations, outboxes, regions;
  hy_worker *worker;
  hy_pipeline_queue staged_transfers;
  hy_link waiters;
  hy_poller poller; /* of the waiters */
} hy_rma_state;

hy_rma_state *hy_rma_state_of(hy_worker *worker);

/* An id names a window in the packets that are sent to this process. */
int hy_rma_add_window(hy_rma_state *state, struct hy_win *win, uint32_t *id);
void hy_rma_remove_window(hy_rma_state *state, uint32_t id);
/* NULL if no window has the id. */
static inline struct hy_win *hy_rma_find_window(const hy_rma_state *state, uint32_t id) {
  return id < state->capacity ? state->windows[id] : NULL;
}

/* Waits for a lock in memory that other processes share. The engine calls `try_lock` until it succeeds, and
 * then runs `done`. */
typedef struct hy_rma_waiter {
  bool (*try_lock)(struct hy_rma_waiter *self);
  hy_completion *done;
  bool is_woken; /* whoever makes the lock available rings this process's doorbell, so it may sleep */
  hy_link link;
} hy_rma_waiter;
/* Returns HY_PENDING. */
int hy_rma_await_lock(hy_rma_state *state, hy_rma_waiter *waiter);
