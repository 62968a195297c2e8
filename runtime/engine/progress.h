/* runtime/engine/progress.h: running the engine, and waiting for it.
 * Pollers, packet handlers and completions run inside the engine. They may start more work; they never wait.
 * Threads: the caller is inside a call, and these functions poll the workers whose locks that call holds. */
#pragma once
#include "runtime/base/error.h"
#include "runtime/engine/lock.h"

struct hy_stall;

/* Polls once. Returns whether anything moved. */
bool hy_progress(void);
/* The same for calls that users repeat, such as MPI_Test. It treats a run of them as a wait. */
bool hy_progress_test(const struct hy_stall *about);

/* One step of a wait: it polls, and as idle steps add up it yields and then sleeps. It also polls the workers
 * that no other thread does. Other threads may run inside the library meanwhile. Start from a zeroed waiter,
 * and check the condition between steps. */
typedef struct hy_waiter {
  const struct hy_stall *about; /* for the report on a hang; may be NULL */
  int64_t idle_since_ns;
  unsigned idle_steps;
  uint32_t announcement; /* the doorbell's value that it may sleep on, or 0 */
} hy_waiter;
void hy_progress_wait(hy_waiter *waiter);

#define HY_WAIT_ABOUT(stall, condition) \
  for (hy_waiter hy_waiter_ = {(stall), 0, 0, 0}; !(condition);) hy_progress_wait(&hy_waiter_)
#define HY_WAIT_UNTIL(condition) HY_WAIT_ABOUT(NULL, condition)

/* Blocks on a function that takes a completion:
 *   hy_blocker blocker;
 *   err = hy_block(&blocker, hy_copy(&to, &from, bytes, hy_blocker_init(&blocker))); */
typedef struct hy_blocker {
  hy_completion completion;
  int outcome;
  hy_cause cause;
} hy_blocker;
hy_completion *hy_blocker_init(hy_blocker *blocker);
int hy_block(hy_blocker *blocker, int started);

/* For the progress thread: a step of a wait that sleeps after very little polling. */
void hy_progress_wait_briefly(hy_waiter *waiter);

/* The workers with a lock of their own that the application has not polled since this thread last asked. */
hy_worker_set hy_progress_neglected(void);
