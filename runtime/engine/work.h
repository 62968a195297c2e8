/* runtime/engine/work.h: the work queue, which runs calls that block on threads of its own, so that the
 * application and the engine go on meanwhile. A thread is started whenever none is idle, so work that blocks
 * for ever holds up only its own series.
 * Ownership: the queue borrows the work until its completion runs.
 * Threads:   the caller holds the process lock, unless it passes no completion. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/engine/progress.h"

typedef struct hy_work {
  /* Runs without the process lock. What it returns goes to the completion. */
  int (*run)(struct hy_work *self);
  /* Any address, as a name. Work of one series runs one at a time, in the order in which it was started.
   * With NULL it waits for no other work. */
  const void *series;

  hy_completion *done; /* the rest is the queue's */
  hy_link link;
  int outcome;
  hy_cause cause;
} hy_work;

/* Returns HY_PENDING, or an error if no thread can be started; then no work of its series is left to run.
 * `done` may be NULL, and then `run` may free the work. */
int hy_work_start(hy_work *work, hy_completion *done);
