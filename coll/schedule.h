/* coll/schedule.h: a collective operation as a list of steps, and the engine that runs it.
 * Steps start in order, and run side by side until a fence. A failed step does not stop the rest, because
 * other ranks wait for them; the first error is the outcome. A lack of memory or a failed copy ends the job,
 * unless `shares_outcome` is set.
 * Ownership: a schedule is a request. It owns its steps and whatever was given to hy_schedule_own.
 * Threads:   the caller holds the lock of the communicator's worker. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/engine/progress.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

typedef struct hy_schedule hy_schedule;
typedef struct hy_step hy_step;

/* Returns the outcome; or HY_PENDING, and later runs schedule->step_done; or HY_AGAIN, to be called again
 * before any later step starts. */
enum { HY_AGAIN = -2 };
typedef int hy_step_function(hy_schedule *schedule, hy_step *step);

/* Each kind of step is a struct that starts with this. */
struct hy_step {
  hy_step *next;
  hy_step_function *run;
  bool fenced; /* it starts once all earlier steps have ended */
};

/* What a schedule has been built from so far. */
typedef struct hy_schedule_extent {
  hy_step **tail;
  char *room, *room_end;
  struct hy_owned *owned;
} hy_schedule_extent;

/* What a block that is shorter than expected means in a call whose blocks have one size. */
typedef enum hy_short_block {
  HY_SHORT_FAILS,
  HY_SHORT_FITS,
  HY_SHORT_CANCELS, /* an empty one sets `cancelled` */
} hy_short_block;

struct hy_schedule {
  hy_request request;
  hy_comm *comm;
  uint64_t context; /* with `tag`, it tells this operation's messages from all others */
  int tag;
  int number;             /* among the communicator's collectives, for the report on a hang */
  bool exact;             /* all blocks have one size; otherwise a short one always fits */
  uint8_t short_block;    /* a hy_short_block */
  bool cancelled;         /* its sends are empty and its copies do nothing: see hy_plan_lenient_scatter */
  bool on_gpus;           /* all ranks know that some have device data, for which each step costs more */
  bool in_stream;         /* a CUDA stream will run its steps, so they should need no host memory */
  struct hy_board *board; /* for the steps that are being added, or NULL: see coll/node/board.h */
  hy_link *queue;         /* if set, it runs only after the earlier schedules of this queue have ended */
  uint64_t devices;       /* a bit for each GPU whose earlier work it waits for */
  hy_completion step_done;
  int spins;           /* how often a step may load a shared flag before it returns HY_AGAIN */
  bool moved;          /* a step that returns HY_AGAIN sets this if it got further */
  bool shares_outcome; /* the remaining steps tell all ranks of a failure */

  /* The rest belongs to the engine. */
  bool fence, advancing, repeating, polled;
  int err;
  hy_cause cause;
  int pending;
  hy_step *first, **cursor;
  hy_link queue_link, poll;
  hy_schedule_extent built, at_start;
  void (*keep)(hy_schedule *self);
};

/* `bytes` is the size of a struct that starts with the schedule. The caller gets the user's reference. */
int hy_schedule_create(hy_comm *comm, bool persistent, size_t bytes, hy_schedule **out);
/* Starts a schedule that is not persistent. */
void hy_schedule_start(hy_schedule *schedule);
/* Starts it, waits, releases it and returns its outcome. */
int hy_schedule_run(hy_schedule *schedule);

/* Ends the building. When the request is freed, the schedule goes to `keep`, unless it has failed or owns
 * something. The keeper later revives it, as a new request on the same communicator, or discards it. */
void hy_schedule_keep(hy_schedule *schedule, void (*keep)(hy_schedule *));
void hy_schedule_revive(hy_schedule *schedule);
void hy_schedule_discard(hy_schedule *schedule);

/* Building. These report no failure: a lack of memory ends the job. What a
 * running step adds lasts until the next start. */
HY_COLD void hy_schedule_grow(hy_schedule *schedule, size_t bytes);

/* Uninitialised memory for bookkeeping, aligned to 16 bytes. */
static inline void *hy_schedule_allocate(hy_schedule *schedule, size_t bytes) {
  hy_schedule_extent *built = &schedule->built;
  bytes = (bytes + 15) & ~(size_t)15;
  if (HY_UNLIKELY(bytes > (size_t)(built->room_end - built->room))) hy_schedule_grow(schedule, bytes);
  built->room += bytes;
  return built->room - bytes;
}

/* Returns the step, whose own fields are uninitialised. */
static inline void *hy_schedule_add(hy_schedule *schedule, hy_step_function *run, size_t bytes) {
  hy_step *step = (hy_step *)hy_schedule_allocate(schedule, bytes);
  step->next = NULL;
  step->run = run;
  step->fenced = schedule->fence;
  schedule->fence = false;
  *schedule->built.tail = step;
  schedule->built.tail = &step->next;
  return step;
}

static inline void hy_schedule_fence(hy_schedule *schedule) { schedule->fence = true; }

void hy_schedule_own(hy_schedule *schedule, void (*release)(void *thing), void *thing);
void hy_schedule_release_object(void *object);

static inline void hy_schedule_hold(hy_schedule *schedule, hy_object *object) {
  if (HY_LIKELY(object->destroy == NULL)) return;
  hy_object_acquire(object);
  hy_schedule_own(schedule, hy_schedule_release_object, object);
}

HY_COLD void hy_schedule_fail(hy_schedule *schedule, int err);

/* For a step that starts several things: takes the return value of each. */
static inline void hy_schedule_note(hy_schedule *schedule, int outcome) {
  if (outcome == HY_PENDING) {
    schedule->pending++;
  } else if (HY_UNLIKELY(outcome != MPI_SUCCESS) && schedule->err == MPI_SUCCESS) {
    hy_schedule_fail(schedule, outcome);
  }
}
