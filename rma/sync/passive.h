/* rma/sync/passive.h: takes and gives up a member's lock, for this process or for an origin on another node.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "rma/window/window.h"

typedef struct hy_lock_claim {
  hy_link link;
  hy_lock_attempt attempt;
  hy_completion *done;
} hy_lock_claim;

/* The member is on this node. Follows the HY_PENDING rule. */
int hy_lock_claim_start(hy_lock_claim *claim, const hy_member *member, bool exclusive, hy_completion *done);
void hy_lock_give_up(const hy_member *member, bool exclusive);
