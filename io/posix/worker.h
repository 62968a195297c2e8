/* io/posix/worker.h: runs blocking file calls on a thread of their own, in order, so that the application and
 * the engine go on meanwhile. The thread starts on first need.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/engine/progress.h"

typedef struct hy_task {
  int (*run)(struct hy_task *self); /* may not use the engine's state */
  hy_completion *done;
  hy_link link;
  int outcome;
  hy_cause cause;
} hy_task;

/* Follows the HY_PENDING rule. Without `background`, the caller's thread runs the task now. */
int hy_task_start(hy_task *task, bool background, hy_completion *done);
