#include "coll/schedule.h"

#include <stdlib.h>

#include "coll/state.h"
#include "runtime/base/error.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/lock.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/memory/memory.h"

enum {
  BLOCK_BYTES = 4096, /* a schedule and its first steps */
  GROWTH_BYTES = 16 * 1024,
  /* Loads of a shared flag between polls of everything else. */
  SPINS = 128,
  FIRST_BLOCKING_SPINS = 2048,
  SERVING_SPINS = 8,
};

typedef struct hy_owned {
  struct hy_owned *next;
  void (*release)(void *thing);
  void *thing;
} hy_owned;

void hy_schedule_grow(hy_schedule *schedule, size_t bytes) {
  size_t head = (size_t)hy_round_up(sizeof(hy_owned), 16), total = head + bytes + GROWTH_BYTES;
  hy_owned *block = malloc(total);
  if (block == NULL) hy_fatal("out of memory for the steps of a collective operation");
  *block = (hy_owned){schedule->built.owned, free, block};
  schedule->built.owned = block;
  schedule->built.room = (char *)block + head;
  schedule->built.room_end = (char *)block + total;
}

void hy_schedule_own(hy_schedule *schedule, void (*release)(void *), void *thing) {
  hy_owned *owned = hy_schedule_allocate(schedule, sizeof *owned);
  *owned = (hy_owned){schedule->built.owned, release, thing};
  schedule->built.owned = owned;
}

void hy_schedule_release_object(void *object) { hy_object_release(object); }

/* Going on without memory or a working GPU would hand the other ranks wrong data, and stopping would leave
 * them waiting. */
void hy_schedule_fail(hy_schedule *schedule, int err) {
  bool alone = schedule->comm->size == 1 && schedule->comm->remote_group == NULL;
  if ((err == MPI_ERR_NO_MEM || err == MPI_ERR_OTHER) && !alone && !schedule->shares_outcome) {
    char cause[MPI_MAX_ERROR_STRING];
    hy_error_cause(err, cause, sizeof cause);
    hy_fatal("a collective operation cannot go on: %s", cause);
  }
  schedule->err = err;
  schedule->cause = hy_error_keep(err);
}

static void release_owned(hy_schedule *schedule, const hy_owned *kept) {
  while (schedule->built.owned != kept) {
    hy_owned *owned = schedule->built.owned;
    schedule->built.owned = owned->next;
    owned->release(owned->thing);
  }
}

void hy_schedule_discard(hy_schedule *schedule) {
  hy_pool_release(&hy_coll_state_of(schedule->comm)->schedules, schedule);
}

/* The communicator goes last, as its end discards the schedules kept for it. */
static void destroy(hy_object *object) {
  hy_schedule *schedule = (hy_schedule *)object;
  hy_comm *comm = schedule->comm;
  if (schedule->keep != NULL && schedule->built.owned == NULL && schedule->err == MPI_SUCCESS) {
    schedule->keep(schedule);
  } else {
    release_owned(schedule, NULL);
    hy_schedule_discard(schedule);
  }
  hy_object_release(&comm->scope.object);
}

static void watch(hy_schedule *schedule) {
  if (schedule->polled) return;
  schedule->polled = true;
  hy_coll_state *state = hy_coll_state_of(schedule->comm);
  hy_list_append(&state->polled, &schedule->poll);
  hy_worker_add_poller(schedule->comm->scope.worker, &state->poller);
}

static void unwatch(hy_schedule *schedule) {
  if (!schedule->polled) return;
  schedule->polled = false;
  hy_list_remove(&schedule->poll);
}

static bool is_first_in_queue(const hy_schedule *schedule) {
  return schedule->queue == NULL || schedule->queue->next == &schedule->queue_link;
}

static void finish(hy_schedule *schedule) {
  if (schedule->queue != NULL) {
    hy_list_remove(&schedule->queue_link);
    if (!hy_list_empty(schedule->queue)) watch(HY_CONTAINER(schedule->queue->next, hy_schedule, queue_link));
  }
  hy_request_complete(&schedule->request, hy_error_recall(schedule->err, &schedule->cause));
}

static void run_steps(hy_schedule *schedule) {
  for (hy_step *step = *schedule->cursor; step != NULL; step = step->next) {
    if (step->fenced && schedule->pending > 0 && !schedule->repeating) break;
    int outcome = step->run(schedule, step);
    schedule->repeating = outcome == HY_AGAIN;
    if (schedule->repeating) break;
    hy_schedule_note(schedule, outcome);
    schedule->cursor = &step->next;
    schedule->moved = true;
  }
}

/* Others may be waiting for this process to serve them, as a window's origins do. */
static int spins_for(int wanted) {
  if (hy_tuning.oversubscribed) return 0;
  return hy_thread.locking || hy_progress_thread_is_held() ? SERVING_SPINS : wanted;
}

/* Returns whether it got further. The schedule may be gone afterwards. */
static bool advance(hy_schedule *schedule) {
  if (schedule->advancing) return false;
  schedule->advancing = true;
  schedule->moved = false;
  run_steps(schedule);
  schedule->advancing = false;
  if (schedule->repeating) {
    schedule->spins = spins_for(SPINS);
    watch(schedule);
    return schedule->moved;
  }
  unwatch(schedule);
  if (schedule->pending == 0) finish(schedule);
  return true;
}

static void step_done(hy_completion *completion, int err) {
  hy_schedule *schedule = HY_CONTAINER(completion, hy_schedule, step_done);
  hy_schedule_note(schedule, err);
  if (--schedule->pending == 0 && is_first_in_queue(schedule)) advance(schedule);
}

static bool poll_schedules(hy_poller *poller) {
  hy_coll_state *state = HY_CONTAINER(poller, hy_coll_state, poller);
  if (hy_list_empty(&state->polled)) {
    hy_poller_remove(&state->poller);
    return false;
  }
  if (state->polling) return false; /* a user's op has called MPI */
  state->polling = true;
  /* Advancing one schedule may end others, so they are taken from the front, up to a marker. */
  bool moved = false;
  hy_list_append(&state->polled, &state->marker);
  while (state->polled.next != &state->marker) {
    hy_schedule *schedule = HY_CONTAINER(state->polled.next, hy_schedule, poll);
    unwatch(schedule);
    moved |= advance(schedule);
  }
  hy_list_remove(&state->marker);
  state->polling = false;
  return moved;
}

hy_coll_state *hy_coll_state_create(hy_worker *worker) {
  hy_coll_state *state = worker->parts[HY_PART_COLLECTIVES] = hy_allocate_lines_or_abort(sizeof *state);
  state->schedules = (hy_pool)HY_POOL_INIT(BLOCK_BYTES);
  state->poller.poll = poll_schedules;
  hy_list_init(&state->polled);
  return state;
}

static HY_NOINLINE void wait_for_devices(hy_schedule *schedule) {
  for (uint64_t rest = schedule->devices; rest != 0; rest &= rest - 1) {
    hy_memory memory = {HY_MEMORY_DEVICE, (uint8_t)__builtin_ctzll(rest)};
    hy_schedule_note(schedule, hy_memory_order(memory, &schedule->step_done));
  }
  if (schedule->first != NULL) schedule->first->fenced = true;
}

static void launch(hy_schedule *schedule, int spins) {
  schedule->spins = spins_for(spins);
  schedule->cursor = &schedule->first;
  if (HY_UNLIKELY(schedule->devices != 0) && !schedule->comm->gpu_synchronized) wait_for_devices(schedule);
  if (schedule->queue != NULL) hy_list_append(schedule->queue, &schedule->queue_link);
  if (is_first_in_queue(schedule)) advance(schedule);
}

/* Drops what the last run added. */
static inline void rewind_steps(hy_schedule *schedule) {
  if (HY_LIKELY(schedule->built.room == schedule->at_start.room)) return;
  release_owned(schedule, schedule->at_start.owned);
  schedule->built = schedule->at_start;
  *schedule->built.tail = NULL;
}

static HY_FLATTEN int restart(hy_request *request) {
  hy_schedule *schedule = (hy_schedule *)request;
  if (schedule->at_start.tail == NULL) schedule->at_start = schedule->built;
  rewind_steps(schedule);
  schedule->err = MPI_SUCCESS;
  schedule->shares_outcome = false;
  launch(schedule, SPINS);
  return MPI_SUCCESS;
}

static void describe(const hy_request *request, hy_stall *about) {
  const hy_schedule *schedule = (const hy_schedule *)request;
  about->kind = HY_STALL_COLLECTIVE;
  about->comm = schedule->comm;
  about->tag = schedule->number;
}

static const hy_request_kind single_kind = {.name = "collective", .describe = describe};
static const hy_request_kind persistent_kind = {
    .name = "persistent collective", .start = restart, .describe = describe};

int hy_schedule_create(hy_comm *comm, bool persistent, size_t bytes, hy_schedule **out) {
  hy_coll_state *state = hy_coll_state_of(comm);
  hy_schedule *schedule = hy_pool_acquire(&state->schedules);
  if (HY_UNLIKELY(schedule == NULL)) return hy_fail_memory("a collective operation");
  hy_request_init(&schedule->request, persistent ? &persistent_kind : &single_kind, &comm->scope, destroy);
  schedule->comm = comm;
  schedule->number = -1;
  schedule->exact = true;
  schedule->short_block = HY_SHORT_FAILS;
  schedule->cancelled = false;
  schedule->on_gpus = schedule->in_stream = false;
  schedule->board = NULL;
  schedule->queue = NULL;
  schedule->devices = 0;
  schedule->step_done.run = step_done;
  schedule->fence = schedule->shares_outcome = schedule->advancing = schedule->repeating = schedule->polled =
      false;
  schedule->err = MPI_SUCCESS;
  schedule->pending = 0;
  schedule->first = NULL;
  char *block = (char *)schedule;
  schedule->built =
      (hy_schedule_extent){&schedule->first, block + hy_round_up(bytes, 16), block + BLOCK_BYTES, NULL};
  schedule->at_start.tail = NULL;
  schedule->keep = NULL;
  *out = schedule;
  return MPI_SUCCESS;
}

void hy_schedule_keep(hy_schedule *schedule, void (*keep)(hy_schedule *)) {
  schedule->keep = keep;
  schedule->at_start = schedule->built;
}

void hy_schedule_revive(hy_schedule *schedule) {
  hy_request_init(&schedule->request, &single_kind, &schedule->comm->scope, destroy);
  rewind_steps(schedule);
}

void hy_schedule_start(hy_schedule *schedule) {
  hy_request_activate(&schedule->request);
  launch(schedule, SPINS);
}

int hy_schedule_run(hy_schedule *schedule) {
  hy_request_activate(&schedule->request);
  launch(schedule, FIRST_BLOCKING_SPINS);
  if (!schedule->request.done) {
    hy_stall about = {0};
    describe(&schedule->request, &about);
    HY_WAIT_ABOUT(&about, schedule->request.done);
  }
  int err = hy_error_recall(schedule->err, &schedule->cause);
  hy_object_release(&schedule->request.object);
  return err;
}
