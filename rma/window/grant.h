/* rma/window/grant.h: an origin's keys to one region of a target. Every access works without them, as a
 * request that the target carries out; a grant lets the origin reach the memory itself.
 * Ownership: the member's set of regions holds one reference, and so does each pending access. When the last
 *            reference to a revoked grant goes, the target is told.
 * Threads:   the caller holds the engine lock. */
#pragma once
#include "gpu/ipc/ipc.h"
#include "rma/window/window.h"
#include "transports/ucx/rma.h"

/* A grant as it travels. A packed UCX key may follow it. */
typedef struct hy_grant_text {
  hy_range range;
  int64_t owner_shift; /* from window addresses to the target's own */
  hy_shared_place place;
  bool on_device, has_ipc_key;
  hy_ipc_key ipc_key;
} hy_grant_text;

typedef struct hy_grant {
  hy_win_region region;
  hy_member *member;
  int64_t references;
  bool revoked, emulated;
  int64_t owner_shift;
  hy_shared_place place;
  hy_ipc_key *ipc_key;
  hy_ucx_key *ucx_key;
} hy_grant;

/* If the member's card names memory that this process can map, makes sure that there is a grant for it. */
int hy_grant_from_card(hy_member *member);
void hy_grant_accept(hy_member *member, const hy_grant_text *text, size_t bytes);
void hy_grant_revoke(hy_member *member, int64_t start);
void hy_grant_release(hy_grant *grant);
void hy_grants_clear(hy_member *member);
