#include "gpu/stream/trigger.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "gpu/stream/order.h"
#include "gpu/stream/user.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"
#include "runtime/engine/progress_thread.h"

/* The states of a trigger's flag. The GPU stores REACHED when it arrives. If the stream waits there, the
 * engine stores FIRED and later OPEN, and the GPU stores IDLE as it goes on. Otherwise the engine stores
 * IDLE. */
enum { IDLE, REACHED, FIRED, OPEN };
enum { FLAG_PAGE_BYTES = 64 << 10, AWAKE_NS = 5 * 1000 * 1000 };

typedef hy_trigger_flag flag;

static hy_link spare_flags = HY_LIST_INIT(spare_flags), watched = HY_LIST_INIT(watched);
static hy_link waiting = HY_LIST_INIT(waiting); /* triggers that have fired, and at which a stream waits */
/* Triggers whose graphs outlived MPI. The driver will still write to them. */
static hy_link abandoned = HY_LIST_INIT(abandoned);
static bool has_spare_core;
static int stream_count;

static bool poll_triggers(hy_poller *self);
static hy_poller poller = {.poll = poll_triggers, .arm = hy_poller_stay_awake};

/* Both orderings pair with the fences that the GPU puts around its stores and waits. */
static uint32_t read_flag(const flag *w) { return __atomic_load_n(&w->value, __ATOMIC_ACQUIRE); }
static void write_flag(flag *w, uint32_t value) { __atomic_store_n(&w->value, value, __ATOMIC_RELEASE); }

static HY_COLD int add_flags(int device) {
  flag *page = mmap(NULL, FLAG_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return hy_fail_memory("stream-ordered operations");
  int err = hy_device->pin(page, FLAG_PAGE_BYTES, hy_gpu_memory(device));
  if (err != MPI_SUCCESS) {
    munmap(page, FLAG_PAGE_BYTES);
    return err;
  }
  hy_link *oldest = spare_flags.next;
  for (size_t i = 0; i < FLAG_PAGE_BYTES / sizeof *page; i++) hy_list_append(oldest, &page[i].link);
  return MPI_SUCCESS;
}

/* A flag is spare from when its trigger opens, and can be used again once the GPU has passed. */
static int acquire_flag(int device, flag **out) {
  bool usable = !hy_list_empty(&spare_flags) && read_flag(HY_CONTAINER(spare_flags.next, flag, link)) == IDLE;
  int err = usable ? MPI_SUCCESS : add_flags(device);
  if (err != MPI_SUCCESS) return err;
  *out = HY_CONTAINER(spare_flags.next, flag, link);
  hy_list_remove(spare_flags.next);
  return MPI_SUCCESS;
}

static void release_flag(flag *spare) { hy_list_append(&spare_flags, &spare->link); }

static int find_device(CUstream handle, int *out) {
  CUcontext context = NULL;
  int err = HY_CUDA(cuStreamGetCtx, handle, &context);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuCtxPushCurrent, context);
  if (err != MPI_SUCCESS) return err;
  err = HY_CUDA(cuCtxGetDevice, out);
  hy_cuda.cuCtxPopCurrent(&context);
  return err;
}

int hy_user_stream_create(void *handle, hy_user_stream **out) {
  if (hy_gpu_count() == 0) return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "this process has no GPU");
  int device = 0;
  unsigned flags = 0;
  int err = find_device(handle, &device);
  if (err == MPI_SUCCESS) err = HY_CUDA_ON(device, cuStreamGetFlags, handle, &flags);
  if (err != MPI_SUCCESS) return err;
  hy_gpu_preload_kernels(); /* later, beside a stream that waits for the engine, it would never end */

  hy_user_stream *stream = malloc(sizeof *stream);
  if (stream == NULL) return hy_fail_memory("a stream");
  *stream =
      (hy_user_stream){.handle = handle, .device = device, .blocking = (flags & CU_STREAM_NON_BLOCKING) == 0};
  err = acquire_flag(device, &stream->waiting);
  if (err == MPI_SUCCESS && (err = acquire_flag(device, &stream->passed)) != MPI_SUCCESS)
    release_flag(stream->waiting);
  if (err != MPI_SUCCESS) {
    free(stream);
    return err;
  }
  hy_list_init(&stream->queued);
  hy_list_init(&stream->captured);
  cpu_set_t cpus;
  has_spare_core =
      !hy_tuning.oversubscribed && sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) > 1;
  stream_count++;
  *out = stream;
  return MPI_SUCCESS;
}

bool hy_user_streams_exist(void) { return stream_count > 0; }

static void destroy_stream(hy_user_stream *stream) {
  write_flag(stream->passed, IDLE);
  release_flag(stream->passed);
  release_flag(stream->waiting);
  stream_count--;
  free(stream);
}

void hy_user_stream_release(hy_user_stream *stream) {
  stream->released = true;
  if (stream->triggers == 0) destroy_stream(stream);
}

static int watch(hy_user_stream *stream) {
  int err = hy_list_empty(&watched) ? hy_progress_thread_acquire() : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  if (stream->triggers++ == 0) hy_list_append(&watched, &stream->link);
  hy_poller_add(&poller);
  return MPI_SUCCESS;
}

static void unwatch(hy_user_stream *stream) {
  if (--stream->triggers > 0) return;
  hy_list_remove(&stream->link);
  if (stream->released) destroy_stream(stream);
  if (!hy_list_empty(&watched)) return;
  hy_poller_remove(&poller);
  hy_progress_thread_release();
}

/* Whatever waits for the whole GPU, or for the default stream, would wait for the trigger. */
static void begin_wait(const hy_user_stream *stream) {
  hy_gpu_hold_frees();
  if (stream->blocking) hy_gpu_suspend_ordering(stream->device);
}

static void end_wait(const hy_user_stream *stream) {
  hy_gpu_allow_frees();
  if (stream->blocking) hy_gpu_resume_ordering(stream->device);
}

static void destroy_trigger(hy_trigger *trigger) {
  hy_user_stream *stream = trigger->stream;
  release_flag(trigger->flag);
  if (trigger->captured) hy_gpu_allow_frees();
  trigger->destroy(trigger);
  unwatch(stream);
}

static void fire(hy_trigger *trigger) {
  write_flag(trigger->flag, trigger->waits ? FIRED : IDLE);
  if (!trigger->captured) hy_list_remove(&trigger->link);
  hy_gpu_suspend_ordering(HY_GPU_ALL);
  trigger->fire(trigger);
  hy_gpu_resume_ordering(HY_GPU_ALL);
  if (trigger->waits && trigger->captured) begin_wait(trigger->stream);
  if (trigger->waits) hy_list_append(&waiting, &trigger->waiting_link);
  if (!trigger->waits && !trigger->captured) destroy_trigger(trigger);
}

static hy_trigger *trigger_at(const hy_link *link) { return HY_CONTAINER(link, hy_trigger, link); }
static bool arrived(const hy_link *link) { return read_flag(trigger_at(link)->flag) == REACHED; }

/* Notes which triggers of graphs have been reached, last first, so that none is seen without those before it.
 */
static bool note_arrivals(hy_user_stream *stream, bool waits) {
  bool any = false;
  for (hy_link *link = stream->captured.prev; link != &stream->captured; link = link->prev)
    if (trigger_at(link)->waits == waits) any |= trigger_at(link)->seen = arrived(link);
  return any;
}

static void fire_seen(hy_user_stream *stream, bool waits) {
  HY_LIST_EACH (link, &stream->captured) {
    if (trigger_at(link)->waits == waits && trigger_at(link)->seen) fire(trigger_at(link));
  }
}

/* Messages must start in stream order, so triggers must fire in it. The stream always waits at a graph's
 * first trigger. So those that it has reached since the last poll are, in this order: some of one graph at
 * which it does not wait, some queued ones, and at most one of a graph at which it waits. They are read in
 * the reverse order, so that none is seen without those before it. */
static bool poll_stream(hy_user_stream *stream) {
  bool stopped = note_arrivals(stream, true);
  bool queued = !hy_list_empty(&stream->queued) && arrived(stream->queued.next);
  bool passed = note_arrivals(stream, false);
  if (passed) fire_seen(stream, false);
  HY_LIST_EACH (link, &stream->queued) {
    if (!queued || !arrived(link)) break;
    fire(trigger_at(link));
  }
  if (stopped) fire_seen(stream, true);
  return stopped || queued || passed;
}

static void destroy_orphans(hy_user_stream *stream) {
  HY_LIST_EACH (link, &stream->captured) {
    /* The acquire pairs with `orphan`. */
    if (!__atomic_load_n(&trigger_at(link)->orphaned, __ATOMIC_ACQUIRE) ||
        read_flag(trigger_at(link)->flag) != IDLE)
      continue;
    hy_list_remove(link);
    destroy_trigger(trigger_at(link));
  }
}

/* The progress thread naps when nothing moves, which would add a nap to every step of a waiting stream. So
 * for a while after a trigger has moved it is told that something has, if it has a core besides the
 * application's. */
static bool keeps_thread_awake(bool moved) {
  static int64_t awake_until_ns;
  if (hy_thread.call != NULL || !has_spare_core) return false;
  int64_t now_ns = hy_clock_ns();
  if (moved) awake_until_ns = now_ns + AWAKE_NS;
  return now_ns < awake_until_ns;
}

static bool poll_triggers(hy_poller *self) {
  (void)self;
  bool moved = false;
  HY_LIST_EACH (link, &watched) {
    hy_user_stream *stream = HY_CONTAINER(link, hy_user_stream, link);
    stream->triggers++;
    moved |= poll_stream(stream);
    destroy_orphans(stream);
    unwatch(stream);
  }
  if (moved) hy_gpu_flush();
  HY_LIST_EACH (link, &waiting) {
    hy_trigger *trigger = HY_CONTAINER(link, hy_trigger, waiting_link);
    if (trigger->may_continue != NULL && !trigger->may_continue(trigger)) continue;
    hy_list_remove(link);
    end_wait(trigger->stream);
    write_flag(trigger->flag, OPEN);
    if (!trigger->captured) destroy_trigger(trigger);
    moved = true;
  }
  return keeps_thread_awake(moved) || moved;
}

static void orphan(void *trigger) {
  __atomic_store_n(&((hy_trigger *)trigger)->orphaned, true, __ATOMIC_RELEASE);
}

static int queue_operations(const hy_trigger *trigger) {
  uint32_t *word = &trigger->flag->value;
  CUstreamBatchMemOpParams operations[] = {hy_stream_store(word, REACHED),
                                           hy_stream_await(word, CU_STREAM_WAIT_VALUE_EQ, OPEN),
                                           hy_stream_store(word, IDLE)};
  unsigned count = trigger->waits ? HY_LENGTH(operations) : 1;
  int err = hy_user_stream_add(trigger->stream, operations, count);
  /* An acquire ends the progress thread's nap. */
  if (count > 1 && hy_progress_thread_acquire() == MPI_SUCCESS) hy_progress_thread_release();
  return err;
}

static int add_captured(hy_trigger *trigger, const hy_capture *capture) {
  hy_user_stream *stream = trigger->stream;
  trigger->waits |= capture->id != stream->last_capture;
  stream->last_capture = capture->id;
  hy_list_append(&stream->captured, &trigger->link);
  hy_gpu_hold_frees(); /* a replay may be on its way to the trigger at any time */
  int err = hy_capture_own(capture, orphan, trigger);
  return err != MPI_SUCCESS ? err : queue_operations(trigger);
}

static int add_queued(hy_trigger *trigger) {
  hy_list_append(&trigger->stream->queued, &trigger->link);
  if (trigger->waits) begin_wait(trigger->stream);
  int err = queue_operations(trigger);
  if (err == MPI_SUCCESS) return err;
  if (trigger->waits) end_wait(trigger->stream);
  hy_list_remove(&trigger->link);
  destroy_trigger(trigger);
  return err;
}

int hy_trigger_add(hy_user_stream *stream, hy_trigger *trigger) {
  hy_capture capture;
  int err = hy_user_stream_capture(stream, &capture);
  if (err == MPI_SUCCESS) err = acquire_flag(stream->device, &trigger->flag);
  if (err == MPI_SUCCESS && (err = watch(stream)) != MPI_SUCCESS) release_flag(trigger->flag);
  if (err != MPI_SUCCESS) {
    trigger->destroy(trigger);
    return err;
  }
  trigger->stream = stream;
  trigger->waits = trigger->may_continue != NULL;
  trigger->captured = capture.graph != NULL;
  trigger->orphaned = false;
  return trigger->captured ? add_captured(trigger, &capture) : add_queued(trigger);
}

static bool any_queued(void) {
  HY_LIST_EACH (link, &watched) {
    if (!hy_list_empty(&HY_CONTAINER(link, hy_user_stream, link)->queued)) return true;
  }
  return !hy_list_empty(&waiting);
}

void hy_triggers_stop(void) {
  HY_WAIT_UNTIL(!any_queued());
  HY_LIST_EACH (watch_link, &watched) {
    hy_user_stream *stream = HY_CONTAINER(watch_link, hy_user_stream, link);
    HY_LIST_EACH (link, &stream->captured) {
      hy_list_append(&abandoned, link);
      hy_gpu_allow_frees();
    }
    hy_list_init(&stream->captured);
    stream->triggers = 1; /* they all go at once */
    unwatch(stream);
  }
}
