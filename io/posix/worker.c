#include "io/posix/worker.h"

#include <pthread.h>
#include <signal.h>

static struct {
  pthread_mutex_t mutex; /* guards the lists and `stopping` */
  pthread_cond_t wake;
  hy_link waiting, finished;
  bool stopping;
  int finished_count; /* lets a poll skip the mutex */
  pthread_t thread;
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
  while (!worker.stopping) {
    if (hy_list_empty(&worker.waiting)) {
      pthread_cond_wait(&worker.wake, &worker.mutex);
      continue;
    }
    hy_task *task = take(&worker.waiting);
    pthread_mutex_unlock(&worker.mutex);
    task->outcome = task->run(task);
    pthread_mutex_lock(&worker.mutex);
    hy_list_append(&worker.finished, &task->link);
    __atomic_add_fetch(&worker.finished_count, 1, __ATOMIC_RELAXED);
    hy_bell_ring(hy_own_bell);
  }
  pthread_mutex_unlock(&worker.mutex);
  return unused;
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
  task->done->run(task->done, task->outcome);
  return true;
}

/* The thread takes none of the application's signals. */
static bool start_thread(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  worker.stopping = false;
  worker.started = pthread_create(&worker.thread, NULL, work, NULL) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (worker.started) pthread_setname_np(worker.thread, "halyard-io");
  return worker.started;
}

int hy_task_start(hy_task *task, bool background, hy_completion *done) {
  if (!background || !(worker.started || start_thread())) return task->run(task);
  task->done = done;
  worker.pending++;
  hy_poller_add(&poller);
  pthread_mutex_lock(&worker.mutex);
  hy_list_append(&worker.waiting, &task->link);
  pthread_mutex_unlock(&worker.mutex);
  pthread_cond_signal(&worker.wake);
  return HY_PENDING;
}

void hy_worker_stop(void) {
  if (!worker.started) return;
  pthread_mutex_lock(&worker.mutex);
  worker.stopping = true;
  pthread_mutex_unlock(&worker.mutex);
  pthread_cond_signal(&worker.wake);
  pthread_join(worker.thread, NULL);
  worker.started = false;
}
