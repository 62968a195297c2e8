/* Accumulates as atomic updates over the network, one for each element.
 * Those are not atomic against a CPU's, so every origin uses them, also one on the target's node and the
 * target itself. Whether an accumulate comes here depends only on its op and predefined type. The
 * accumulate_ops hint promises that concurrent accumulates on one element have the same op, so they all come
 * here or none does. MPI_NO_OP writes nothing, and may take any path. */
#include <stdlib.h>

#include "rma/access/host.h"
#include "rma/channel/channel.h"
#include "rma/network/table.h"
#include "rma/sync/flush.h"
#include "runtime/base/trace.h"

enum { NO_OPERATION = -1, BATCH_ELEMENTS = 256 };

static int operation_for(const hy_access *access) {
  if (access->kind == HY_SWAP) return HY_ATOMIC_COMPARE_SWAP;
  switch (access->op->code) {
    case HY_OP_SUM:
      return HY_ATOMIC_ADD;
    case HY_OP_BAND:
      return HY_ATOMIC_AND;
    case HY_OP_BOR:
      return HY_ATOMIC_OR;
    case HY_OP_BXOR:
      return HY_ATOMIC_XOR;
    case HY_OP_REPLACE:
      return HY_ATOMIC_SWAP;
    default:
      return NO_OPERATION;
  }
}

bool hy_network_has_atomics_for(const hy_type *basic) {
  hy_number number = basic->number;
  return number == HY_NUMBER_I32 || number == HY_NUMBER_U32 || number == HY_NUMBER_I64 ||
         number == HY_NUMBER_U64;
}

void hy_network_order(const hy_rma_call *call) {
  hy_channel *channel = hy_channel_of(call->access.owner);
  hy_range *busy = &channel->accumulating;
  if (call->reach.start < busy->end && busy->start < call->reach.end)
    hy_flush_channel(channel, HY_FLUSH_REMOTE);
  if (!channel->busy)
    *busy = call->reach;
  else
    *busy = (hy_range){hy_min(busy->start, call->reach.start), hy_max(busy->end, call->reach.end)};
}

/* Where the network finds a window address. The key is NULL if that is not host memory of the window. */
typedef struct location {
  hy_remote_key *key;
  uint64_t address;
  int64_t region_end;
} location;

static location locate(hy_member *target, int64_t address) {
  const location nowhere = {NULL, 0, 0};
  hy_win *win = target->win;
  if (target == win->self) {
    hy_local_region *own = hy_ranges_find(&target->regions, address);
    if (own == NULL || hy_memory_on_device(own->region.memory)) return nowhere;
    if (own->loopback_key == NULL)
      own->loopback_key =
          win->network->open_key(hy_channel_of(target)->endpoint, own->registration.packed_key);
    if (own->loopback_key == NULL) hy_fatal("cannot open the key to this rank's own part of a window");
    return (location){own->loopback_key, address + own->region.shift, own->region.range.end};
  }
  const hy_remote_region *remote = hy_remote_find(target, address, true);
  if (remote == NULL || hy_memory_on_device(remote->region.memory)) return nowhere;
  /* A region that was mapped without asking its owner has no key yet. */
  if (remote->network_key == NULL && win->flavor != MPI_WIN_FLAVOR_DYNAMIC)
    hy_network_look_up(target, address);
  /* The CPU must not step in, because other origins use the network. */
  if (remote->network_key == NULL)
    hy_fatal("cannot open the key to rank %d's part of a window", target->rank);
  return (location){remote->network_key, address + remote->owner_shift, remote->region.range.end};
}

/* Gets the keys to all the data. Returns false if the network cannot update some element. */
static bool reaches_all(const hy_rma_call *call) {
  const hy_access *access = &call->access;
  int64_t size = access->basic->size;
  hy_cursor cursor = hy_cursor_over(access->target.layout, 0, access->bytes);
  for (hy_run run; hy_cursor_next(&cursor, &run);) {
    for (int64_t at = call->address + run.displacement, end = at + run.bytes; at < end;) {
      location found = locate(access->owner, at);
      int64_t bytes = hy_min(end, found.region_end) - at;
      if (found.key == NULL || found.address % size != 0 || bytes % size != 0) return false;
      at += bytes;
    }
  }
  return true;
}

/* `operand` is an element in host memory. That of a swap is followed by the value to compare with. */
static hy_update describe_element(const hy_access *access, int64_t address, const char *operand) {
  location found = locate(access->owner, address);
  if (found.key == NULL)
    hy_fatal("rank %d detached memory from a window during an accumulate", access->owner->rank);
  hy_update update = {
      found.key, found.address, {.op = operation_for(access), .bytes = (int)access->basic->size}};
  memcpy(&update.atomic.operand, operand, update.atomic.bytes);
  if (access->kind == HY_SWAP)
    memcpy(&update.atomic.compare, operand + update.atomic.bytes, update.atomic.bytes);
  return update;
}

static void deliver_element(hy_completion *self, int err) {
  hy_operation *operation = HY_CONTAINER(self, hy_operation, element.done);
  const hy_atomic *atomic = &operation->element.atomic;
  if (err == MPI_SUCCESS && operation->element.result != NULL)
    memcpy(operation->element.result, &atomic->old, atomic->bytes);
  hy_operation_end_part(operation, err);
}

static int start_one(const hy_rma_call *call) {
  const hy_access *access = &call->access;
  hy_operation_await_room(access->owner);
  hy_operation *operation = hy_operation_create(access->owner, call, NULL);
  operation->element.result = hy_access_has_result(access->kind) ? hy_span_address(&access->result) : NULL;
  operation->element.done.run = deliver_element;
  hy_update update = describe_element(access, call->address, hy_span_address(&access->operand));
  operation->element.atomic = update.atomic;
  hy_operation_add(operation, HY_PENDING);
  hy_completion_follow(&operation->element.done,
                       access->owner->win->network->atomic(
                           update.key, update.address, &operation->element.atomic, &operation->element.done));
  return hy_operation_launch(operation);
}

typedef struct batch {
  uint64_t values[BATCH_ELEMENTS]; /* room for the operands, packed, and then for the results */
  hy_update updates[BATCH_ELEMENTS];
} batch;

static int run_batch(const hy_rma_call *call, batch *b, int64_t offset, int64_t bytes) {
  const hy_access *access = &call->access;
  char *values = (char *)b->values;
  hy_span packed = hy_span_of_host(values), operand = access->operand, result = access->result;
  operand.offset += offset;
  result.offset += offset;
  int err = hy_copy_now(&packed, &operand, access->kind == HY_SWAP ? 2 * bytes : bytes), count = 0;
  if (err != MPI_SUCCESS) return err;
  int64_t size = access->basic->size;
  hy_cursor cursor = hy_cursor_over(access->target.layout, offset, bytes);
  for (hy_run run; hy_cursor_next(&cursor, &run);)
    for (int64_t at = 0; at < run.bytes; at += size, count++)
      b->updates[count] =
          describe_element(access, call->address + run.displacement + at, values + count * size);
  hy_network_update(access->owner, b->updates, count);
  if (!hy_access_has_result(access->kind)) return MPI_SUCCESS;
  for (int i = 0; i < count; i++) memcpy(values + i * size, &b->updates[i].atomic.old, size);
  return hy_copy_now(&result, &packed, bytes);
}

/* Anything but one element that the card can update is simply done inside the call. */
static int run_in_batches(const hy_rma_call *call) {
  const hy_access *access = &call->access;
  batch *b = malloc(sizeof *b);
  if (b == NULL) return hy_fail_memory("an accumulate");
  int err = hy_memory_order_now(access->operand.memory);
  if (err == MPI_SUCCESS) err = hy_memory_order_now(access->result.memory);
  int64_t most = BATCH_ELEMENTS * access->basic->size;
  for (int64_t offset = 0; offset < access->bytes && err == MPI_SUCCESS; offset += most)
    err = run_batch(call, b, offset, hy_min(most, access->bytes - offset));
  free(b);
  return err;
}

bool hy_network_try_accumulate(const hy_rma_call *call, int *err) {
  const hy_access *access = &call->access;
  if (operation_for(access) == NO_OPERATION || !reaches_all(call)) return false;
  hy_trace(HY_PATH_RMA_UCX, access->owner->peer->index, access->bytes, NULL);
  bool is_one = access->owner->win->card_has_atomics && access->bytes == access->basic->size &&
                hy_access_is_flat(access) && hy_access_on_host(access);
  *err = is_one ? start_one(call) : run_in_batches(call);
  return true;
}
