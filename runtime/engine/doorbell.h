/* runtime/engine/doorbell.h: the words in shared memory by which the processes of a node wake each other.
 * A waiting thread sleeps on its process's doorbell. Whoever ends a wait by a store to shared memory rings
 * the doorbell afterwards, which costs one load while nobody sleeps. Threads: any. */
#pragma once
#include "runtime/engine/tuning.h"

/* What a process shows of one worker. Both are hints: they choose a path, and order no memory. */
typedef struct hy_activity {
  HY_CACHE_ALIGNED uint64_t polls; /* by the application's threads, so far */
  HY_CACHE_ALIGNED bool
      attended; /* one of them is waiting in the library; kept only while calls take locks */
} hy_activity;

typedef struct hy_doorbell {
  uint32_t asleep; /* a futex word: nonzero while a thread sleeps, or is about to */
  uint32_t nap;    /* a futex word, on which the progress thread naps */
  bool watched;    /* see hy_progress_thread_watch */
  hy_activity workers[HY_MAX_WORKERS];
} hy_doorbell;

/* It lies in private memory until the process has joined its node. */
extern hy_doorbell *hy_own_doorbell;

/* How many doorbells of the host have `asleep` set. It moves to shared memory with the doorbell. */
extern int32_t *hy_host_sleepers;

/* The slow half of hy_doorbell_ring. */
void hy_doorbell_wake(hy_doorbell *doorbell);

/* There is no processor fence here, so a ring can miss a thread that is just falling asleep. Every sleep has
 * a time limit for that case, and a sleeper polls on for a moment after it announces itself to make the case
 * rare. */
static inline void hy_doorbell_ring(hy_doorbell *doorbell) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  if (HY_UNLIKELY(__atomic_load_n(&doorbell->asleep, __ATOMIC_RELAXED) != 0)) hy_doorbell_wake(doorbell);
}

/* Saves ringing many doorbells, and may miss a sleeper as a ring does. */
static inline bool hy_doorbells_have_sleepers(void) {
  __atomic_signal_fence(__ATOMIC_SEQ_CST);
  return __atomic_load_n(hy_host_sleepers, __ATOMIC_RELAXED) != 0;
}

static inline uint64_t hy_activity_polls(const hy_activity *activity) {
  return __atomic_load_n(&activity->polls, __ATOMIC_RELAXED);
}

static inline bool hy_activity_is_attended(const hy_activity *activity) {
  return __atomic_load_n(&activity->attended, __ATOMIC_RELAXED);
}

static inline void hy_activity_attend(hy_activity *activity, bool attended) {
  if (hy_activity_is_attended(activity) != attended)
    __atomic_store_n(&activity->attended, attended, __ATOMIC_RELAXED);
}
