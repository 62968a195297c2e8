#include "gpu/memory/reaper.h"

#include <pthread.h>
#include <stdlib.h>

#include "gpu/driver.h"
#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/list.h"
#include "runtime/base/thread.h"

enum { PATIENCE_NS = 100 * 1000 * 1000 };

typedef struct remains {
  hy_link link;
  int device;
  CUdeviceptr address;
  bool mapping;
} remains;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static hy_link queue = HY_LIST_INIT(queue);
static int holds;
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
  while (holds == 0 && !hy_list_empty(&queue)) {
    remains *r = HY_CONTAINER(queue.next, remains, link);
    queue.next = r->link.next;
    queue.next->prev = &queue;
    pthread_mutex_unlock(&lock);
    give_back(r);
    free(r);
    pthread_mutex_lock(&lock);
  }
  running = stuck = false;
  pthread_cond_broadcast(&stopped);
  pthread_mutex_unlock(&lock);
  return NULL;
}

/* If no thread can be made, the next call tries again. */
static void start_if_needed(void) {
  if (running || holds > 0 || hy_list_empty(&queue)) return;
  running = hy_thread_start("halyard-free", reap, NULL) == MPI_SUCCESS;
}

static void hand_over(int device, void *address, bool mapping) {
  remains *r = hy_allocate_or_abort(sizeof *r);
  *r = (remains){.device = device, .address = (CUdeviceptr)address, .mapping = mapping};
  pthread_mutex_lock(&lock);
  hy_list_append(&queue, &r->link);
  start_if_needed();
  pthread_mutex_unlock(&lock);
}

void hy_gpu_free(int device, void *address) { hand_over(device, address, false); }
void hy_gpu_close_mapping(int device, void *address) { hand_over(device, address, true); }

static void change_holds(int change) {
  pthread_mutex_lock(&lock);
  holds += change;
  start_if_needed();
  pthread_mutex_unlock(&lock);
}

void hy_gpu_hold_frees(void) { change_holds(1); }
void hy_gpu_allow_frees(void) { change_holds(-1); }

bool hy_gpu_await_frees(void) {
  int64_t end_ns = hy_clock_ns() + PATIENCE_NS;
  struct timespec deadline = {end_ns / 1000000000, end_ns % 1000000000};
  pthread_mutex_lock(&lock);
  while (running && !stuck)
    stuck = pthread_cond_clockwait(&stopped, &lock, CLOCK_MONOTONIC, &deadline) != 0 && running;
  bool finished = !running && hy_list_empty(&queue);
  pthread_mutex_unlock(&lock);
  return finished;
}
