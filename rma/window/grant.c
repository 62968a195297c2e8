#include "rma/window/grant.h"

#include <stdlib.h>

#include "rma/channel/channel.h"
#include "runtime/base/error.h"

void hy_grant_release(hy_grant *grant) {
  if (--grant->references > 0) return;
  if (grant->region.mapped) hy_mapping_release(grant->place);
  if (grant->ucx_key != NULL) hy_ucx_key_close(grant->ucx_key);
  if (grant->revoked) hy_channel_tell(grant->member, HY_RECORD_RETURN, 0);
  free(grant->ipc_key);
  free(grant);
}

void hy_grants_clear(hy_member *member) {
  for (hy_grant *grant; (grant = hy_ranges_take(&member->regions)) != NULL;) hy_grant_release(grant);
}

static int map(hy_grant *grant, hy_shared_place place) {
  void *address = NULL;
  int err = hy_mapping_acquire(place, grant->member->win->self->card.maps_little, &address);
  if (err != MPI_SUCCESS) return err;
  grant->place = place;
  grant->region.mapped = true;
  grant->region.shift = (intptr_t)address - grant->region.range.start;
  return MPI_SUCCESS;
}

static hy_grant *create(hy_member *member, hy_range range) {
  hy_grant *grant = hy_allocate_or_abort(sizeof *grant);
  *grant = (hy_grant){.member = member, .references = 1};
  hy_ranges_insert(&member->regions, &grant->region.range, range.start, range.end);
  return grant;
}

int hy_grant_from_card(hy_member *member) {
  const hy_card *card = &member->card;
  if (member->control == NULL || card->bytes == 0 || card->memory.key == 0 || member->regions.root != NULL)
    return MPI_SUCCESS;
  hy_grant *grant = create(member, (hy_range){0, card->bytes});
  int err = map(grant, card->memory);
  if (err != MPI_SUCCESS) hy_grants_clear(member);
  return member->win->self->card.maps_little ? MPI_SUCCESS : err;
}

/* A key that cannot be opened is left out, and the accesses that would have used it stay requests. */
void hy_grant_accept(hy_member *member, const hy_grant_text *text, size_t bytes) {
  hy_grant *grant = create(member, text->range);
  grant->owner_shift = text->owner_shift;
  if (text->on_device) grant->region.memory.kind = HY_MEMORY_DEVICE;
  if (text->place.key != 0) map(grant, text->place);
  if (text->has_ipc_key) grant->ipc_key = malloc(sizeof *grant->ipc_key);
  if (grant->ipc_key != NULL) *grant->ipc_key = text->ipc_key;
  grant->emulated = hy_ucx_key_is_emulated(bytes - sizeof *text);
  if (bytes > sizeof *text) grant->ucx_key = hy_ucx_key_open(member->peer, text + 1);
}

void hy_grant_revoke(hy_member *member, int64_t start) {
  hy_grant *grant = hy_ranges_find(&member->regions, start);
  HY_ASSERT(grant != NULL);
  hy_ranges_remove(&member->regions, &grant->region.range);
  grant->revoked = true;
  hy_grant_release(grant);
}
