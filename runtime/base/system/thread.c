#include "runtime/base/system/thread.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"

typedef struct lasting {
  pthread_t thread;
  pid_t process; /* a child made by fork has the record, and not the thread */
  void (*wake)(void);
  struct lasting *next;
} lasting;

static lasting *lasting_threads;
static bool ending;

int hy_thread_start_joinable(const char *name, void *(*run)(void *), void *argument, pthread_t *thread) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int failure = pthread_create(thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure != 0) return hy_fail(MPI_ERR_OTHER, "cannot start the thread %s: %s", name, strerror(failure));
  pthread_setname_np(*thread, name);
  return MPI_SUCCESS;
}

int hy_thread_start_lasting(const char *name, void *(*run)(void *), void (*wake)(void)) {
  lasting *record = malloc(sizeof *record);
  if (record == NULL) return hy_fail_memory("the record of a thread");
  *record = (lasting){.process = getpid(), .wake = wake};
  int err = hy_thread_start_joinable(name, run, NULL, &record->thread);
  if (err != MPI_SUCCESS) {
    free(record);
    return err;
  }
  /* Releases the record to hy_threads_end. */
  while (!__atomic_compare_exchange_n(&lasting_threads, &record->next, record, true, __ATOMIC_RELEASE,
                                      __ATOMIC_RELAXED)) {
  }
  return MPI_SUCCESS;
}

/* Sequentially consistent, so that a thread either sees the flag or sleeps before it is woken. */
bool hy_threads_ending(void) { return __atomic_load_n(&ending, __ATOMIC_SEQ_CST); }

void hy_threads_end(void) {
  __atomic_store_n(&ending, true, __ATOMIC_SEQ_CST);
  lasting *record = __atomic_exchange_n(&lasting_threads, NULL, __ATOMIC_ACQUIRE);
  for (lasting *next = NULL; record != NULL; record = next) {
    if (record->process == getpid()) {
      record->wake();
      pthread_join(record->thread, NULL);
    }
    next = record->next;
    free(record);
  }
}
