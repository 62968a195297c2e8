/* rma/window/remote.h: a region of another member, with the keys that let this process reach it without that
 * member's help. Every access also works without keys, as a request that the target carries out.
 * Ownership: the member's set of regions holds one reference, and so does each pending access. When the last
 *            reference to a revoked region goes, its owner is told.
 * Threads:   the caller holds the lock of the window's worker. */
#pragma once
#include "rma/window/window.h"
#include "runtime/engine/rma.h"
#include "runtime/memory/device.h"

/* A region's keys as they travel. The network's packed key may follow. */
typedef struct hy_region_keys {
  hy_range range;
  int64_t owner_shift; /* from window addresses to the target's own */
  hy_shared_place place;
  bool on_device, has_ipc_key;
  hy_ipc_key ipc_key;
} hy_region_keys;

typedef struct hy_remote_region {
  hy_win_region region;
  hy_member *member;
  int64_t references;
  bool revoked;
  int64_t owner_shift;
  hy_shared_place place;
  hy_ipc_key *ipc_key;
  hy_remote_key *network_key;
} hy_remote_region;

/* If the member's control block names memory that this process can map, makes sure that it is mapped. */
int hy_remote_map_window(hy_member *member);
/* Returns the region that holds the address, without a reference, or NULL. If its keys are missing, it may
 * read them from the member's table or ask for them. It waits for the answer only with `wait`. */
hy_remote_region *hy_remote_find(hy_member *member, int64_t address, bool wait);
/* Adds a region that has no keys yet. */
hy_remote_region *hy_remote_create(hy_member *member, hy_range range);
void hy_remote_add(hy_member *member, const hy_region_keys *keys, size_t bytes);
void hy_remote_revoke(hy_member *member, int64_t start);
void hy_remote_release(hy_remote_region *remote);
void hy_remote_clear(hy_member *member);
