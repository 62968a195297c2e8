#include "runtime/engine/events.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "runtime/base/system/streams.h"
#include "runtime/engine/work.h"

static struct {
  pthread_mutex_t mutex; /* guards starting and stopping */
  int set, stop_fd;
  bool running;
  hy_work forwarding, stopped;
} events = {PTHREAD_MUTEX_INITIALIZER, .set = -1};

static int forward(hy_work *work) {
  (void)work;
  for (struct epoll_event event = {0}; event.data.u32 == 0;) {
    if (epoll_wait(events.set, &event, 1, -1) < 0 && errno != EINTR) break;
    hy_doorbell_wake(hy_own_doorbell);
  }
  return eventfd_read(events.stop_fd, &(eventfd_t){0});
}

static bool start(void) {
  if (events.set < 0) {
    hy_reserve_standard_streams();
    events.set = epoll_create1(EPOLL_CLOEXEC);
    events.stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  }
  struct epoll_event stop = {.events = EPOLLIN, .data.u32 = 1};
  if (epoll_ctl(events.set, EPOLL_CTL_ADD, events.stop_fd, &stop) != 0 && errno != EEXIST) return false;
  events.forwarding = (hy_work){.run = forward, .series = &events};
  return hy_work_start(&events.forwarding, NULL) == HY_PENDING;
}

bool hy_events_watch(int fd) {
  pthread_mutex_lock(&events.mutex);
  bool running = events.running = events.running || start();
  pthread_mutex_unlock(&events.mutex);
  struct epoll_event once = {.events = EPOLLIN | EPOLLONESHOT};
  return running && (epoll_ctl(events.set, EPOLL_CTL_MOD, fd, &once) == 0 ||
                     epoll_ctl(events.set, EPOLL_CTL_ADD, fd, &once) == 0);
}

static int do_nothing(hy_work *work) {
  (void)work;
  return MPI_SUCCESS;
}

/* Work of the same series ends after the forwarding has. */
void hy_events_stop(void) {
  pthread_mutex_lock(&events.mutex);
  bool running = events.running;
  pthread_mutex_unlock(&events.mutex);
  if (!running) return;
  eventfd_write(events.stop_fd, 1);
  hy_blocker blocker;
  events.stopped = (hy_work){.run = do_nothing, .series = &events};
  hy_block(&blocker, hy_work_start(&events.stopped, hy_blocker_init(&blocker)));
  pthread_mutex_lock(&events.mutex);
  events.running = false;
  pthread_mutex_unlock(&events.mutex);
}
