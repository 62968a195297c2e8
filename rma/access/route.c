/* Chooses how an access reaches its target, when a plain load or store would not do. */
#include "rma/access/operation.h"
#include "rma/channel/channel.h"
#include "rma/network/network.h"
#include "rma/sync/passive.h"
#include "rma/window/directory.h"
#include "runtime/base/trace.h"

enum {
  /* From this size an access waits for its keys: the round trip is small beside the transfer. */
  LARGE_BYTES = 32 << 10,
  /* Up to this size, the target's CPU is done with device memory before a GPU would have started. */
  CPU_ACCESS_BYTES = 256,
  /* Keeps finished GPU work from piling up in an epoch that has no flush. */
  OPERATIONS_PER_POLL = 256,
};

static void trace(const hy_rma_call *call, hy_path_id path) {
  hy_trace(path, call->access.owner->peer->index, call->access.bytes, NULL);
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
  int err = hy_access_atomic(access->kind) && win->size > 1 ? hy_win_hold_progress_thread(win) : MPI_SUCCESS;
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

static const char *map_device_memory(hy_rma_call *call, hy_remote_region *remote, hy_ipc_map **map) {
  hy_access *access = &call->access;
  if (remote->ipc_key == NULL) return "the target's device memory cannot be mapped";
  hy_lock_merge();
  hy_memory local =
      hy_memory_on_device(access->operand.memory) ? access->operand.memory : access->result.memory;
  int device = hy_memory_on_device(local) ? local.device : hy_device->ipc_local_device(&remote->ipc_key->gpu);
  if (device < 0) device = hy_device->current();
  if (device < 0) return "this process uses no GPU";
  const char *refusal = NULL;
  HY_WAIT_UNTIL((refusal = hy_device->ipc_acquire(remote->ipc_key, device, map)) != hy_ipc_closing);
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

/* Only the owning process can reach device memory with its CPU. In an active-target epoch the owner must call
 * MPI anyway. Otherwise it must be waiting there, on its main worker, with which that of a device window has
 * merged. */
static bool suits_owners_cpu(const hy_access *access, const hy_remote_region *remote) {
  if (access->bytes > CPU_ACCESS_BYTES || access->target.layout != NULL || remote->ipc_key == NULL ||
      !remote->ipc_key->cpu_reaches)
    return false;
  return access->owner->epoch < HY_EPOCH_UNCHECKED ||
         hy_activity_is_attended(&access->owner->peer->doorbell->workers[0]);
}

static int run_on_node(hy_rma_call *call, hy_remote_region *remote) {
  hy_access *access = &call->access;
  if (suits_owners_cpu(access, remote))
    return hy_request_access(call, true, "the target's CPU is faster than a GPU");
  /* An accumulate must not overtake those that this process has sent as requests. */
  hy_channel *channel = access->owner->channel;
  if (channel != NULL && hy_access_atomic(access->kind) && (remote->region.mapped || remote->ipc_key != NULL))
    hy_channel_await(channel, channel->updated_at);
  if (remote->region.mapped) {
    access->target.base = (char *)(call->address + remote->region.shift);
    return run_here(call, remote, NULL);
  }
  if (!hy_memory_on_device(remote->region.memory))
    return run_on_private_memory(call, remote, plain_buffer(access));
  hy_ipc_map *map = NULL;
  const char *refusal = map_device_memory(call, remote, &map);
  return refusal == NULL ? run_here(call, remote, map) : hy_request_access(call, true, refusal);
}

/* Whether the network can make the access as a put or a get. Under its atomics, a get reads whole elements.
 */
static bool is_transfer(const hy_access *access) {
  return !hy_access_atomic(access->kind) || (access->kind == HY_READ && access->owner->win->network_atomics &&
                                             hy_network_has_atomics_for(access->basic));
}

static int run_over_network(const hy_rma_call *call, hy_remote_region *remote) {
  const char *refusal = hy_network_refuse(call, remote);
  if (refusal == NULL) return hy_network_transfer(call, remote);
  return hy_request_access(call, hy_memory_on_device(remote->region.memory), refusal);
}

static int route_to_other(hy_rma_call *call) {
  hy_member *target = call->access.owner;
  bool on_node = target->control != NULL;
  if (!on_node && target->win->network == NULL)
    return hy_request_access(call, false, "the window does not use RDMA");
  if (!on_node && !is_transfer(&call->access))
    return hy_request_access(call, false,
                             "the network applies only some accumulates, under the hint accumulate_ops");
  hy_remote_region *remote = hy_remote_find(target, call->reach.start, call->access.bytes >= LARGE_BYTES);
  if (remote == NULL)
    return hy_request_access(call, false, "the target has not sent the keys to this region");
  if (call->reach.end > remote->region.range.end)
    return hy_request_access(call, hy_memory_on_device(remote->region.memory),
                             "the data lies in more than one region");
  remote->references++;
  int err = on_node ? run_on_node(call, remote) : run_over_network(call, remote);
  hy_remote_release(remote);
  return err;
}

int hy_rma_route(hy_rma_call *call) {
  hy_access *access = &call->access;
  hy_member *target = access->owner;
  hy_win *win = target->win;
  if (target->epoch >= HY_EPOCH_DEFERRED) hy_lock_before_access(target);
  int err = hy_remote_map_window(target);
  if (err != MPI_SUCCESS) return err;
  if (win->network_atomics && hy_access_atomic(access->kind) && hy_network_has_atomics_for(access->basic)) {
    hy_network_order(call);
    if (hy_network_try_accumulate(call, &err)) return err;
  }
  if (target != win->self) return route_to_other(call);
  err = hy_directory_locate(win, call->address, access->target.layout, access->bytes, &access->target);
  return err == MPI_SUCCESS ? run_here(call, NULL, NULL) : err;
}
