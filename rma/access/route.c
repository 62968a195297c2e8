/* Chooses how an access reaches its target, when a plain load or store would not do. */
#include "rma/access/operation.h"
#include "rma/channel/channel.h"
#include "rma/window/directory.h"
#include "runtime/base/trace.h"

enum {
  /* From this size an access waits for its grant: the round trip is small beside the transfer. */
  LARGE_BYTES = 32 << 10,
  /* A grant costs a round trip when its region is detached, so a region that is used once should get none. */
  MISSES_PER_ASK = 4,
  /* Up to this size, accesses that follow each other travel faster as one packet of requests. */
  BATCHED_BYTES = 1024,
  /* Over TCP, UCX confirms a put with a second round trip, and cuts a get into small messages. */
  EMULATED_PUT_BYTES = 128 << 10,
  EMULATED_GET_BYTES = 64 << 10,
  /* Keeps finished GPU work from piling up in an epoch that has no flush. */
  OPERATIONS_PER_POLL = 256,
};

static void trace(const hy_rma_call *call, hy_path_id path) {
  hy_trace(path, call->access.owner->peer->world_rank, call->access.bytes, NULL);
}

static int run_when_guard_is_free(const hy_access *access) {
  hy_access_job job;
  hy_blocker blocker;
  return hy_block(&blocker, hy_access_start(&job, access, hy_blocker_init(&blocker)));
}

static int run_here(hy_rma_call *call, hy_grant *grant, hy_ipc_map *map) {
  hy_access *access = &call->access;
  hy_win *win = access->owner->win;
  trace(call, map != NULL ? HY_PATH_RMA_IPC : HY_PATH_RMA_MAPPED);
  if (hy_access_on_host(access)) return hy_access_try(access) ? MPI_SUCCESS : run_when_guard_is_free(access);
  if (win->operations % OPERATIONS_PER_POLL == OPERATIONS_PER_POLL - 1) hy_progress();
  hy_operation *operation = hy_operation_create(access->owner, call, grant);
  operation->map = map;
  /* The job will hold the target's guard, and must give it up even if the application has left MPI. */
  int err = hy_access_atomic(access->kind) && win->size > 1 ? hy_win_hold_helper(win) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = hy_access_start(&operation->job, access, &operation->part_done);
  hy_operation_add(operation, err);
  return hy_operation_launch(operation);
}

/* The operand or the result of a put or get, if both its ends are contiguous host memory. */
static char *plain_buffer(const hy_access *access) {
  const hy_span *local = access->kind == HY_PUT ? &access->operand : &access->result;
  bool plain = !hy_access_atomic(access->kind) && access->target.layout == NULL && local->layout == NULL &&
               !hy_memory_on_device(local->memory);
  return plain ? local->base : NULL;
}

static void ask_for_grant(const hy_rma_call *call) {
  hy_member *target = call->access.owner;
  hy_channel *channel = hy_channel_of(target);
  bool large = call->access.bytes >= LARGE_BYTES;
  if (target->control == NULL && plain_buffer(&call->access) == NULL) return;
  if (large) hy_channel_await(channel, channel->asked_at);
  if (channel->acknowledged < channel->asked_at ||
      hy_ranges_find(&target->regions, call->reach.start) != NULL)
    return;
  if (!large && target->win->flavor == MPI_WIN_FLAVOR_DYNAMIC && ++channel->misses % MISSES_PER_ASK != 0)
    return;
  channel->asked_at = hy_channel_request(channel, HY_RECORD_ASK, call->reach.start);
  if (large) hy_channel_await(channel, channel->asked_at);
}

/* Waits until the origin may touch the target's memory without overtaking its own requests. */
static void await_turn(const hy_rma_call *call, const hy_grant *grant) {
  hy_channel *channel = call->access.owner->channel;
  if (channel == NULL) return;
  if (hy_access_atomic(call->access.kind) && (grant->region.mapped || grant->ipc_key != NULL))
    hy_channel_await(channel, channel->updated_at);
  if (call->access.bytes >= LARGE_BYTES && grant->ucx_key != NULL)
    hy_channel_await(channel, channel->locked_at);
}

static const char *map_device_memory(hy_rma_call *call, hy_grant *grant, hy_ipc_map **map) {
  hy_access *access = &call->access;
  if (grant->ipc_key == NULL) return "the target's device memory cannot be mapped";
  hy_memory local =
      hy_memory_on_device(access->operand.memory) ? access->operand.memory : access->result.memory;
  int device = hy_memory_on_device(local) ? local.device : hy_ipc_local_device(&grant->ipc_key->gpu);
  if (device < 0) device = hy_gpu_current();
  if (device < 0) return "this process uses no GPU";
  const char *refusal = hy_ipc_acquire(grant->ipc_key, device, map);
  if (refusal != NULL) return refusal;
  access->owner->win->maps_devices = true;
  access->target.base =
      hy_ipc_address(*map, call->reach.start + grant->owner_shift) + (call->address - call->reach.start);
  access->target.memory = hy_gpu_memory(device);
  return NULL;
}

static int run_on_private_memory(hy_rma_call *call, const hy_grant *grant, char *buffer) {
  const char *refusal = buffer == NULL ? "the target's memory cannot be mapped"
                                       : hy_direct_access(call, buffer, grant->owner_shift);
  if (refusal != NULL) return hy_request_access(call, false, refusal);
  trace(call, HY_PATH_RMA_DIRECT);
  return MPI_SUCCESS;
}

static const char *refuse_ucx(const hy_rma_call *call, const hy_grant *grant) {
  const hy_channel *channel = call->access.owner->channel;
  if (grant->ucx_key == NULL) return "UCX could not register the target's memory";
  if (channel->acknowledged < channel->locked_at) return "the lock has not been granted yet";
  int64_t bytes = call->access.bytes;
  if (grant->emulated &&
      (call->access.kind == HY_PUT ? bytes <= EMULATED_PUT_BYTES : bytes > EMULATED_GET_BYTES))
    return "UCX would emulate it with more messages";
  bool follows = channel->unflushed || channel->acknowledged < channel->requested ||
                 !hy_list_empty(&channel->operations);
  return follows && bytes <= BATCHED_BYTES ? "short accesses in a row share packets" : NULL;
}

static int run_ucx(const hy_rma_call *call, hy_grant *grant, char *buffer) {
  const hy_access *access = &call->access;
  hy_operation *operation = hy_operation_create(access->owner, call, grant);
  uint64_t remote = call->address + grant->owner_shift;
  trace(call, HY_PATH_RMA_UCX);
  if (access->kind == HY_PUT) operation->channel->unflushed = true;
  hy_operation_add(operation, (access->kind == HY_PUT ? hy_ucx_put : hy_ucx_get)(
                                  access->owner->peer, grant->ucx_key, buffer, remote, access->bytes,
                                  &operation->part_done));
  return hy_operation_launch(operation);
}

static int use_grant(hy_rma_call *call, hy_grant *grant) {
  hy_access *access = &call->access;
  if (grant->region.mapped) {
    access->target.base = (char *)(call->address + grant->region.shift);
    return run_here(call, grant, NULL);
  }
  bool on_node = access->owner->control != NULL;
  if (hy_memory_on_device(grant->region.memory)) {
    hy_ipc_map *map = NULL;
    const char *refusal =
        on_node ? map_device_memory(call, grant, &map) : "the target is device memory on another node";
    return refusal == NULL ? run_here(call, grant, map) : hy_request_access(call, true, refusal);
  }
  char *buffer = plain_buffer(access);
  if (on_node) return run_on_private_memory(call, grant, buffer);
  const char *refusal =
      buffer == NULL ? "UCX puts and gets take contiguous host data" : refuse_ucx(call, grant);
  return refusal == NULL ? run_ucx(call, grant, buffer) : hy_request_access(call, false, refusal);
}

int hy_rma_route(hy_rma_call *call) {
  hy_access *access = &call->access;
  hy_member *target = access->owner;
  if (target == target->win->self) {
    int err = hy_directory_locate(target->win, call->address, access->target.layout, access->bytes,
                                  &access->target);
    return err == MPI_SUCCESS ? run_here(call, NULL, NULL) : err;
  }
  if (target->epoch == HY_EPOCH_DEFERRED) hy_channel_lock(target, HY_EPOCH_SHARED);
  int err = hy_grant_from_card(target);
  if (err != MPI_SUCCESS) return err;
  hy_grant *grant = hy_ranges_find(&target->regions, call->reach.start);
  if (grant == NULL) {
    ask_for_grant(call);
    grant = hy_ranges_find(&target->regions, call->reach.start);
  }
  if (grant == NULL) return hy_request_access(call, false, "the target has not granted this region");
  if (call->reach.end > grant->region.range.end)
    return hy_request_access(call, hy_memory_on_device(grant->region.memory),
                             "the data lies in more than one region");
  grant->references++;
  await_turn(call, grant);
  err = use_grant(call, grant);
  hy_grant_release(grant);
  return err;
}
