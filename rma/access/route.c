/* Chooses how an access reaches its target, when a plain load or store would not do. */
#include "rma/access/operation.h"
#include "rma/channel/channel.h"
#include "rma/window/directory.h"
#include "runtime/base/trace.h"

enum {
  /* From this size an access waits for its keys: the round trip is small beside the transfer. */
  LARGE_BYTES = 32 << 10,
  /* Keys cost a round trip when their region is detached, so a region that is used once should get none. */
  MISSES_PER_ASK = 4,
  /* Up to this size, accesses that follow each other travel faster as one packet of requests. */
  BATCHED_BYTES = 1024,
  /* Over TCP, the network confirms a put with a second round trip, and cuts a get into small messages. */
  EMULATED_PUT_BYTES = 128 << 10,
  EMULATED_GET_BYTES = 64 << 10,
  /* Keeps finished GPU work from piling up in an epoch that has no flush. */
  OPERATIONS_PER_POLL = 256,
};

static void trace(const hy_rma_call *call, hy_path_id path) {
  hy_trace(path, call->access.owner->peer->world_rank, call->access.bytes, NULL);
}

static int run_when_lock_is_free(const hy_access *access) {
  hy_pending_access pending;
  hy_blocker blocker;
  return hy_block(&blocker, hy_access_start(&pending, access, hy_blocker_init(&blocker)));
}

static int run_here(hy_rma_call *call, hy_remote_region *remote, hy_ipc_map *map) {
  hy_access *access = &call->access;
  hy_win *win = access->owner->win;
  trace(call, map != NULL ? HY_PATH_RMA_IPC : HY_PATH_RMA_MAPPED);
  if (hy_access_on_host(access)) return hy_access_try(access) ? MPI_SUCCESS : run_when_lock_is_free(access);
  if (win->operations % OPERATIONS_PER_POLL == OPERATIONS_PER_POLL - 1) hy_progress();
  hy_operation *operation = hy_operation_create(access->owner, call, remote);
  operation->map = map;
  /* The access will hold the target's accumulate lock, and must release it even if the application has left
   * MPI. */
  int err = hy_access_atomic(access->kind) && win->size > 1 ? hy_win_hold_helper(win) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = hy_access_start(&operation->pending, access, &operation->part_done);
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

static void ask_for_keys(const hy_rma_call *call) {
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
  channel->asked_at = hy_channel_request(channel, HY_RECORD_ASK_KEYS, call->reach.start);
  if (large) hy_channel_await(channel, channel->asked_at);
}

/* Waits until the origin may touch the target's memory without overtaking its own requests. */
static void await_turn(const hy_rma_call *call, const hy_remote_region *remote) {
  hy_channel *channel = call->access.owner->channel;
  if (channel == NULL) return;
  if (hy_access_atomic(call->access.kind) && (remote->region.mapped || remote->ipc_key != NULL))
    hy_channel_await(channel, channel->updated_at);
  if (call->access.bytes >= LARGE_BYTES && remote->network_key != NULL)
    hy_channel_await(channel, channel->locked_at);
}

static const char *map_device_memory(hy_rma_call *call, hy_remote_region *remote, hy_ipc_map **map) {
  hy_access *access = &call->access;
  if (remote->ipc_key == NULL) return "the target's device memory cannot be mapped";
  hy_lock_merge();
  hy_memory local =
      hy_memory_on_device(access->operand.memory) ? access->operand.memory : access->result.memory;
  int device = hy_memory_on_device(local) ? local.device : hy_device->ipc_local_device(&remote->ipc_key->gpu);
  if (device < 0) device = hy_device->current();
  if (device < 0) return "this process uses no GPU";
  const char *refusal = hy_device->ipc_acquire(remote->ipc_key, device, map);
  if (refusal != NULL) return refusal;
  access->owner->win->maps_devices = true;
  access->target.base = hy_device->ipc_address(*map, call->reach.start + remote->owner_shift) +
                        (call->address - call->reach.start);
  access->target.memory = hy_gpu_memory(device);
  return NULL;
}

static int run_on_private_memory(hy_rma_call *call, const hy_remote_region *remote, char *buffer) {
  const char *refusal = buffer == NULL ? "the target's memory cannot be mapped"
                                       : hy_direct_access(call, buffer, remote->owner_shift);
  if (refusal != NULL) return hy_request_access(call, false, refusal);
  trace(call, HY_PATH_RMA_DIRECT);
  return MPI_SUCCESS;
}

static const char *refuse_network(const hy_rma_call *call, const hy_remote_region *remote) {
  const hy_channel *channel = call->access.owner->channel;
  if (remote->network_key == NULL) return "the network could not register the target's memory";
  if (channel->acknowledged < channel->locked_at) return "the lock has not been granted yet";
  int64_t bytes = call->access.bytes;
  if (call->access.owner->win->network->is_emulated() &&
      (call->access.kind == HY_PUT ? bytes <= EMULATED_PUT_BYTES : bytes > EMULATED_GET_BYTES))
    return "the network would emulate it with more messages";
  bool follows = channel->unflushed || channel->acknowledged < channel->requested ||
                 !hy_list_empty(&channel->operations);
  return follows && bytes <= BATCHED_BYTES ? "short accesses in a row share packets" : NULL;
}

static int run_network(const hy_rma_call *call, hy_remote_region *remote, char *buffer) {
  const hy_access *access = &call->access;
  hy_operation *operation = hy_operation_create(access->owner, call, remote);
  const hy_rma_calls *network = access->owner->win->network;
  hy_span local = hy_span_of_host(buffer);
  trace(call, HY_PATH_RMA_UCX);
  if (access->kind == HY_PUT) operation->channel->unflushed = true;
  hy_operation_add(operation, (access->kind == HY_PUT ? network->put : network->get)(
                                  remote->network_key, call->address + remote->owner_shift, &local,
                                  access->bytes, &operation->part_done));
  return hy_operation_launch(operation);
}

static int use_keys(hy_rma_call *call, hy_remote_region *remote) {
  hy_access *access = &call->access;
  if (remote->region.mapped) {
    access->target.base = (char *)(call->address + remote->region.shift);
    return run_here(call, remote, NULL);
  }
  bool on_node = access->owner->control != NULL;
  if (hy_memory_on_device(remote->region.memory)) {
    hy_ipc_map *map = NULL;
    const char *refusal =
        on_node ? map_device_memory(call, remote, &map) : "the target is device memory on another node";
    return refusal == NULL ? run_here(call, remote, map) : hy_request_access(call, true, refusal);
  }
  char *buffer = plain_buffer(access);
  if (on_node) return run_on_private_memory(call, remote, buffer);
  const char *refusal =
      buffer == NULL ? "the network's puts and gets take contiguous host data" : refuse_network(call, remote);
  return refusal == NULL ? run_network(call, remote, buffer) : hy_request_access(call, false, refusal);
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
  int err = hy_remote_map_window(target);
  if (err != MPI_SUCCESS) return err;
  hy_remote_region *remote = hy_ranges_find(&target->regions, call->reach.start);
  if (remote == NULL) {
    ask_for_keys(call);
    remote = hy_ranges_find(&target->regions, call->reach.start);
  }
  if (remote == NULL)
    return hy_request_access(call, false, "the target has not sent the keys to this region");
  if (call->reach.end > remote->region.range.end)
    return hy_request_access(call, hy_memory_on_device(remote->region.memory),
                             "the data lies in more than one region");
  remote->references++;
  await_turn(call, remote);
  err = use_keys(call, remote);
  hy_remote_release(remote);
  return err;
}
