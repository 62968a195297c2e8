#include "rma/window/directory.h"

#include <stdlib.h>
#include <string.h>

#include "rma/channel/channel.h"
#include "rma/memory/heap.h"
#include "rma/network/network.h"
#include "rma/window/remote.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/object/check.h"

/* Attachments of no bytes expose nothing. They are counted so that detaching them succeeds. */
typedef struct empty_region {
  hy_range_node range; /* holds just the base */
  int64_t count;
} empty_region;

HY_COLD static int refuse_for_memory(void) {
  return hy_fail(MPI_ERR_RMA_ATTACH, "out of memory for the record of a region");
}

static void define_region(hy_range_node *node) {
  const hy_win_region *region = (const hy_win_region *)node;
  if (region->mapped && !hy_memory_on_device(region->memory))
    hy_memcheck_define((char *)(node->start + region->shift), node->end - node->start);
}

HY_COLD void hy_directory_define(const hy_win *win) {
  for (int i = 0; i < win->on_node_count; i++) hy_ranges_visit(&win->on_node[i]->regions, define_region);
}

HY_NOINLINE int hy_directory_await_gpu(const hy_win *win) {
  int err = MPI_SUCCESS;
  for (uint64_t devices = win->devices; devices != 0 && err == MPI_SUCCESS; devices &= devices - 1)
    err = hy_memory_order_now(hy_gpu_memory(__builtin_ctzll(devices)));
  return err;
}

int hy_directory_add(hy_win *win, int64_t start, void *base, int64_t bytes) {
  if (base == NULL) return hy_fail(MPI_ERR_BASE, "base is NULL, with a size of %" PRId64, bytes);
  if ((intptr_t)base < 0 || bytes > INT64_MAX - (intptr_t)base)
    return hy_fail(MPI_ERR_SIZE, "the %" PRId64 " bytes at %p exceed the address space", bytes, base);
  const hy_range_node *clash = hy_ranges_overlap(&win->self->regions, start, start + bytes - 1);
  if (clash != NULL)
    return hy_fail(MPI_ERR_RMA_ATTACH, "the %" PRId64 " bytes at %p overlap the %" PRId64 " attached at %p",
                   bytes, base, clash->end - clash->start, (void *)clash->start);
  hy_memory memory = hy_memory_classify(base);
  if (hy_memory_on_device(memory)) {
    win->devices |= (uint64_t)1 << memory.device;
    int err = hy_directory_await_gpu(win);
    if (err != MPI_SUCCESS) return err;
  }
  hy_local_region *added = hy_pool_acquire(&win->state->regions);
  if (added == NULL) return refuse_for_memory();
  *added = (hy_local_region){.region = {.mapped = true, .memory = memory, .shift = (intptr_t)base - start}};
  if (win->on_node_count > 1) added->place = hy_heap_place(base, bytes);
  hy_ranges_insert(&win->self->regions, &added->region.range, start, start + bytes);
  if (win->under_memcheck) define_region(&added->region.range);
  return MPI_SUCCESS;
}

void hy_directory_deregister(const hy_win *win, hy_local_region *region) {
  if (region->loopback_key != NULL) win->network->close_key(region->loopback_key);
  if (region->registration.pin.handle != NULL) win->network->deregister(&region->registration);
  region->registration = (hy_registration){0};
}

static void destroy(const hy_win *win, hy_local_region *gone) {
  hy_directory_deregister(win, gone);
  if (gone->holders != NULL) free(gone->holders);
  hy_pool_release(&win->state->regions, gone);
}

void hy_directory_clear(hy_win *win) {
  for (hy_local_region *gone; (gone = hy_ranges_take(&win->self->regions)) != NULL;) destroy(win, gone);
  for (empty_region *gone; (gone = hy_ranges_take(&win->empty_regions)) != NULL;) free(gone);
}

HY_COLD static int attach_empty(hy_win *win, void *base) {
  empty_region *empty = hy_ranges_find(&win->empty_regions, (intptr_t)base);
  if (empty == NULL) {
    empty = calloc(1, sizeof *empty);
    if (empty == NULL) return refuse_for_memory();
    hy_ranges_insert(&win->empty_regions, &empty->range, (intptr_t)base, (intptr_t)base + 1);
  }
  empty->count++;
  return MPI_SUCCESS;
}

static bool detach_empty(hy_win *win, const void *base) {
  empty_region *empty = hy_ranges_find(&win->empty_regions, (intptr_t)base);
  if (empty == NULL) return false;
  if (--empty->count == 0) {
    hy_ranges_remove(&win->empty_regions, &empty->range);
    free(empty);
  }
  return true;
}

static int check_dynamic(const hy_win *win) {
  if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_RMA_FLAVOR, "win was not made by MPI_Win_create_dynamic");
}

/* Where the network applies accumulates, no host region may be left to the CPU. */
HY_NOINLINE static int expose_to_network(hy_win *win, void *base, int64_t bytes) {
  hy_local_region *added = hy_ranges_find(&win->self->regions, (intptr_t)base);
  if (win->network_atomics && !hy_memory_on_device(added->region.memory) &&
      !hy_network_register(win, added)) {
    hy_ranges_remove(&win->self->regions, &added->region.range);
    destroy(win, added);
    return hy_fail(MPI_ERR_RMA_ATTACH,
                   "the %" PRId64
                   " bytes at %p cannot be registered, as the hint accumulate_ops needs; they are read-only "
                   "or exceed ulimit -l",
                   bytes, base);
  }
  hy_network_publish(win, added);
  return MPI_SUCCESS;
}

int hy_win_attach(hy_win *win, void *base, int64_t size) {
  int err = check_dynamic(win);
  if (err == MPI_SUCCESS) err = hy_check_not_negative("size", size, MPI_ERR_SIZE);
  if (err != MPI_SUCCESS) return err;
  if (size == 0) return attach_empty(win, base);
  err = hy_directory_add(win, (intptr_t)base, base, size);
  return err == MPI_SUCCESS && win->network != NULL ? expose_to_network(win, base, size) : err;
}

/* The holders' progress threads answer while their applications compute. */
HY_NOINLINE static void revoke_keys(hy_win *win, const hy_local_region *gone) {
  win->revocations += gone->holder_count;
  for (int i = 0; i < gone->holder_count; i++)
    hy_channel_notify(hy_member_of(win, gone->holders[i]), HY_RECORD_REVOKE, gone->region.range.start);
  HY_WAIT_UNTIL(win->revocations == 0);
}

int hy_win_detach(hy_win *win, const void *base) {
  int err = check_dynamic(win);
  if (err != MPI_SUCCESS || detach_empty(win, base)) return err;
  hy_local_region *gone = hy_ranges_find(&win->self->regions, (intptr_t)base);
  if (gone == NULL || gone->region.range.start != (intptr_t)base)
    return hy_fail(MPI_ERR_BASE, "base %p is not the start of an attached region", base);
  if (gone->is_published) {
    hy_network_withdraw(win, gone);
    hy_network_await_readers(win);
  }
  hy_ranges_remove(&win->self->regions, &gone->region.range);
  if (gone->holder_count > 0) revoke_keys(win, gone);
  destroy(win, gone);
  return MPI_SUCCESS;
}

static bool same_memory(hy_memory a, hy_memory b) { return a.kind == b.kind && a.device == b.device; }

/* The bounds of the data fit in 64 bits. */
HY_NOINLINE static int locate_run_by_run(hy_win *win, int64_t address, const hy_layout *layout, int64_t bytes,
                                         const hy_win_region **out) {
  const hy_win_region *first = NULL;
  hy_cursor cursor = hy_cursor_over(layout, 0, bytes);
  for (hy_run run; hy_cursor_next(&cursor, &run);) {
    int64_t at = address + run.displacement;
    for (int64_t end = at + run.bytes; at < end;) {
      const hy_win_region *region = hy_ranges_find(&win->self->regions, at);
      if (region == NULL)
        return hy_fail(MPI_ERR_RMA_RANGE, "address %#" PRIx64 " is not attached on rank %d", at,
                       win->self->rank);
      if (first == NULL) first = region;
      if (!same_memory(first->memory, region->memory))
        return hy_fail(MPI_ERR_RMA_RANGE,
                       "one access reaches two kinds of memory on rank %d, the second at %#" PRIx64,
                       win->self->rank, at);
      at = region->range.end;
    }
  }
  *out = first;
  return first != NULL ? MPI_SUCCESS : hy_fail(MPI_ERR_RMA_RANGE, "an access names no data");
}

int hy_directory_locate(hy_win *win, int64_t address, const hy_layout *layout, int64_t bytes, hy_span *out) {
  hy_range reach;
  if (!hy_access_reach(address, layout, bytes, &reach))
    return hy_fail(MPI_ERR_RMA_RANGE, "an access at %#" PRIx64 " exceeds the address space", address);
  const hy_win_region *region = hy_ranges_find(&win->self->regions, reach.start);
  if (HY_UNLIKELY(region == NULL || reach.end > region->range.end)) {
    int err = locate_run_by_run(win, address, layout, bytes, &region);
    if (err != MPI_SUCCESS) return err;
  }
  *out = (hy_span){(char *)(address + region->shift), layout, 0, region->memory};
  return MPI_SUCCESS;
}

/* Returns the size of the network's key that follows the description. */
static size_t describe(hy_local_region *source, const hy_member *reader, hy_region_keys *keys) {
  const hy_win_region *region = &source->region;
  void *base = (void *)(region->range.start + region->shift);
  int64_t bytes = region->range.end - region->range.start;
  memset(keys, 0, sizeof *keys);
  keys->range = (hy_range){region->range.start, region->range.end};
  keys->owner_shift = region->shift;
  keys->on_device = hy_memory_on_device(region->memory);
  if (hy_peer_is_local(reader->peer)) {
    keys->place = source->place;
    keys->has_ipc_key = keys->on_device && hy_device->ipc_export(base, bytes, &keys->ipc_key) == NULL;
    if (reader->win->flavor != MPI_WIN_FLAVOR_DYNAMIC) keys->ipc_key.use = HY_IPC_WINDOW;
    if (!reader->win->network_atomics) return 0;
  }
  if (!hy_network_register(reader->win, source)) return 0;
  size_t key_bytes = source->registration.key_bytes;
  return key_bytes <= HY_RECORD_PAYLOAD - sizeof *keys ? key_bytes : 0;
}

static void add_holder(hy_local_region *region, int rank) {
  int count = region->holder_count;
  if ((count & (count - 1)) == 0) {
    int *holders = realloc(region->holders, hy_max(2 * count, 1) * sizeof *holders);
    if (holders == NULL) hy_fatal("out of memory for the list of a region's origins");
    region->holders = holders;
  }
  region->holders[region->holder_count++] = rank;
}

void hy_directory_take_report(hy_member *origin, int64_t start) {
  hy_local_region *region = hy_ranges_find(&origin->win->self->regions, start);
  if (region != NULL) add_holder(region, origin->rank);
  origin->win->reported_reads++;
}

void hy_directory_send_keys(hy_member *origin, int64_t address) {
  hy_local_region *source = hy_ranges_find(&origin->win->self->regions, address);
  if (source == NULL) return;
  if (origin->win->flavor == MPI_WIN_FLAVOR_DYNAMIC) add_holder(source, origin->rank);
  hy_region_keys keys;
  size_t key_bytes = describe(source, origin, &keys);
  hy_record record = {.kind = HY_RECORD_KEYS, .payload_bytes = sizeof keys + key_bytes};
  char *payload = hy_channel_append(hy_channel_of(origin), &record);
  memcpy(payload, &keys, sizeof keys);
  if (key_bytes > 0) memcpy(payload + sizeof keys, source->registration.packed_key, key_bytes);
}
