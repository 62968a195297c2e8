#include "gpu/release/delay.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/thread.h"
#include "runtime/job/job.h"

struct hy_gpu_delay {
  sem_t ended;
  const char *activity, *advice;
};

/* Our threads take no signals, so neither wait is interrupted. */
static void *watch(void *argument) {
  hy_gpu_delay *delay = argument;
  int seconds = (int)hy_min(hy_settings.stall_seconds, INT32_MAX);
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_sec += seconds;
  if (sem_timedwait(&delay->ended, &deadline) != 0) {
    dprintf(STDERR_FILENO,
            "halyard: rank %d: %s has waited %d s for the GPU, and holds up other CUDA calls. %s\n",
            hy_job.rank, delay->activity, seconds, delay->advice);
    sem_wait(&delay->ended);
  }
  free(delay);
  return NULL;
}

hy_gpu_delay *hy_gpu_delay_begin(const char *activity, const char *advice) {
  hy_gpu_delay *delay = hy_settings.stall_seconds > 0 ? malloc(sizeof *delay) : NULL;
  if (delay == NULL) return NULL;
  *delay = (hy_gpu_delay){.activity = activity, .advice = advice};
  sem_init(&delay->ended, 0, 0);
  if (hy_thread_start("halyard-delay", watch, delay) == MPI_SUCCESS) return delay;
  free(delay);
  return NULL;
}

void hy_gpu_delay_end(hy_gpu_delay *delay) {
  if (delay != NULL) sem_post(&delay->ended);
}
