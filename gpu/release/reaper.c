#include "gpu/release/reaper.h"

#include <pthread.h>
#include <stdlib.h>

#include "gpu/driver.h"
#include "gpu/memory/kind.h"
#include "gpu/release/delay.h"
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/system/thread.h"

enum { PATIENCE_NS = 100 * 1000 * 1000, SECOND_NS = 1000 * 1000 * 1000 };

typedef struct remains {
  hy_link link;
  int device;
  CUdeviceptr address;
  bool mapping;
} remains;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static hy_link queue = HY_LIST_INIT(queue);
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

/* Once the application has gone on, it may have queued work that the next call would wait for. */
void hy_reaper_run_here(void) {
  pthread_mutex_lock(&lock);
  while (hy_device_holds == 0 && !stuck && !hy_list_empty(&queue)) {
    remains *r = HY_CONTAINER(queue.next, remains, link);
    queue.next = r->link.next;
    queue.next->prev = &queue;
    pthread_mutex_unlock(&lock);
    give_back(r);
    free(r);
    pthread_mutex_lock(&lock);
  }
  pthread_mutex_unlock(&lock);
}

static void *reap(void *unused) {
  hy_gpu_delay *delay = hy_gpu_delay_begin("releasing device memory",
                                           "No kernel may wait for an MPI call while device memory is freed "
                                           "through MPI, or with HALYARD_GPU_RELEASE=early.");
  hy_reaper_run_here();
  hy_gpu_delay_end(delay);
  pthread_mutex_lock(&lock);
  running = stuck = false;
  pthread_cond_signal(&stopped);
  pthread_mutex_unlock(&lock);
  return unused;
}

/* With the lock held. */
static void await_stop(void) {
  int64_t end_ns = hy_clock_ns() + PATIENCE_NS;
  struct timespec deadline = {end_ns / SECOND_NS, end_ns % SECOND_NS};
  while (running && !stuck)
    if (pthread_cond_clockwait(&stopped, &lock, CLOCK_MONOTONIC, &deadline) != 0) stuck = running;
}

/* Beside a helper, the application could queue work between the look at its stream and the call. */
static bool may_start(bool insist) {
  return !running && hy_device_holds == 0 && !hy_helper_is_running_this() &&
         (insist || hy_gpu_in_all_contexts(hy_gpu_default_stream_idle));
}

bool hy_reaper_ready(void) {
  pthread_mutex_lock(&lock);
  bool ready = may_start(false);
  pthread_mutex_unlock(&lock);
  return ready;
}

bool hy_reaper_run(bool insist) {
  pthread_mutex_lock(&lock);
  if (!hy_list_empty(&queue) && may_start(insist))
    running = hy_thread_start("halyard-free", reap, NULL) == MPI_SUCCESS;
  await_stop();
  bool finished = !running && hy_list_empty(&queue);
  pthread_mutex_unlock(&lock);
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
