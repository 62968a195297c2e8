#include "coll/steps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "coll/node/board.h"
#include "runtime/base/error.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/memory/device.h"
#include "runtime/p2p/transfer.h"

enum { INLINE_SCRATCH_BYTES = 1024 };

int hy_block_mismatch(hy_schedule *schedule, int from, int64_t sent, int64_t expected) {
  if (sent < expected && (!schedule->exact || schedule->short_block == HY_SHORT_FITS)) return MPI_SUCCESS;
  if (sent == 0 && schedule->short_block == HY_SHORT_CANCELS) {
    schedule->cancelled = true;
    return MPI_SUCCESS;
  }
  return hy_fail(
      sent > expected ? MPI_ERR_TRUNCATE : MPI_ERR_COUNT,
      "rank %d sent %" PRId64 " bytes in this collective call, where %" PRId64 " were expected%s", from, sent,
      expected,
      sent == 0 || expected == 0 ? "; mpirun --check shows whether the ranks made different calls" : "");
}

typedef struct message {
  hy_step step;
  hy_schedule *schedule;
  hy_peer *peer;
  int source, other;
  bool remote;
  hy_buffer data;
  hy_transfer transfer;
} message;

/* The two groups of an inter-communicator have the same ranks, so the tag says which one sent. */
static hy_envelope envelope_of(const hy_schedule *schedule, const message *step) {
  return (hy_envelope){schedule->context, step->source, schedule->tag + step->remote};
}

static void sent(hy_completion *completion, int err) {
  hy_completion *done = &HY_CONTAINER(completion, message, transfer.done)->schedule->step_done;
  done->run(done, err);
}

static int run_send(hy_schedule *schedule, hy_step *step) {
  message *send = (message *)step;
  const hy_buffer *data = &send->data;
  hy_buffer nothing;
  if (HY_UNLIKELY(schedule->cancelled)) {
    nothing = hy_buffer_of_bytes(NULL, 0);
    data = &nothing;
  }
  if (hy_transfer_try_send(data, send->peer, envelope_of(schedule, send))) return MPI_SUCCESS;
  send->transfer.done.run = sent;
  return hy_transfer_send(&send->transfer, data, send->peer, envelope_of(schedule, send), 0);
}

static int judge_receive(const message *receive, int err) {
  if (err != MPI_SUCCESS) return err;
  return hy_block_check(receive->schedule, receive->source, receive->transfer.status.bytes,
                        receive->data.bytes);
}

static void received(hy_completion *completion, int err) {
  sent(completion, judge_receive(HY_CONTAINER(completion, message, transfer.done), err));
}

static int run_receive(hy_schedule *schedule, hy_step *step) {
  message *receive = (message *)step;
  receive->transfer.done.run = received;
  return judge_receive(
      receive, hy_transfer_receive(&receive->transfer, &receive->data, envelope_of(schedule, receive)));
}

static hy_step *describe(message *step, hy_schedule *schedule, const hy_team *team, int other, bool sending,
                         const hy_buffer *data) {
  int rank = hy_team_comm_rank(team, other);
  step->schedule = schedule;
  step->peer = team->peers[rank];
  step->source = sending ? schedule->comm->rank : rank;
  step->other = rank;
  step->remote = team->remote;
  step->data = *data;
  return &step->step;
}

void hy_step_send(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data) {
  describe(hy_schedule_add(schedule, run_send, sizeof(message)), schedule, team, to, true, &data);
}

void hy_step_receive(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data) {
  describe(hy_schedule_add(schedule, run_receive, sizeof(message)), schedule, team, from, false, &data);
}

void hy_step_send_now(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data) {
  hy_step *step = describe(hy_schedule_allocate(schedule, sizeof(message)), schedule, team, to, true, &data);
  hy_schedule_note(schedule, run_send(schedule, step));
}

void hy_step_receive_now(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data) {
  hy_step *step =
      describe(hy_schedule_allocate(schedule, sizeof(message)), schedule, team, from, false, &data);
  hy_schedule_note(schedule, run_receive(schedule, step));
}

typedef struct copy {
  hy_step step;
  hy_span to, from;
  int64_t room, bytes;
} copy;

static int run_copy(hy_schedule *schedule, hy_step *step) {
  const copy *self = (copy *)step;
  if (HY_UNLIKELY(schedule->cancelled)) return MPI_SUCCESS;
  hy_schedule_note(schedule, hy_block_check(schedule, schedule->comm->rank, self->bytes, self->room));
  int64_t bytes = hy_min(self->bytes, self->room);
  return bytes > 0 ? hy_copy(&self->to, &self->from, bytes, &schedule->step_done) : MPI_SUCCESS;
}

void hy_step_copy(hy_schedule *schedule, hy_buffer to, hy_buffer from) {
  if (to.bytes == from.bytes && (to.bytes == 0 || hy_buffer_same(&to, &from))) return;
  copy *step = hy_schedule_add(schedule, run_copy, sizeof *step);
  step->to = hy_buffer_span(&to, 0);
  step->from = hy_buffer_span(&from, 0);
  step->room = to.bytes;
  step->bytes = from.bytes;
}

typedef struct runs_copy {
  hy_step step;
  hy_runs to, from;
  int64_t count, bytes;
} runs_copy;

static int run_runs_copy(hy_schedule *schedule, hy_step *step) {
  (void)schedule;
  const runs_copy *self = (runs_copy *)step;
  for (int64_t i = 0; i < self->count; i++)
    hy_copy_bytes(self->to.start + i * self->to.stride, self->from.start + i * self->from.stride,
                  (size_t)self->bytes);
  return MPI_SUCCESS;
}

void hy_step_copy_runs(hy_schedule *schedule, hy_runs to, hy_runs from, int64_t count, int64_t bytes) {
  runs_copy *step = hy_schedule_add(schedule, run_runs_copy, sizeof *step);
  *step = (runs_copy){step->step, to, from, count, bytes};
}

typedef struct combine {
  hy_step step;
  const hy_op *op;
  hy_buffer out, left, right;
} combine;

static int run_combine(hy_schedule *schedule, hy_step *step) {
  const combine *self = (combine *)step;
  return hy_op_apply(self->op, &self->out, &self->left, &self->right, &schedule->step_done);
}

void hy_step_combine(hy_schedule *schedule, const hy_op *op, hy_buffer out, hy_buffer left, hy_buffer right) {
  hy_schedule_fence(schedule);
  if (out.bytes == 0) return;
  combine *step = hy_schedule_add(schedule, run_combine, sizeof *step);
  step->op = op;
  step->out = out;
  step->left = left;
  step->right = right;
  hy_schedule_fence(schedule);
}

/* A copy whose sizes differ counts as another kind, because running it reports that. */
hy_step_view hy_step_view_of(const hy_schedule *schedule, const hy_step *step) {
  if (step->run == run_send || step->run == run_receive) {
    const message *self = (const message *)step;
    return (hy_step_view){step->run == run_send ? HY_STEP_SEND : HY_STEP_RECEIVE,
                          self->data.bytes,
                          1,
                          {hy_buffer_span(&self->data, 0)},
                          .data = &self->data,
                          .rank = self->other};
  }
  if (step->run == run_copy) {
    const copy *self = (const copy *)step;
    bool fits = self->bytes == self->room || (self->bytes < self->room && !schedule->exact);
    return (hy_step_view){fits ? HY_STEP_COPY : HY_STEP_OTHER, self->bytes, 2,
                          .spans = {self->to, self->from}};
  }
  const combine *self = (const combine *)step;
  if (step->run != run_combine) return (hy_step_view){.kind = HY_STEP_OTHER};
  return (hy_step_view){
      HY_STEP_COMBINE,
      self->out.bytes,
      3,
      {hy_buffer_span(&self->out, 0), hy_buffer_span(&self->left, 0), hy_buffer_span(&self->right, 0)},
      .arithmetic = hy_op_arithmetic(self->op, self->out.type)};
}

typedef struct call {
  hy_step step;
  hy_step_callback *function;
  void *argument;
} call;

static int run_call(hy_schedule *schedule, hy_step *step) {
  const call *self = (call *)step;
  hy_schedule_fence(schedule);
  return self->function(schedule, self->argument);
}

void hy_step_call(hy_schedule *schedule, hy_step_callback *function, void *argument) {
  /* The steps that it adds may use the board. */
  if (schedule->board != NULL) hy_board_join(schedule);
  hy_schedule_fence(schedule);
  call *step = hy_schedule_add(schedule, run_call, sizeof *step);
  step->function = function;
  step->argument = argument;
  hy_schedule_fence(schedule);
}

typedef struct branch_step {
  hy_step step;
  hy_schedule *branch;
} branch_step;

static int start_branch(hy_schedule *schedule, hy_step *step) {
  (void)schedule;
  hy_schedule *branch = ((branch_step *)step)->branch;
  hy_request_activate(&branch->request);
  return branch->request.kind->start(&branch->request);
}

static int await_branch(hy_schedule *schedule, hy_step *step) {
  return hy_request_then(&((branch_step *)step)->branch->request, &schedule->step_done);
}

hy_schedule *hy_step_start_branch(hy_schedule *schedule) {
  hy_schedule *branch = NULL;
  if (hy_schedule_create(schedule->comm, true, sizeof *branch, &branch) != MPI_SUCCESS)
    hy_fatal("out of memory for the steps of a collective operation");
  hy_schedule_own(schedule, hy_schedule_release_object, &branch->request.object);
  branch->context = schedule->context;
  branch->tag = schedule->tag;
  branch->on_gpus = schedule->on_gpus;
  ((branch_step *)hy_schedule_add(schedule, start_branch, sizeof(branch_step)))->branch = branch;
  return branch;
}

void hy_step_await_branch(hy_schedule *schedule, hy_schedule *branch) {
  ((branch_step *)hy_schedule_add(schedule, await_branch, sizeof(branch_step)))->branch = branch;
}

static void release_device_scratch(void *span) { hy_device->scratch_release(span); }

static char *allocate_on_device(hy_schedule *schedule, int device, int64_t bytes) {
  hy_span *span = hy_schedule_allocate(schedule, sizeof *span);
  if (hy_device->scratch_acquire(device, bytes, span) != MPI_SUCCESS) return NULL;
  hy_schedule_own(schedule, release_device_scratch, span);
  return span->base;
}

typedef struct host_scratch {
  void *block;
  size_t bytes;
} host_scratch;

static void release_host_scratch(void *scratch) {
  hy_recycle_release(((host_scratch *)scratch)->block, ((host_scratch *)scratch)->bytes);
}

static char *allocate_on_host(hy_schedule *schedule, int64_t bytes) {
  if (bytes <= INLINE_SCRATCH_BYTES) return hy_schedule_allocate(schedule, (size_t)bytes);
  host_scratch *scratch = hy_schedule_allocate(schedule, sizeof *scratch);
  char *block = hy_recycle_acquire((size_t)bytes);
  if (block == NULL)
    hy_fatal("out of memory for the %" PRId64 " bytes that a collective operation works in", bytes);
  *scratch = (host_scratch){block, (size_t)bytes};
  hy_schedule_own(schedule, release_host_scratch, scratch);
  return block;
}

/* Elements keep their alignment, and the last one its padding, which a user's op may write. */
int64_t hy_scratch_bytes(int64_t count, const hy_type *type, int64_t *low) {
  int64_t last = (count - 1) * type->extent;
  *low = (type->true_lb + hy_min(last, 0)) & ~(int64_t)15;
  return type->true_lb + hy_max(type->true_extent, type->extent) + hy_max(last, 0) - *low;
}

hy_buffer hy_scratch(hy_schedule *schedule, hy_memory near, int64_t count, hy_type *type) {
  hy_buffer buffer = hy_buffer_in(HY_HOST, NULL, count, type);
  buffer.ordered = true;
  if (buffer.bytes == 0) return buffer;
  int64_t low = 0, bytes = hy_scratch_bytes(count, type, &low);
  if (HY_UNLIKELY(schedule->in_stream) && schedule->devices != 0)
    near = hy_gpu_memory(__builtin_ctzll(schedule->devices));
  /* A rank that gave up because its GPU is full would leave the others waiting. */
  char *block = hy_memory_on_device(near) ? allocate_on_device(schedule, near.device, bytes) : NULL;
  bool on_device = block != NULL;
  if (!on_device) block = allocate_on_host(schedule, bytes);
  buffer.address = (char *)((uintptr_t)block - (uintptr_t)low);
  if (on_device) buffer.memory = hy_gpu_memory(near.device);
  return buffer;
}
