#include "runtime/base/system/thread.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "runtime/base/error.h"

int hy_thread_start(const char *name, void *(*run)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  int failure = pthread_create(&thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (failure != 0) return hy_fail(MPI_ERR_OTHER, "cannot start the thread %s: %s", name, strerror(failure));
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return MPI_SUCCESS;
}
