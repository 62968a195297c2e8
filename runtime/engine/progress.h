/* runtime/engine/progress.h: the engine that moves everything pending, and the way to wait for it.
 * Pollers, packet handlers and completions run inside the engine. They may start more work; they never wait.
 * Threads: the caller holds the engine lock, except for hy_bell_ring. */
#pragma once
#include "runtime/base/compiler.h"
#include "runtime/base/error.h"

/* A function that takes a completion returns HY_PENDING and later calls it, once, from the engine. Any other
 * return value is the outcome, and then the completion is not called. Embed it and use HY_CONTAINER. */
enum { HY_PENDING = -1 };
typedef struct hy_completion {
  void (*run)(struct hy_completion *self, int err);
} hy_completion;

/* Passes an outcome that came at once on to the completion, for callers that treat both cases alike. */
static inline void hy_completion_follow(hy_completion *done, int started) {
  if (started != HY_PENDING) done->run(done, started);
}

typedef struct hy_poller {
  /* Returns whether anything moved. */
  bool (*poll)(void);
  /* Called before sleeping. Returns false while it has work whose end rings no bell, which keeps naps short.
   * NULL means true. */
  bool (*arm)(void);
  struct hy_poller *next;
  bool listed;
} hy_poller;

/* The `arm` of a poller whose work never rings the bell. */
static inline bool hy_poller_stay_awake(void) { return false; }

/* Both may be repeated, and called from inside a poll. A poller with nothing to watch takes itself off. */
void hy_poller_add(hy_poller *poller);
void hy_poller_remove(hy_poller *poller);

/* Polls everything once. Returns whether anything moved. */
bool hy_progress(void);
/* The same for calls that users repeat, such as MPI_Test: gives up the core when others need it. */
struct hy_stall;
bool hy_progress_test(const struct hy_stall *about);

/* One step of a wait: it polls, and as idle steps add up it yields and then sleeps. Other threads may run
 * inside the library meanwhile. Start from a zeroed waiter and check the condition between steps. */
typedef struct hy_waiter {
  int64_t idle_since_ns;
  unsigned idle_steps;
  uint32_t bell_value;          /* nonzero when the next idle step may sleep */
  const struct hy_stall *about; /* for the report on a hang; may be NULL */
} hy_waiter;
void hy_progress_wait(hy_waiter *waiter);

#define HY_WAIT_ABOUT(stall, condition) \
  for (hy_waiter hy_waiter_ = {0, 0, 0, (stall)}; !(condition);) hy_progress_wait(&hy_waiter_)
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

/* A process sleeps on its bell, which lies in shared memory. Whoever makes its wait end by a store, instead
 * of a packet, rings after the store. Ringing costs one load while the process is awake. */
typedef struct hy_bell {
  uint32_t asleep;
  uint32_t watched; /* see hy_helper_watch */
  /* A hint for other processes, kept while the lock is enabled: the application is waiting in the library. */
  HY_CACHE_ALIGNED bool attended;
  HY_CACHE_ALIGNED uint64_t polls; /* so far; a hint too */
  HY_CACHE_ALIGNED bool off_core;  /* and so is this, kept where ranks outnumber cores */
  int home;                        /* then also the CPU that it keeps to, plus 1; or 0 */
} hy_bell;
extern hy_bell *hy_own_bell;
/* The process that is most likely to end a wait, or NULL. */
extern const hy_bell *hy_expected_bell;
void hy_bell_wake(hy_bell *bell);

static inline void hy_bell_ring(hy_bell *bell) {
  /* No processor fence: a sleeper polls on after it announces itself, for longer than a store stays buffered,
   * and its sleep has a time limit. */
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (HY_UNLIKELY(__atomic_load_n(&bell->asleep, __ATOMIC_RELAXED) != 0)) hy_bell_wake(bell);
}

static inline uint64_t hy_bell_polls(const hy_bell *bell) {
  return __atomic_load_n(&bell->polls, __ATOMIC_RELAXED);
}

static inline void hy_bell_attend(bool attended) {
  if (__atomic_load_n(&hy_own_bell->attended, __ATOMIC_RELAXED) != attended)
    __atomic_store_n(&hy_own_bell->attended, attended, __ATOMIC_RELAXED);
}

/* Whether the ranks on this host outnumber the cores that they may use. Equal on all ranks of a node. */
extern bool hy_oversubscribed;
/* If they do, by what factor, rounded up. Otherwise 1. */
extern int hy_ranks_per_core;

/* While anyone holds it, a helper thread runs the engine whenever the application does not. After the
 * application has been active it looks again within milliseconds, or at once after an acquire. */
int hy_helper_acquire(void);
void hy_helper_release(void);
/* Keeps the helper out of the engine until the next acquire, whoever still holds it. */
void hy_helper_pause(void);

/* Another thread costs the application's calls nothing, because it only borrows the lock. Once any process
 * has asked for a watch on this one's bell, it runs the engine whenever the application has not for a moment.
 */
int hy_helper_start_watch(void);
void hy_helper_watch(hy_bell *bell);
/* Whether the caller is one of these two threads. */
bool hy_helper_is_running_this(void);

/* An application's functions must not run on the helper: they may rely on their thread, or on a lock of their
 * language. A deferred completion runs in the application's next poll. Stream-ordered calls cannot wait for
 * that, so each stream counts as an exemption. */
typedef struct hy_deferred {
  hy_completion *completion;
  struct hy_deferred *next;
} hy_deferred;
bool hy_helper_must_defer(void);
int hy_helper_defer(hy_deferred *entry, hy_completion *completion);
extern int hy_helper_exemptions;

/* For the helper: a wait step that sleeps after very little spinning. */
void hy_progress_wait_briefly(hy_waiter *waiter);
