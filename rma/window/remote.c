#include "rma/window/remote.h"

#include <stdlib.h>

#include "rma/channel/channel.h"
#include "rma/network/network.h"
#include "runtime/base/error.h"

/* Keys cost a round trip when their region is detached, so a region that is used once should get none. */
enum { MISSES_PER_ASK = 4 };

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
  int err = hy_mapping_acquire(place, remote->member->win->self->control->maps_little, &address);
  if (err != MPI_SUCCESS) return err;
  remote->place = place;
  remote->region.mapped = true;
  remote->region.shift = (intptr_t)address - remote->region.range.start;
  return MPI_SUCCESS;
}

hy_remote_region *hy_remote_create(hy_member *member, hy_range range) {
  hy_remote_region *remote = hy_allocate_or_abort(sizeof *remote);
  *remote = (hy_remote_region){.member = member, .references = 1};
  hy_ranges_insert(&member->regions, &remote->region.range, range.start, range.end);
  return remote;
}

int hy_remote_map_window(hy_member *member) {
  const hy_member_info *info = &member->info;
  if (member->control == NULL || info->bytes == 0 || member->control->memory.key == 0 ||
      member->regions.root != NULL)
    return MPI_SUCCESS;
  hy_remote_region *remote = hy_remote_create(member, (hy_range){0, info->bytes});
  int err = map(remote, member->control->memory);
  if (err != MPI_SUCCESS) hy_remote_clear(member);
  return member->win->self->control->maps_little ? MPI_SUCCESS : err;
}

/* A key that cannot be opened is left out, and the accesses that would have used it stay requests. */
void hy_remote_add(hy_member *member, const hy_region_keys *keys, size_t bytes) {
  hy_remote_region *remote = hy_remote_create(member, keys->range);
  remote->owner_shift = keys->owner_shift;
  if (keys->on_device) remote->region.memory.kind = HY_MEMORY_DEVICE;
  if (keys->place.key != 0) map(remote, keys->place);
  if (keys->has_ipc_key) remote->ipc_key = malloc(sizeof *remote->ipc_key);
  if (remote->ipc_key != NULL) *remote->ipc_key = keys->ipc_key;
  if (bytes > sizeof *keys)
    remote->network_key = member->win->network->open_key(hy_channel_of(member)->endpoint, keys + 1);
}

void hy_remote_revoke(hy_member *member, int64_t start) {
  hy_remote_region *remote = hy_ranges_find(&member->regions, start);
  HY_ASSERT(remote != NULL);
  hy_ranges_remove(&member->regions, &remote->region.range);
  remote->revoked = true;
  hy_remote_release(remote);
}

static void fetch_keys(hy_channel *channel, int64_t address, bool wait) {
  hy_member *member = channel->member;
  const hy_win *win = member->win;
  bool has_table = win->network != NULL && member->control == NULL;
  bool is_due = wait || win->flavor != MPI_WIN_FLAVOR_DYNAMIC || (has_table && !channel->table_was_full) ||
                ++channel->misses % MISSES_PER_ASK == 0;
  if (wait) hy_channel_await(channel, channel->asked_at);
  if (!is_due || channel->acknowledged < channel->asked_at ||
      hy_ranges_find(&member->regions, address) != NULL)
    return;
  if (has_table) hy_network_look_up(member, address);
  if (hy_ranges_find(&member->regions, address) != NULL) return;
  channel->asked_at = hy_channel_request(channel, HY_RECORD_ASK_KEYS, address);
  if (wait) hy_channel_await(channel, channel->asked_at);
}

hy_remote_region *hy_remote_find(hy_member *member, int64_t address, bool wait) {
  hy_remote_region *remote = hy_ranges_find(&member->regions, address);
  if (HY_LIKELY(remote != NULL) || (member->control == NULL && member->win->network == NULL)) return remote;
  /* One thread at a time, or the owner would count this process twice among the holders of the keys. */
  hy_channel *channel = hy_channel_of(member);
  HY_WAIT_UNTIL(!channel->fetching_keys);
  channel->fetching_keys = true;
  fetch_keys(channel, address, wait);
  channel->fetching_keys = false;
  return hy_ranges_find(&member->regions, address);
}
