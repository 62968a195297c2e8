/* Sends and receives blocks: messages that UCX moves between the users' buffers by its own protocols. */
#include "runtime/base/error.h"
#include "runtime/base/system/memcheck.h"
#include "transports/ucx/device.h"
#include "transports/ucx/layouts.h"
#include "transports/ucx/pinning.h"
#include "transports/ucx/worker.h"

typedef struct block {
  hy_completion moved;
  hy_completion *done;
  hy_ucx_worker *worker;
  hy_ucx_data data;
  ucp_mem_h pinned;           /* or NULL */
  hy_ucx_block_header header; /* when sending */
} block;

void hy_ucx_blocks_start(hy_ucx_worker *worker) { worker->blocks = (hy_pool)HY_POOL_INIT(sizeof(block)); }

static void release_block(block *moving) {
  if (moving->pinned != NULL) hy_ucx_unpin(moving->pinned, moving->data.bytes);
  hy_pool_release(&moving->worker->blocks, moving);
}

static void on_moved(hy_completion *moved, int err) {
  block *moving = HY_CONTAINER(moved, block, moved);
  hy_completion *done = moving->done;
  release_block(moving);
  done->run(done, err);
}

static block *take_block(hy_ucx_worker *worker, const hy_span *span, int64_t bytes, hy_completion *done) {
  block *moving = hy_pool_acquire(&worker->blocks);
  if (moving == NULL) hy_fatal("out of memory for a message");
  *moving = (block){.moved = {on_moved}, .done = done, .worker = worker, .data = {*span, bytes}};
  return moving;
}

static int started(block *moving, ucs_status_ptr_t request) {
  int err = hy_ucx_started(request);
  if (err != HY_PENDING) release_block(moving);
  return err;
}

/* Returns the buffer to give UCX. Host data that has gaps, or that cannot be registered, is packed. */
static void *describe(block *moving, ucp_request_param_t *parameters) {
  const hy_span *span = &moving->data.span;
  if (span->layout != NULL) return hy_ucx_describe_packed(&moving->data, parameters);
  if (!hy_ucx.has_rdma || hy_memory_on_device(span->memory)) return hy_span_address(span);
  moving->pinned = hy_ucx_pin(hy_span_address(span), moving->data.bytes);
  if (moving->pinned == NULL) return hy_ucx_describe_packed(&moving->data, parameters);
  parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
  parameters->memh = moving->pinned;
  return hy_span_address(span);
}

static int send_block(hy_endpoint *endpoint, const hy_block_label *label, const hy_span *from, int64_t bytes,
                      bool hold, hy_completion *done) {
  hy_ucx_connection *connection = endpoint->connection;
  block *moving = take_block(connection->worker, from, bytes, done);
  moving->header = (hy_ucx_block_header){hy_ucx_next_frame(connection, HY_UCX_BLOCK), *label};
  ucp_request_param_t parameters = hy_ucx_parameters(from->memory, &moving->moved);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  /* Over TCP, UCX's zero-copy eager protocol costs more than the copy that it saves. */
  if (hy_ucx.over_tcp && !hold) parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
  parameters.flags = hold ? UCP_AM_SEND_FLAG_RNDV : 0;
  const void *buffer = describe(moving, &parameters);
  bool entered = hy_ucx_enter_device(from->memory);
  int err = started(moving, hy_ucx.ucp_am_send_nbx(connection->handle, HY_UCX_MESSAGE_ID, &moving->header,
                                                   sizeof moving->header, buffer, bytes, &parameters));
  hy_ucx_leave_device(entered);
  /* Its sequence number has been used, so no later message could be delivered. */
  if (err != HY_PENDING && err != MPI_SUCCESS) hy_ucx_route_fail(&connection->route, err);
  return err;
}

static void on_received(void *request, ucs_status_t status, size_t bytes, void *user_data) {
  (void)bytes;
  hy_ucx.ucp_request_free(request);
  on_moved(user_data, hy_ucx_error(status));
}

static int accept_block(hy_endpoint *endpoint, void *token, const hy_span *to, int64_t bytes,
                        hy_completion *done) {
  hy_ucx_worker *worker = hy_ucx_worker_of(endpoint->worker);
  block *moving = take_block(worker, to, bytes, done);
  if (to->layout == NULL && !hy_memory_on_device(to->memory)) hy_memcheck_define(hy_span_address(to), bytes);
  ucp_request_param_t parameters = hy_ucx_parameters(to->memory, &moving->moved);
  parameters.cb.recv_am = on_received;
  void *buffer = describe(moving, &parameters);
  bool entered = hy_ucx_enter_device(to->memory);
  int err = started(moving, hy_ucx.ucp_am_recv_data_nbx(worker->handle, token, buffer, bytes, &parameters));
  hy_ucx_leave_device(entered);
  return err;
}

/* Inside the callback that brought it, a block is refused by that callback's result. */
static void refuse_block(hy_endpoint *endpoint, void *token) {
  hy_ucx_worker *worker = hy_ucx_worker_of(endpoint->worker);
  if (token == worker->arriving)
    worker->arriving = NULL;
  else
    hy_ucx.ucp_am_data_release(worker->handle, token);
}

hy_block_calls hy_ucx_block_calls = {.send = send_block,
                                     .accept = accept_block,
                                     .refuse = refuse_block,
                                     .takes_device = hy_ucx_takes_device,
                                     .start_device = hy_ucx_start_device};
