/* The functions of coll/steps.h, which here note each step and move no data. */
#include <stdlib.h>

#include "bench/model/model.h"

enum { ROOM_BYTES = 256 << 20, BRANCH_ROOM_BYTES = 1 << 20 }; /* for the algorithms' own lists */

typedef struct recorder {
  hy_schedule schedule;
  int list;
} recorder;

recording recorded;

/* Makes room for one more element, by doubling. */
static void *extend(void *array, int count, size_t element_bytes) {
  if ((count & (count - 1)) != 0) return array;
  array = realloc(array, (size_t)hy_max(2 * (int64_t)count, 1) * element_bytes);
  if (array == NULL) fail("out of memory for the steps");
  return array;
}

void forget_steps(void) { recorded.step_count = recorded.list_count = 0; }

static hy_schedule *begin_list(char *room, size_t bytes, int rank, bool on_gpus, bool is_branch) {
  recorder *self = (recorder *)room;
  *self = (recorder){
      {.on_gpus = on_gpus, .built = {.room = room + hy_round_up(sizeof *self, 16), .room_end = room + bytes}},
      recorded.list_count};
  recorded.lists = extend(recorded.lists, recorded.list_count, sizeof *recorded.lists);
  recorded.lists[recorded.list_count++] = (step_list){rank, -1, -1, is_branch};
  return &self->schedule;
}

hy_schedule *begin_schedule(int rank, bool on_gpus) {
  static char *room;
  if (room == NULL) room = allocate(ROOM_BYTES);
  return begin_list(room, ROOM_BYTES, rank, on_gpus, false);
}

static int list_of(const hy_schedule *schedule) { return ((const recorder *)schedule)->list; }

static step *add(hy_schedule *schedule, action what, int peer, int64_t bytes) {
  step_list *list = &recorded.lists[list_of(schedule)];
  int index = recorded.step_count++;
  recorded.steps = extend(recorded.steps, index, sizeof *recorded.steps);
  recorded.steps[index] = (step){what, schedule->fence, list_of(schedule), -1, peer, 1, bytes};
  *(list->first < 0 ? &list->first : &recorded.steps[list->last].next) = index;
  list->last = index;
  schedule->fence = false;
  return &recorded.steps[index];
}

void hy_step_send(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data) {
  add(schedule, SEND, hy_team_comm_rank(team, to), data.bytes)->card_sharers =
      (int)hy_max(team->card_sharers, 1);
}

void hy_step_receive(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data) {
  add(schedule, RECEIVE, hy_team_comm_rank(team, from), data.bytes)->card_sharers =
      (int)hy_max(team->card_sharers, 1);
}

void hy_step_copy(hy_schedule *schedule, hy_buffer to, hy_buffer from) {
  if (to.bytes != from.bytes) fail("a copy has ends of different sizes");
  if (to.bytes > 0 && !hy_buffer_same(&to, &from)) add(schedule, COPY, -1, to.bytes);
}

void hy_step_copy_runs(hy_schedule *schedule, hy_runs to, hy_runs from, int64_t count, int64_t bytes) {
  (void)to, (void)from;
  add(schedule, COPY, -1, count * bytes);
}

void hy_step_combine(hy_schedule *schedule, const hy_op *op, hy_buffer out, hy_buffer left, hy_buffer right) {
  (void)op, (void)left, (void)right;
  hy_schedule_fence(schedule);
  if (out.bytes > 0) add(schedule, COMBINE, -1, out.bytes);
  hy_schedule_fence(schedule);
}

hy_schedule *hy_step_start_branch(hy_schedule *schedule) {
  add(schedule, START_BRANCH, recorded.list_count, 0);
  return begin_list(hy_schedule_allocate(schedule, BRANCH_ROOM_BYTES), BRANCH_ROOM_BYTES,
                    recorded.lists[list_of(schedule)].rank, schedule->on_gpus, true);
}

void hy_step_await_branch(hy_schedule *schedule, hy_schedule *branch) {
  add(schedule, AWAIT_BRANCH, list_of(branch), 0);
}

/* Each gets addresses of its own, which nothing reads. */
hy_buffer hy_scratch(hy_schedule *schedule, hy_memory near, int64_t count, hy_type *type) {
  static uintptr_t taken;
  (void)schedule;
  taken = taken % ((uintptr_t)1 << 60) + ((uintptr_t)1 << 32);
  return hy_buffer_in(near, (char *)taken, count, type);
}

/* Only steps on a board use the rest. */

void hy_step_call(hy_schedule *schedule, hy_step_callback *function, void *argument) {
  (void)schedule, (void)function, (void)argument;
  fail("an algorithm calls a function, whose cost is unknown");
}

void hy_step_send_now(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data) {
  hy_step_send(schedule, team, to, data);
}

void hy_step_receive_now(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data) {
  hy_step_receive(schedule, team, from, data);
}

int hy_block_mismatch(hy_schedule *schedule, int from, int64_t sent, int64_t expected) {
  (void)schedule, (void)from, (void)sent, (void)expected;
  return MPI_ERR_COUNT;
}
