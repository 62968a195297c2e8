/* runtime/diagnosis/profile.h: time and bytes for each MPI call and each path, under HALYARD_PROFILE.
 * It hooks the process lock, so a job without it pays nothing. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/engine/peer.h"

void hy_profile_start(void);

/* What two ranks share. */
typedef struct hy_nearness {
  bool node, domain;
} hy_nearness;
/* From now on, traffic with this peer counts towards the comparison of a topology's two orders. A later
 * topology replaces an earlier one, unless only the earlier has `allowed` reordering. */
void hy_profile_compare_orders(const hy_peer *peer, bool allowed, hy_nearness given, hy_nearness reordered);

/* Collective over the job. Rank 0 prints the tables. */
void hy_profile_finish(void);
