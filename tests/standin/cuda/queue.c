/* The GPU itself: it runs each stream in order, and as late as it can. Work runs when a caller waits for it
 * or asks about it a second time, and then only that stream and those it depends on. A thread runs the rest
 * after a delay, so that a process which only polls memory gets on too. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "tests/standin/cuda/driver.h"

enum {
  WATCHED_DELAY_NS = 20000, /* before work whose end the host may be polling for */
  IDLE_DELAY_NS = 5000000,  /* before work that nobody asks about */
  SHORTEST_NAP_NS = 50000,
  LONGEST_NAP_NS = 1000000,
};

CUstream streams;
CUcontext running_context;
static int timer = -1;
static int64_t timer_ns = INT64_MAX, last_change_ns;

int64_t now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void start_thread(void *(*run)(void *)) {
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGSEGV);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, NULL) != 0) report("cannot start a thread");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

mark queue_end(CUstream stream) { return (mark){stream, stream->submitted}; }

static bool reached(mark point) { return point.stream->finished >= point.position; }

static bool advance(mark point) {
  CUstream stream = point.stream;
  while (!reached(point) && stream->head != NULL) {
    operation *work = stream->head;
    running_context = stream->context;
    if (*counter("paused") != 0 || !work->run(work->payload)) return false;
    stream->head = work->next;
    if (stream->head == NULL) stream->tail = &stream->head;
    if (stream->head == NULL) --*counter("busy streams");
    stream->finished++;
    last_change_ns = now_ns();
    free(work);
  }
  return true;
}

/* Blocked work is tried less often the longer nothing has changed. */
static int64_t nap_ns(void) {
  return hy_min(hy_max((now_ns() - last_change_ns) / 4, SHORTEST_NAP_NS), LONGEST_NAP_NS);
}

static void wake_by(int64_t time_ns) {
  if (time_ns >= timer_ns) return;
  timer_ns = time_ns;
  struct itimerspec setting = {.it_value = {time_ns / 1000000000, time_ns % 1000000000}};
  timerfd_settime(timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

static void run_due_work(void) {
  int64_t now = now_ns(), next_ns = INT64_MAX;
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->head != NULL)
      advance(stream->due_ns <= now ? queue_end(stream) : (mark){stream, stream->watched});
  for (CUstream stream = streams; stream != NULL; stream = stream->next) {
    bool blocked = stream->due_ns <= now || stream->watched > stream->finished;
    if (stream->head != NULL) next_ns = hy_min(next_ns, blocked ? now_ns() + nap_ns() : stream->due_ns);
  }
  timer_ns = INT64_MAX;
  wake_by(next_ns);
}

static void *run_device(void *unused) {
  for (uint64_t expiries; read(timer, &expiries, sizeof expiries) > 0;) {
    pthread_mutex_lock(&driver_lock);
    run_due_work();
    pthread_mutex_unlock(&driver_lock);
  }
  return unused;
}

/* Streams are never freed and their positions never go back, so a mark stays good. */
CUstream queue_create(CUcontext context, bool blocking) {
  static uint64_t last_id;
  CUstream stream = streams;
  while (stream != NULL && !(stream->destroyed && stream->head == NULL)) stream = stream->next;
  if (stream == NULL) {
    stream = zeroed(sizeof *stream);
    stream->tail = &stream->head;
    stream->next = streams;
    streams = stream;
  }
  stream->context = context;
  stream->blocking = blocking;
  stream->destroyed = false;
  stream->id = ++last_id;
  return stream;
}

operation *operation_create(standin_work *run, const void *payload, size_t bytes) {
  operation *work = malloc(sizeof *work + bytes);
  if (work == NULL) report("out of host memory");
  *work = (operation){.run = run, .bytes = bytes};
  if (payload != NULL) memcpy(work->payload, payload, bytes);
  return work;
}

static void append(CUstream stream, operation *work) {
  if (timer < 0) {
    timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    start_thread(run_device);
  }
  last_change_ns = now_ns();
  if (stream->head == NULL) ++*counter("busy streams");
  if (stream->head == NULL) stream->due_ns = last_change_ns + IDLE_DELAY_NS;
  *stream->tail = work;
  stream->tail = &work->next;
  stream->submitted++;
  if (work->watched) stream->watched = stream->submitted;
  wake_by(work->watched ? last_change_ns + WATCHED_DELAY_NS : stream->due_ns);
}

static bool run_wait(void *point) { return advance(*(mark *)point); }

static void depend(CUstream stream, CUstream other) {
  mark end = queue_end(other);
  if (other != stream && !reached(end)) append(stream, operation_create(run_wait, &end, sizeof end));
}

/* cuda.h warns that the scheduler may serialise work whose order it cannot see, because streams share the
 * CUDA_DEVICE_MAX_CONNECTIONS hardware queues of their context. With that set, they are dealt to the queues
 * in turn, and work starts only when all that was submitted to its queue before has ended. */
static void follow_hardware_queue(CUstream stream) {
  static long queues = -1;
  if (queues < 0) queues = machine_number("CUDA_DEVICE_MAX_CONNECTIONS", 0);
  for (CUstream other = streams; other != NULL && queues > 0; other = other->next)
    if (other->context == stream->context && other->id % queues == stream->id % queues) depend(stream, other);
}

CUresult queue_submit(CUstream stream, operation *work) {
  if (stream->capture != NULL) return capture_add(stream->capture, work);
  CUresult result = capture_check_legacy(stream);
  if (result) {
    free(work);
    return result;
  }
  follow_hardware_queue(stream);
  if (stream->blocking) depend(stream, stream->context->legacy);
  if (stream == stream->context->legacy)
    for (CUstream other = streams; other != NULL; other = other->next)
      if (other->context == stream->context && other->blocking) depend(stream, other);
  append(stream, work);
  return CUDA_SUCCESS;
}

CUresult queue_wait(CUstream stream, mark after) {
  return queue_submit(stream, operation_create(run_wait, &after, sizeof after));
}

CUresult queue_query(mark point) {
  if (reached(point)) return CUDA_SUCCESS;
  if (point.stream->asked >= point.position) return advance(point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
  point.stream->asked = point.stream->submitted;
  return CUDA_ERROR_NOT_READY;
}

void queue_finish(mark point) {
  while (!advance(point)) {
    struct timespec nap = {0, nap_ns()};
    pthread_mutex_unlock(&driver_lock);
    nanosleep(&nap, NULL);
    pthread_mutex_lock(&driver_lock);
  }
}

void queue_finish_context(CUcontext context, bool blocking_only) {
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->context == context && (stream->blocking || !blocking_only)) queue_finish(queue_end(stream));
}

static bool calls_held;
static pthread_cond_t calls_allowed = PTHREAD_COND_INITIALIZER;

void queue_finish_context_alone(CUcontext context) {
  calls_held = true;
  queue_finish_context(context, false);
  calls_held = false;
  pthread_cond_broadcast(&calls_allowed);
}

void queue_await_calls(void) {
  while (calls_held) pthread_cond_wait(&calls_allowed, &driver_lock);
}

/* Host functions run on one thread, so one at a time across streams. */

typedef struct host_call {
  CUhostFn function;
  void *argument;
  bool returned;
} host_call;
static host_call *current_call;
static pthread_cond_t call_waiting = PTHREAD_COND_INITIALIZER;

static void *run_host_functions(void *unused) {
  in_host_function = true;
  pthread_mutex_lock(&driver_lock);
  for (;;) {
    while (current_call == NULL) pthread_cond_wait(&call_waiting, &driver_lock);
    pthread_mutex_unlock(&driver_lock);
    current_call->function(current_call->argument);
    pthread_mutex_lock(&driver_lock);
    current_call->returned = true;
    current_call = NULL;
    run_due_work();
  }
  return unused;
}

static bool run_host_call(void *payload) {
  static bool started;
  host_call *call = payload;
  if (call->returned || current_call != NULL) return call->returned;
  if (!started) start_thread(run_host_functions);
  started = true;
  current_call = call;
  pthread_cond_signal(&call_waiting);
  return false;
}

operation *operation_calling(CUhostFn function, void *argument) {
  operation *work =
      operation_create(run_host_call, &(host_call){function, argument, false}, sizeof(host_call));
  work->watched = true;
  return work;
}
