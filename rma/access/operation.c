#include "rma/access/operation.h"

#include "rma/channel/channel.h"
#include "runtime/base/error.h"

static void part_done(hy_completion *self, int err) {
  hy_operation_end_part(HY_CONTAINER(self, hy_operation, part_done), err);
}

static hy_type *held(hy_type *type) {
  hy_object_acquire(&type->object);
  return type;
}

hy_operation *hy_operation_create(hy_member *target, const hy_rma_call *call, hy_remote_region *remote) {
  hy_operation *operation = hy_pool_acquire(&target->win->state->operations);
  if (operation == NULL) hy_fatal("out of memory for a one-sided operation");
  operation->channel = hy_channel_of(target);
  operation->serial = target->win->operations++;
  operation->request = call != NULL ? call->request : NULL;
  operation->types[0] = call != NULL ? held(call->target_type) : NULL;
  operation->types[1] = call != NULL && call->operand != NULL ? held(call->operand->type) : NULL;
  operation->types[2] = call != NULL && call->result != NULL ? held(call->result->type) : NULL;
  operation->remote = remote;
  if (remote != NULL) remote->references++;
  operation->map = NULL;
  operation->pin.handle = NULL;
  operation->parts = 1;
  operation->err = MPI_SUCCESS;
  operation->part_done.run = part_done;
  hy_list_append(&operation->channel->operations, &operation->link);
  hy_channel_mark_busy(operation->channel);
  return operation;
}

void hy_operation_await_room(hy_member *target) {
  enum { MOST_UNDER_WAY = 4096 };
  const hy_link *operations = &hy_channel_of(target)->operations;
  HY_WAIT_UNTIL(hy_list_empty(operations) ||
                target->win->operations - HY_CONTAINER(operations->next, hy_operation, link)->serial <
                    MOST_UNDER_WAY);
}

void hy_operation_add(hy_operation *operation, int started) {
  if (started == HY_PENDING)
    operation->parts++;
  else if (operation->err == MPI_SUCCESS)
    operation->err = started;
}

static int destroy(hy_operation *operation) {
  int err = operation->err;
  hy_list_remove(&operation->link);
  for (size_t i = 0; i < HY_LENGTH(operation->types); i++)
    if (operation->types[i] != NULL) hy_object_release(&operation->types[i]->object);
  if (operation->map != NULL) hy_device->ipc_release(operation->map);
  if (operation->pin.handle != NULL) operation->channel->member->win->network->unpin(&operation->pin);
  if (operation->remote != NULL) hy_remote_release(operation->remote);
  hy_pool_release(&operation->channel->member->win->state->operations, operation);
  return err;
}

void hy_operation_end_part(hy_operation *operation, int err) {
  hy_operation_add(operation, err);
  if (--operation->parts > 0) return;
  hy_request *request = operation->request;
  hy_win *win = operation->channel->member->win;
  err = destroy(operation);
  if (request != NULL)
    hy_request_complete(request, err);
  else
    hy_win_note_error(win, err);
}

int hy_operation_launch(hy_operation *operation) {
  return --operation->parts > 0 ? HY_PENDING : destroy(operation);
}
