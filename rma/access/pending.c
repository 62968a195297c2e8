/* Accesses that wait: for the application's GPU work, for the target's accumulate lock, and for the GPU. */
#include "rma/access/host.h"

typedef enum stage { ORDER_OPERAND, ORDER_RESULT, TAKE_LOCK, FETCH, UPDATE, DELIVER, END } stage;

static char *old_value(hy_pending_access *pending) { return pending->swap + 2 * HY_SWAP_BYTES; }

static bool take_lock(const hy_pending_access *pending) {
  const hy_member *owner = pending->access.owner;
  return owner->pending_accumulates.next == &pending->link && hy_accumulate_try_lock(owner);
}

static bool retry_lock(hy_rma_waiter *waiter) {
  return take_lock(HY_CONTAINER(waiter, hy_pending_access, waiter));
}

/* Only the first in the queue contends for the lock. */
static void contend(hy_pending_access *pending) {
  const hy_member *owner = pending->access.owner;
  if (owner->pending_accumulates.next != &pending->link) return;
  pending->waiter = (hy_rma_waiter){.try_lock = retry_lock, .done = &pending->resume};
  hy_rma_await_lock(owner->win->state, &pending->waiter);
}

static int fetch(hy_pending_access *pending) {
  const hy_access *access = &pending->access;
  if (!hy_access_has_result(access->kind)) return MPI_SUCCESS;
  hy_span to = access->kind == HY_SWAP ? hy_span_of_host(old_value(pending)) : access->result;
  return hy_copy(&to, &access->target, access->bytes, &pending->resume);
}

static int update(hy_pending_access *pending) {
  const hy_access *access = &pending->access;
  if (access->kind == HY_ACCUMULATE || access->kind == HY_FETCH)
    return hy_op_apply_spans(access->op, access->basic, &access->target, &access->operand, &access->target,
                             access->bytes, &pending->resume);
  bool stores = access->kind == HY_PUT ||
                (access->kind == HY_SWAP &&
                 memcmp(old_value(pending), pending->swap + access->bytes, access->bytes) == 0);
  return stores ? hy_copy(&access->target, &access->operand, access->bytes, &pending->resume) : MPI_SUCCESS;
}

static int run_stage(hy_pending_access *pending, stage now) {
  const hy_access *access = &pending->access;
  hy_span old = hy_span_of_host(old_value(pending));
  switch (now) {
    case ORDER_OPERAND:
      return hy_memory_order(access->operand.memory, &pending->resume);
    case ORDER_RESULT:
      return hy_memory_order(access->result.memory, &pending->resume);
    case TAKE_LOCK:
      if (!hy_access_atomic(access->kind) || take_lock(pending)) return MPI_SUCCESS;
      contend(pending);
      return HY_PENDING;
    case FETCH:
      return fetch(pending);
    case UPDATE:
      return update(pending);
    default:
      return access->kind == HY_SWAP ? hy_copy(&access->result, &old, access->bytes, &pending->resume)
                                     : MPI_SUCCESS;
  }
}

static void leave_queue(hy_pending_access *pending) {
  hy_link *queue = &pending->access.owner->pending_accumulates;
  bool was_first = queue->next == &pending->link;
  if (pending->stage > TAKE_LOCK) hy_accumulate_unlock(pending->access.owner);
  hy_list_remove(&pending->link);
  if (!was_first || hy_list_empty(queue)) return;
  hy_pending_access *next = HY_CONTAINER(queue->next, hy_pending_access, link);
  if (next->stage > TAKE_LOCK) contend(next);
}

/* pending->stage is the one after the stage that is running. */
static int advance(hy_pending_access *pending, int err) {
  while (err == MPI_SUCCESS && pending->stage < END) err = run_stage(pending, pending->stage++);
  if (err != HY_PENDING && hy_access_atomic(pending->access.kind)) leave_queue(pending);
  return err;
}

static void resume(hy_completion *self, int err) {
  hy_pending_access *pending = HY_CONTAINER(self, hy_pending_access, resume);
  err = advance(pending, err);
  if (err != HY_PENDING) pending->done->run(pending->done, err);
}

bool hy_access_try(const hy_access *access) {
  return hy_access_on_host(access) && hy_access_try_on_host(access);
}

int hy_access_start(hy_pending_access *pending, const hy_access *access, hy_completion *done) {
  pending->access = *access;
  pending->done = done;
  pending->resume.run = resume;
  pending->stage = ORDER_OPERAND;
  if (access->kind == HY_SWAP)
    pending->access.operand =
        hy_span_of_host(memcpy(pending->swap, hy_span_address(&access->operand), 2 * access->bytes));
  if (hy_access_atomic(access->kind)) hy_list_append(&access->owner->pending_accumulates, &pending->link);
  return advance(pending, MPI_SUCCESS);
}
