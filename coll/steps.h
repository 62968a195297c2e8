/* coll/steps.h: the steps that algorithms are made of. Each takes buffers of any datatype and memory kind.
 * Between two ranks, an operation's sends and receives pair up in the order that they were added.
 * Ownership: a step copies the buffer's description, and borrows its datatype and the op.
 * Threads:   the caller holds the lock of the communicator's worker. */
#pragma once
#include "coll/schedule.h"
#include "coll/team.h"
#include "runtime/datatype/op.h"

static const hy_memory HY_HOST = {HY_MEMORY_HOST, 0};

static inline hy_buffer hy_buffer_slice(const hy_buffer *whole, int64_t first, int64_t count) {
  hy_buffer slice = *whole;
  slice.address = (char *)((uintptr_t)whole->address + (uintptr_t)(first * whole->type->extent));
  if (HY_UNLIKELY(whole->type->placed)) slice.skip += first * whole->type->size;
  slice.count = count;
  slice.bytes = count * whole->type->size;
  return slice;
}

static inline bool hy_buffer_same(const hy_buffer *a, const hy_buffer *b) {
  return a->address == b->address && a->type == b->type && a->skip == b->skip;
}

/* A block for each rank: from a list, or else like the first, one after the other. */
typedef struct hy_buffers {
  hy_buffer first;
  const hy_buffer *list;
} hy_buffers;

static inline hy_buffer hy_buffers_at(const hy_buffers *parts, int index) {
  if (parts->list != NULL) return parts->list[index];
  return hy_buffer_slice(&parts->first, index * parts->first.count, parts->first.count);
}

void hy_step_send(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data);
void hy_step_receive(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data);
/* For a running step: the message starts at once, as a part of it. */
void hy_step_send_now(hy_schedule *schedule, const hy_team *team, int to, hy_buffer data);
void hy_step_receive_now(hy_schedule *schedule, const hy_team *team, int from, hy_buffer data);

/* Does nothing if both are the same data. Their sizes are checked like a message's. */
void hy_step_copy(hy_schedule *schedule, hy_buffer to, hy_buffer from);
/* Copies `count` runs of `bytes` in host memory. Each starts a stride beyond the one before. It ends at once,
 * so the steps after it need no fence. */
typedef struct hy_runs {
  char *start;
  int64_t stride;
} hy_runs;
void hy_step_copy_runs(hy_schedule *schedule, hy_runs to, hy_runs from, int64_t count, int64_t bytes);
/* out = left op right, with a fence on either side. */
void hy_step_combine(hy_schedule *schedule, const hy_op *op, hy_buffer out, hy_buffer left, hy_buffer right);

/* Calls `function` as a step, with a fence on either side. As the last step, it may add more. */
typedef int hy_step_callback(hy_schedule *schedule, void *argument);
void hy_step_call(hy_schedule *schedule, hy_step_callback *function, void *argument);

/* A branch is a second list of steps, which runs beside the later steps of its schedule whatever their
 * fences. It has no board, and must not exchange messages with a rank while the schedule or another branch
 * does. The first function adds the step that starts a branch, and returns it, empty. The schedule must await
 * it. */
hy_schedule *hy_step_start_branch(hy_schedule *schedule);
void hy_step_await_branch(hy_schedule *schedule, hy_schedule *branch);

/* What a step does, for coll/stream, which has a GPU run the steps. */
typedef enum hy_step_kind {
  HY_STEP_OTHER,
  HY_STEP_SEND,
  HY_STEP_RECEIVE,
  HY_STEP_COPY,
  HY_STEP_COMBINE
} hy_step_kind;
typedef struct hy_step_view {
  hy_step_kind kind;
  int64_t bytes;
  int span_count;
  hy_span spans[3];      /* a message's data, or the result and then the operands */
  const hy_buffer *data; /* of a message */
  int rank;              /* its other side, in the communicator */
  int arithmetic;        /* of a combination */
} hy_step_view;
hy_step_view hy_step_view_of(const hy_schedule *schedule, const hy_step *step);

/* The bytes that `count` elements need as working space. They begin `*low` bytes after the buffer's address.
 */
int64_t hy_scratch_bytes(int64_t count, const hy_type *type, int64_t *low);

/* Room for `count` elements, in host memory or on the GPU of `near` if that has room. */
hy_buffer hy_scratch(hy_schedule *schedule, hy_memory near, int64_t count, hy_type *type);

static inline hy_buffer hy_scratch_like(hy_schedule *schedule, const hy_buffer *model) {
  return hy_scratch(schedule, model->memory, model->count, model->type);
}

/* Checks the size of the block that communicator rank `from` sent. */
HY_COLD int hy_block_mismatch(hy_schedule *schedule, int from, int64_t sent, int64_t expected);

static inline int hy_block_check(hy_schedule *schedule, int from, int64_t sent, int64_t expected) {
  return HY_LIKELY(sent == expected) ? MPI_SUCCESS : hy_block_mismatch(schedule, from, sent, expected);
}
