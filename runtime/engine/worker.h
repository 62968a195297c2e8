/* runtime/engine/worker.h: one independent part of the engine, with its own lock, pollers and endpoints.
 * Each communicator belongs to one worker, the same on all its members, so threads that use different
 * communicators share nothing. Worker 0, the main worker, also owns what exists once in the process.
 * Ownership: a worker that has started lives as long as the process.
 * Threads:   the caller holds the worker's lock; see lock.h. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/base/trace.h"
#include "runtime/engine/completion.h"
#include "runtime/engine/doorbell.h"

/* What a thread has been waiting for, with no traffic. */
typedef struct hy_idleness {
  const struct hy_stall *about; /* may be NULL */
  int64_t ns;
  bool blocked; /* false for tests and probes, between which the application may do other things */
} hy_idleness;

/* A source of events. Its owner embeds it. */
typedef struct hy_poller {
  /* Returns whether anything moved. */
  bool (*poll)(struct hy_poller *self);
  /* Optional; called before a thread sleeps. Returns false while it has work whose end rings no doorbell,
   * which keeps the sleep short. */
  bool (*arm)(struct hy_poller *self);
  /* Optional; called about once a millisecond while an application's thread waits in vain. */
  void (*stalled)(struct hy_poller *self, const hy_idleness *idleness);
  struct hy_poller *next;
  struct hy_worker *worker; /* that polls it, or NULL */
} hy_poller;

/* The state that other modules keep for each worker. */
typedef enum hy_part {
  HY_PART_MESSAGES,
  HY_PART_NODE,
  HY_PART_NETWORK,
  HY_PART_COLLECTIVES,
  HY_PART_WINDOWS,
  HY_PARTS
} hy_part;

typedef struct hy_worker {
  /* These belong to lock.c, and are atomic. */
  HY_CACHE_ALIGNED bool locked;
  unsigned contenders;                  /* threads that wait for the lock */
  unsigned waiters;                     /* threads that have left it to yield or sleep */
  const struct hy_thread_state *holder; /* the latest */
  const struct hy_thread_state *tender; /* polls this worker while it waits on another */
  hy_callback *inbox;                   /* see hy_lock_post */

  int index;
  unsigned bit; /* 1 << index, which each call that takes locks needs */
  hy_poller *pollers;
  hy_activity *activity;          /* in this process's doorbell */
  struct hy_endpoint **endpoints; /* by peer->index; NULL until first use */
  void *parts[HY_PARTS];          /* NULL until first use */
  hy_link backlogged;             /* endpoints whose packets wait for room */
  hy_callback *deferred;          /* see hy_progress_thread_defer */
  int free_request_number;        /* see object/number.c */
  hy_poller backlog_poller, deferred_poller;
  hy_poller proxy; /* lets the main worker poll this one, once they share a lock */
  hy_tally tally;
} hy_worker;

extern hy_worker hy_workers[HY_MAX_WORKERS];
static inline hy_worker *hy_main_worker(void) { return &hy_workers[0]; }

/* Has bit i for worker i. */
typedef unsigned hy_worker_set;
static inline hy_worker_set hy_worker_bit(const hy_worker *worker) { return worker->bit; }
#define HY_EACH_WORKER(worker, set)                                                                 \
  for (hy_worker_set worker##_left = (set); worker##_left != 0; worker##_left &= worker##_left - 1) \
    for (hy_worker *worker = &hy_workers[__builtin_ctz(worker##_left)]; worker != NULL; worker = NULL)

/* Both may be repeated, and called from inside a poll. A poller with nothing to watch takes itself off. */
void hy_worker_add_poller(hy_worker *worker, hy_poller *poller);
void hy_poller_remove(hy_poller *poller);
/* The same for a poller that exists once in the process. It calls hy_lock_merge, because the completions that
 * such a poller runs may belong to any worker. */
void hy_poller_add(hy_poller *poller);

/* The `arm` of a poller whose work never rings the doorbell. */
bool hy_poller_stay_awake(hy_poller *self);

/* Each calls that function of all the worker's pollers. */
static inline bool hy_worker_poll(hy_worker *worker) {
  bool moved = false;
  for (hy_poller *poller = worker->pollers; poller != NULL; poller = poller->next)
    moved |= poller->poll(poller);
  return moved;
}
bool hy_worker_arm(hy_worker *worker);
void hy_worker_tell_stall(hy_worker *worker, const hy_idleness *idleness);

/* Has the main worker poll this one from now on. The caller holds both locks. */
void hy_worker_attach_to_main(hy_worker *worker);

static inline void hy_worker_count_poll(hy_worker *worker) {
  __atomic_store_n(&worker->activity->polls, hy_activity_polls(worker->activity) + 1, __ATOMIC_RELAXED);
}

/* Moves the process's doorbell into shared memory. */
void hy_workers_use_doorbell(hy_doorbell *doorbell, int32_t *host_sleepers);
