#include "io/posix/worker.h"

#include <pthread.h>

#include "runtime/base/system/thread.h"

static struct {
  pthread_mutex_t mutex; /* guards the lists */
  pthread_cond_t wake;
  hy_link waiting, finished;
  int finished_count; /* lets a poll skip the mutex */
  bool started;
  int pending;
} worker = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, HY_LIST_INIT(worker.waiting),
            .finished = HY_LIST_INIT(worker.finished)};

static hy_task *take(hy_link *list) {
  hy_link *first = list->next;
  hy_list_remove(first);
  return HY_CONTAINER(first, hy_task, link);
}

static void *work(void *unused) {
  pthread_mutex_lock(&worker.mutex);
  while (!hy_threads_ending()) {
    if (hy_list_empty(&worker.waiting)) {
      pthread_cond_wait(&worker.wake, &worker.mutex);
      continue;
    }
    hy_task *task = take(&worker.waiting);
    pthread_mutex_unlock(&worker.mutex);
    task->outcome = MPI_SUCCESS;
    hy_error_note(&task->outcome, &task->cause, task->run(task));
    pthread_mutex_lock(&worker.mutex);
    hy_list_append(&worker.finished, &task->link);
    __atomic_add_fetch(&worker.finished_count, 1, __ATOMIC_RELAXED);
    hy_bell_ring(hy_own_bell);
  }
  pthread_mutex_unlock(&worker.mutex);
  return unused;
}

static void wake(void) {
  pthread_mutex_lock(&worker.mutex);
  pthread_cond_signal(&worker.wake);
  pthread_mutex_unlock(&worker.mutex);
}

static bool collect(void);
static hy_poller poller = {.poll = collect};

static bool collect(void) {
  if (__atomic_load_n(&worker.finished_count, __ATOMIC_RELAXED) == 0) return false;
  pthread_mutex_lock(&worker.mutex);
  hy_task *task = take(&worker.finished);
  __atomic_sub_fetch(&worker.finished_count, 1, __ATOMIC_RELAXED);
  pthread_mutex_unlock(&worker.mutex);
  if (--worker.pending == 0) hy_poller_remove(&poller);
  task->done->run(task->done, hy_error_recall(task->outcome, &task->cause));
  return true;
}

int hy_task_start(hy_task *task, bool background, hy_completion *done) {
  if (background && !worker.started) worker.started = hy_thread_start_lasting("halyard-io", work, wake) == 0;
  if (!background || !worker.started) return task->run(task);
  task->done = done;
  worker.pending++;
  hy_poller_add(&poller);
  pthread_mutex_lock(&worker.mutex);
  hy_list_append(&worker.waiting, &task->link);
  pthread_mutex_unlock(&worker.mutex);
  pthread_cond_signal(&worker.wake);
  return HY_PENDING;
}
