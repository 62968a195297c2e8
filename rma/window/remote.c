#include "rma/window/remote.h"

#include <stdlib.h>

#include "rma/channel/channel.h"
#include "runtime/base/error.h"

void hy_remote_release(hy_remote_region *remote) {
  if (--remote->references > 0) return;
  if (remote->region.mapped) hy_mapping_release(remote->place);
  if (remote->network_key != NULL) remote->member->win->network->close_key(remote->network_key);
  if (remote->revoked) hy_channel_notify(remote->member, HY_RECORD_REVOKED, 0);
  free(remote->ipc_key);
  free(remote);
}

void hy_remote_clear(hy_member *member) {
  for (hy_remote_region *remote; (remote = hy_ranges_take(&member->regions)) != NULL;)
    hy_remote_release(remote);
}

static int map(hy_remote_region *remote, hy_shared_place place) {
  void *address = NULL;
  int err = hy_mapping_acquire(place, remote->member->win->self->info.maps_little, &address);
  if (err != MPI_SUCCESS) return err;
  remote->place = place;
  remote->region.mapped = true;
  remote->region.shift = (intptr_t)address - remote->region.range.start;
  return MPI_SUCCESS;
}

static hy_remote_region *create(hy_member *member, hy_range range) {
  hy_remote_region *remote = hy_allocate_or_abort(sizeof *remote);
  *remote = (hy_remote_region){.member = member, .references = 1};
  hy_ranges_insert(&member->regions, &remote->region.range, range.start, range.end);
  return remote;
}

int hy_remote_map_window(hy_member *member) {
  const hy_member_info *info = &member->info;
  if (member->control == NULL || info->bytes == 0 || info->memory.key == 0 || member->regions.root != NULL)
    return MPI_SUCCESS;
  hy_remote_region *remote = create(member, (hy_range){0, info->bytes});
  int err = map(remote, info->memory);
  if (err != MPI_SUCCESS) hy_remote_clear(member);
  return member->win->self->info.maps_little ? MPI_SUCCESS : err;
}

/* A key that cannot be opened is left out, and the accesses that would have used it stay requests. */
void hy_remote_add(hy_member *member, const hy_region_keys *keys, size_t bytes) {
  hy_remote_region *remote = create(member, keys->range);
  remote->owner_shift = keys->owner_shift;
  if (keys->on_device) remote->region.memory.kind = HY_MEMORY_DEVICE;
  if (keys->place.key != 0) map(remote, keys->place);
  if (keys->has_ipc_key) remote->ipc_key = malloc(sizeof *remote->ipc_key);
  if (remote->ipc_key != NULL) *remote->ipc_key = keys->ipc_key;
  if (bytes > sizeof *keys) remote->network_key = member->win->network->open_key(member->peer, keys + 1);
}

void hy_remote_revoke(hy_member *member, int64_t start) {
  hy_remote_region *remote = hy_ranges_find(&member->regions, start);
  HY_ASSERT(remote != NULL);
  hy_ranges_remove(&member->regions, &remote->region.range);
  remote->revoked = true;
  hy_remote_release(remote);
}
