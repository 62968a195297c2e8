/* Numbers a communicator's collectives, gives them their board, and starts them in one of the three forms. */
#include <stdlib.h>

#include "coll/calls/inspect.h"
#include "coll/calls/recent.h"
#include "coll/calls/sizes.h"
#include "coll/device/vote.h"
#include "coll/node/board.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/inspect.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/lock.h"

/* A board costs as much as dozens of short collectives, so a communicator gets one once it has seen some use.
 */
enum { CALLS_BEFORE_BOARD = 32, CALLS_BEFORE_WORLD_BOARD = 2 };

typedef enum call_form { BLOCKING, NONBLOCKING, PERSISTENT, PERSISTENT_ALONE } call_form;

/* Collectives that all ranks call in one order. Programs call MPI_Ibarrier before another collective on one
 * rank and after it on the next, which Open MPI and MPICH allow, so those barriers are a sequence of their
 * own. */
typedef struct sequence {
  uint64_t context, calls;
  uint64_t board_call; /* the call that sets the board up; UINT64_MAX if none will */
  int64_t unplanned;   /* calls that wait for the board before they are planned */
  hy_board board;
} sequence;

typedef struct comm_state {
  hy_extension extension;
  hy_comm *comm;
  bool uses_boards;
  hy_vote_history history;
  hy_team team, remote;
  sequence main, barriers;
} comm_state;

static inline sequence *sequence_of(comm_state *state, hy_coll_kind kind, call_form form) {
  return kind == HY_COLL_BARRIER && form == NONBLOCKING ? &state->barriers : &state->main;
}

static void init_sequence(sequence *self, const comm_state *state, uint64_t context) {
  self->context = context;
  self->calls = self->unplanned = 0;
  self->board_call = state->comm == hy_comm_world ? CALLS_BEFORE_WORLD_BOARD : CALLS_BEFORE_BOARD;
  if (hy_settings.shared_collectives == HY_SHARED_ALWAYS) self->board_call = 0;
  if (!state->uses_boards) self->board_call = UINT64_MAX;
  hy_board_init(&self->board);
}

static void destroy_state(hy_extension *extension) {
  comm_state *state = (comm_state *)extension;
  hy_recent_forget(state->comm);
  hy_board_deinit(&state->main.board);
  hy_board_deinit(&state->barriers.board);
  hy_vote_history_deinit(&state->history);
  free(state);
}

static HY_COLD int create_state(hy_comm *comm) {
  comm_state *state = malloc(sizeof *state);
  if (state == NULL) return hy_fail_memory("a communicator's collectives");
  int err = hy_team_init(&state->team, comm->group);
  if (err != MPI_SUCCESS) {
    free(state);
    return err;
  }
  state->extension.destroy = destroy_state;
  state->comm = comm;
  state->uses_boards = hy_settings.shared_collectives != HY_SHARED_NEVER && comm->remote_group == NULL &&
                       hy_team_node(&state->team) != NULL;
  if (comm->remote_group != NULL) hy_team_init_remote(&state->remote, comm->remote_group);
  hy_vote_history_init(&state->history, comm, &state->team);
  init_sequence(&state->main, state, comm->context);
  init_sequence(&state->barriers, state, hy_context_derive_beside(HY_DOMAIN_BARRIERS, comm->context, 0));
  comm->extensions[HY_COMM_COLLECTIVES] = &state->extension;
  return MPI_SUCCESS;
}

/* A persistent request may outlive any number of tags, so it has a context of its own. */
static void take_number(hy_schedule *schedule, sequence *order, call_form form) {
  uint64_t context = order->context, number = order->calls++;
  schedule->context =
      (form >= PERSISTENT ? hy_context_derive_beside(HY_DOMAIN_PERSISTENT, context, number) : context) |
      HY_STREAM_COLLECTIVE;
  schedule->tag = (int)(number % (1U << 30)) * 2;
  schedule->number = (int)(schedule->comm->collectives++ % HY_STALL_NUMBERS);
}

static inline void number_call(hy_collective *self, comm_state *state, call_form form) {
  take_number(&self->schedule, sequence_of(state, self->kind, form), form);
  if (self->kind == HY_COLL_BARRIER) return;
  hy_stall_keep_size(state->comm->context, self->schedule.number, self->sizes);
  hy_thread.bytes += self->profiled_bytes;
}

/* A board that carries the whole call carries each block's size too, so no rank waits for one that is absent.
 */
static inline int64_t sizes_of(const hy_collective *self, const comm_state *state, call_form form) {
  if (HY_LIKELY(self->common_bytes >= 0) && self->kind != HY_COLL_REDUCE_SCATTER) return self->common_bytes;
  bool on_board = form < PERSISTENT && state->team.on_node && state->main.board.state == HY_BOARD_READY &&
                  !hy_coll_reduces(self->kind) && !(self->in_place && self->kind >= HY_COLL_ALLTOALL);
  return on_board ? HY_STALL_NO_SIZE : hy_coll_summarize_sizes(self);
}

static HY_COLD int set_up_board(hy_comm *comm, comm_state *state, sequence *order, hy_board *board,
                                bool wait) {
  hy_schedule *setup = NULL;
  int err = hy_schedule_create(comm, false, sizeof *setup, &setup);
  if (err != MPI_SUCCESS) return err;
  take_number(setup, order, NONBLOCKING);
  hy_board_plan_setup(setup, &state->team, board);
  if (wait) return hy_schedule_run(setup);
  hy_schedule_start(setup);
  hy_object_release(&setup->request.object);
  return MPI_SUCCESS;
}

static void release_board(void *board) { hy_board_deinit(board); }

static HY_COLD int give_own_board(hy_collective *self, comm_state *state) {
  if (!state->uses_boards || (hy_coll_among_neighbors(self->kind) && !state->team.on_node))
    return MPI_SUCCESS;
  hy_board *board = hy_schedule_allocate(&self->schedule, sizeof *board);
  hy_board_init(board);
  hy_schedule_own(&self->schedule, release_board, board);
  int err = set_up_board(self->schedule.comm, state, &state->main, board, true);
  if (board->state == HY_BOARD_READY) self->board = board;
  return err;
}

static int plan_after_setup(hy_schedule *schedule, void *argument) {
  hy_collective *self = (hy_collective *)schedule;
  sequence *order = argument;
  order->unplanned--;
  if (order->board.state == HY_BOARD_READY) self->board = &order->board;
  hy_collective_plan(self);
  return MPI_SUCCESS;
}

/* With messages, an alltoall would make a ring for each pair of ranks, so among many it does not wait for its
 * turn. */
static bool is_board_due(const sequence *order, const hy_collective *call) {
  if (order->board_call == UINT64_MAX) return false;
  const hy_team *team = call->team;
  return order->calls >= order->board_call ||
         (call->kind >= HY_COLL_ALLTOALL && call->kind <= HY_COLL_ALLTOALLW &&
          (team->levels != NULL ? team->levels->widest : team->size) > HY_FEW_RANKS);
}

static int plan(hy_collective *self, comm_state *state, call_form form) {
  hy_schedule *schedule = &self->schedule;
  sequence *order = sequence_of(state, self->kind, form);
  hy_board *board = &order->board;
  /* A board serves one operation at a time, which would keep those across nodes from overlapping. */
  bool uses_board = form == BLOCKING || (form == NONBLOCKING && state->team.on_node);
  int err = MPI_SUCCESS;
  if (HY_UNLIKELY(is_board_due(order, self)) && uses_board) {
    order->board_call = UINT64_MAX;
    err = set_up_board(schedule->comm, state, order, board, false);
  }
  if (form == PERSISTENT && err == MPI_SUCCESS) err = give_own_board(self, state);
  if (err != MPI_SUCCESS) return err;
  self->sizes = sizes_of(self, state, form);
  number_call(self, state, form);
  if (form >= PERSISTENT) hy_stall_keep_persistent_size(state->comm->context, schedule->number, self->sizes);
  if (uses_board && HY_UNLIKELY(board->state == HY_BOARD_PENDING || order->unplanned > 0)) {
    order->unplanned++;
    schedule->queue = &board->queue;
    hy_step_call(schedule, plan_after_setup, order);
    return MPI_SUCCESS;
  }
  if (uses_board && board->state == HY_BOARD_READY) self->board = board;
  hy_collective_plan(self);
  return schedule->err;
}

static HY_NOINLINE int build(const hy_coll_call *call, call_form form, hy_coll_adapter *adapter,
                             hy_schedule **out) {
  hy_comm *comm = call->comm;
  int err = HY_LIKELY(comm->extensions[HY_COMM_COLLECTIVES] != NULL) ? MPI_SUCCESS : create_state(comm);
  if (err == MPI_SUCCESS) err = hy_schedule_create(comm, form >= PERSISTENT, sizeof(hy_collective), out);
  if (err != MPI_SUCCESS) return err;
  comm_state *state = (comm_state *)comm->extensions[HY_COMM_COLLECTIVES];
  hy_collective *self = (hy_collective *)*out;
  self->team = &state->team;
  self->remote = comm->remote_group != NULL ? &state->remote : NULL;
  self->history = &state->history;
  self->board = NULL;
  self->blocking = form == BLOCKING;
  self->persistent = form >= PERSISTENT;
  self->may_wait = form == PERSISTENT;
  err = hy_collective_describe(self, call);
  self->profiled_bytes = 0;
  if (HY_UNLIKELY(hy_inspecting) && err == MPI_SUCCESS) hy_coll_inspect(self, form >= PERSISTENT);
  if (err == MPI_SUCCESS && adapter != NULL) err = adapter->adapt(adapter, self);
  if (err == MPI_SUCCESS) err = plan(self, state, form);
  const sequence *order = sequence_of(state, call->kind, form);
  bool settled =
      order->board_call == UINT64_MAX && order->board.state != HY_BOARD_PENDING && order->unplanned == 0;
  /* A repeat is not inspected. */
  if (err == MPI_SUCCESS && form < PERSISTENT && settled && !hy_inspecting) hy_recent_offer(self, call);
  if (err != MPI_SUCCESS) hy_object_release(&self->schedule.request.object);
  return err;
}

static inline int prepare(const hy_coll_call *call, call_form form, hy_schedule **out) {
  comm_state *state = (comm_state *)call->comm->extensions[HY_COMM_COLLECTIVES];
  hy_collective *kept = state != NULL ? hy_recent_take(call, form == BLOCKING) : NULL;
  if (kept == NULL) return build(call, form, NULL, out);
  *out = &kept->schedule;
  number_call(kept, state, form);
  return MPI_SUCCESS;
}

HY_FLATTEN int hy_coll_run(const hy_coll_call *call) {
  hy_schedule *schedule = NULL;
  int err = prepare(call, BLOCKING, &schedule);
  return err == MPI_SUCCESS ? hy_schedule_run(schedule) : err;
}

HY_FLATTEN int hy_coll_start(const hy_coll_call *call, hy_request **out) {
  hy_schedule *schedule = NULL;
  int err = prepare(call, NONBLOCKING, &schedule);
  if (err != MPI_SUCCESS) return err;
  hy_schedule_start(schedule);
  *out = &schedule->request;
  return MPI_SUCCESS;
}

static int init(const hy_coll_call *call, call_form form, hy_coll_adapter *adapter, hy_request **out) {
  hy_schedule *schedule = NULL;
  int err = build(call, form, adapter, &schedule);
  if (err == MPI_SUCCESS) *out = &schedule->request;
  return err;
}

int hy_coll_init(const hy_coll_call *call, hy_coll_adapter *adapter, hy_request **out) {
  return init(call, PERSISTENT, adapter, out);
}

int hy_coll_init_alone(const hy_coll_call *call, hy_coll_adapter *adapter, hy_request **out) {
  return init(call, PERSISTENT_ALONE, adapter, out);
}
