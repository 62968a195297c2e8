#include "runtime/engine/work.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/system/thread.h"

/* One thread of the pool. While it is busy, it gets all further work of its series and no other. */
typedef struct runner {
  hy_link link, waiting;
  pthread_t thread;
  pthread_cond_t wake;
  const void *series;
  bool busy, ending;
} runner;

static struct {
  pthread_mutex_t mutex; /* guards the lists and the runners */
  hy_link runners, finished;
  pid_t process;      /* that has the threads, which a child made by fork does not; atomic */
  int finished_count; /* atomic; lets a poll skip the mutex */
  int pending;        /* completions that have yet to run; under the process lock */
} pool = {PTHREAD_MUTEX_INITIALIZER, HY_LIST_INIT(pool.runners), .finished = HY_LIST_INIT(pool.finished)};

static hy_work *take_first(hy_link *list) {
  hy_link *first = list->next;
  hy_list_remove(first);
  return HY_CONTAINER(first, hy_work, link);
}

/* The caller holds the mutex, which is dropped meanwhile. */
static void run_work(hy_work *work) {
  bool reports = work->done != NULL;
  pthread_mutex_unlock(&pool.mutex);
  int outcome = work->run(work);
  pthread_mutex_lock(&pool.mutex);
  if (!reports) return;
  work->outcome = MPI_SUCCESS;
  hy_error_note(&work->outcome, &work->cause, outcome);
  hy_list_append(&pool.finished, &work->link);
  __atomic_add_fetch(&pool.finished_count, 1, __ATOMIC_RELAXED);
  hy_doorbell_ring(hy_own_doorbell);
}

static void *serve(void *argument) {
  runner *self = argument;
  pthread_mutex_lock(&pool.mutex);
  while (!self->ending) {
    while (!hy_list_empty(&self->waiting)) run_work(take_first(&self->waiting));
    self->busy = false;
    pthread_cond_wait(&self->wake, &pool.mutex);
  }
  pthread_mutex_unlock(&pool.mutex);
  return NULL;
}

static int add_runner(runner **out) {
  runner *self = hy_allocate_or_abort(sizeof *self);
  *self = (runner){.waiting = HY_LIST_INIT(self->waiting), .wake = PTHREAD_COND_INITIALIZER};
  int err = hy_thread_start_joinable("halyard-work", serve, self, &self->thread);
  if (err != MPI_SUCCESS) {
    free(self);
    return err;
  }
  hy_list_append(&pool.runners, &self->link);
  __atomic_store_n(&pool.process, getpid(), __ATOMIC_RELAXED);
  *out = self;
  return MPI_SUCCESS;
}

/* Returns the runner that is busy with the series, or else an idle one, or else NULL. */
static runner *find_runner(const void *series) {
  runner *idle = NULL;
  HY_LIST_EACH (link, &pool.runners) {
    runner *candidate = HY_CONTAINER(link, runner, link);
    if (!candidate->busy) idle = candidate;
    if (candidate->busy && series != NULL && candidate->series == series) return candidate;
  }
  return idle;
}

/* Leak checkers report a thread that is still running at exit. One that is busy may be so for ever. */
__attribute__((destructor)) static void end_idle_runners(void) {
  if (__atomic_load_n(&pool.process, __ATOMIC_RELAXED) != getpid()) return;
  pthread_mutex_lock(&pool.mutex);
  for (runner *idle = NULL; (idle = find_runner(NULL)) != NULL;) {
    hy_list_remove(&idle->link);
    idle->ending = true;
    pthread_cond_signal(&idle->wake);
    pthread_mutex_unlock(&pool.mutex);
    pthread_join(idle->thread, NULL);
    free(idle);
    pthread_mutex_lock(&pool.mutex);
  }
  pthread_mutex_unlock(&pool.mutex);
}

static bool complete_one(hy_poller *self);
static hy_poller poller = {.poll = complete_one};

static bool complete_one(hy_poller *self) {
  if (__atomic_load_n(&pool.finished_count, __ATOMIC_RELAXED) == 0) return false;
  pthread_mutex_lock(&pool.mutex);
  hy_work *work = take_first(&pool.finished);
  __atomic_sub_fetch(&pool.finished_count, 1, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&pool.mutex);
  if (--pool.pending == 0) hy_poller_remove(self);
  work->done->run(work->done, hy_error_recall(work->outcome, &work->cause));
  return true;
}

int hy_work_start(hy_work *work, hy_completion *done) {
  work->done = done;
  pthread_mutex_lock(&pool.mutex);
  runner *chosen = find_runner(work->series);
  int err = chosen != NULL ? MPI_SUCCESS : add_runner(&chosen);
  if (chosen != NULL) {
    chosen->busy = true;
    chosen->series = work->series;
    hy_list_append(&chosen->waiting, &work->link);
    pthread_cond_signal(&chosen->wake);
  }
  pthread_mutex_unlock(&pool.mutex);
  if (err != MPI_SUCCESS) return err;
  if (done != NULL && pool.pending++ == 0) hy_poller_add(&poller);
  return HY_PENDING;
}
