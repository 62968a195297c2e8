#include "gpu/release/reaper.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/driver.h"
#include "gpu/memory/kind.h"
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/system/thread.h"
#include "runtime/job/job.h"

enum { PATIENCE_NS = 100 * 1000 * 1000, RETRY_NS = 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };

typedef struct remains {
  hy_link link;
  int device;
  CUdeviceptr address;
  bool mapping;
} remains;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static hy_link queue = HY_LIST_INIT(queue);
static int64_t retry_at_ns;
static uint64_t runs; /* of the thread, that have ended */
static bool running;
static bool stuck; /* a wait for this run of the thread has already run out */

static void give_back(const remains *r) {
  /* The application may have reset the device, which took everything with it. */
  if (!hy_gpu_has_context(r->device) || hy_gpu_push(r->device) != MPI_SUCCESS) return;
  if (r->mapping)
    hy_cuda.cuIpcCloseMemHandle(r->address);
  else
    hy_cuda.cuMemFree(r->address);
  hy_gpu_pop();
}

static void *reap(__attribute__((unused)) void *unused) {
  pthread_mutex_lock(&lock);
  while (hy_device_holds == 0 && !hy_list_empty(&queue)) {
    remains *r = HY_CONTAINER(queue.next, remains, link);
    queue.next = r->link.next;
    queue.next->prev = &queue;
    pthread_mutex_unlock(&lock);
    give_back(r);
    free(r);
    pthread_mutex_lock(&lock);
  }
  running = stuck = false;
  runs++;
  pthread_cond_broadcast(&stopped);
  pthread_mutex_unlock(&lock);
  return NULL;
}

/* With the lock held. Returns whether this run of the thread has ended. */
static bool await_stop(int64_t limit_ns) {
  int64_t end_ns = hy_clock_ns() + limit_ns;
  struct timespec deadline = {end_ns / SECOND_NS, end_ns % SECOND_NS};
  uint64_t run = runs;
  while (running && runs == run)
    if (pthread_cond_clockwait(&stopped, &lock, CLOCK_MONOTONIC, &deadline) != 0) break;
  return !running || runs != run;
}

/* On a thread, because the application's may be held up in a CUDA call, where it tells mpirun nothing. */
static void *explain_delay(void *unused) {
  int64_t seconds = hy_min(hy_settings.stall_seconds, INT32_MAX);
  pthread_mutex_lock(&lock);
  if (!await_stop(seconds * SECOND_NS))
    dprintf(STDERR_FILENO,
            "halyard: rank %d: releasing device memory has waited %d s for the GPU, and holds up other CUDA "
            "calls. No kernel may wait for an MPI call while device memory is freed through MPI, or with "
            "HALYARD_GPU_RELEASE=early.\n",
            hy_job.rank, (int)seconds);
  pthread_mutex_unlock(&lock);
  return unused;
}

/* Beside a helper, the application could queue work between the look at its stream and the call. */
static bool may_start(void) {
  return !running && hy_device_holds == 0 && !hy_helper_is_running_this() &&
         hy_gpu_in_all_contexts(hy_gpu_default_stream_idle);
}

bool hy_reaper_ready(void) {
  pthread_mutex_lock(&lock);
  bool ready = hy_list_empty(&queue) && may_start();
  pthread_mutex_unlock(&lock);
  return ready;
}

static bool poll_queue(void) {
  if (hy_clock_ns() >= retry_at_ns) hy_reaper_run();
  return false;
}
static hy_poller poller = {.poll = poll_queue};

void hy_reaper_run_here(void) { reap(NULL); }

bool hy_reaper_run(void) {
  pthread_mutex_lock(&lock);
  if (!hy_list_empty(&queue) && may_start())
    running = hy_thread_start("halyard-free", reap, NULL) == MPI_SUCCESS;
  if (!stuck && !await_stop(PATIENCE_NS)) {
    stuck = true;
    if (hy_settings.stall_seconds > 0) hy_thread_start("halyard-delay", explain_delay, NULL);
  }
  bool finished = !running && hy_list_empty(&queue);
  pthread_mutex_unlock(&lock);
  (finished ? hy_poller_remove : hy_poller_add)(&poller);
  retry_at_ns = finished ? 0 : hy_clock_ns() + RETRY_NS;
  return finished;
}

static void hand_over(int device, void *address, bool mapping) {
  remains *r = hy_allocate_or_abort(sizeof *r);
  *r = (remains){.device = device, .address = (CUdeviceptr)address, .mapping = mapping};
  pthread_mutex_lock(&lock);
  hy_list_append(&queue, &r->link);
  pthread_mutex_unlock(&lock);
}

void hy_reaper_free(int device, void *address) { hand_over(device, address, false); }
void hy_reaper_close(int device, void *address) { hand_over(device, address, true); }

static void change_holds(int change) {
  pthread_mutex_lock(&lock);
  hy_device_holds += change;
  pthread_mutex_unlock(&lock);
}

void hy_gpu_hold_frees(void) { change_holds(1); }
void hy_gpu_allow_frees(void) { change_holds(-1); }
