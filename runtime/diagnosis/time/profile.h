/* runtime/diagnosis/time/profile.h: one rank's figures for the profile. Its tables have fixed sizes.
 * Threads: the caller holds the process lock. */
#pragma once
#include "runtime/base/trace.h"
#include "runtime/job/bytes.h"
#include "runtime/object/kinds/comm.h"

void hy_profile_start(void);

/* Returns the number of a call site. `call` is a literal. Once the table is full, a new site counts as an
 * unknown place of that call. */
int hy_profile_find_site(const char *call, uintptr_t frame);
/* `path` is the one that the call used last, or HY_PATH_COUNT. */
void hy_profile_count_call(int site, int64_t bytes, int64_t ns, hy_path_id path);
hy_trace_listener hy_profile_count_traffic;

/* These three return the total to which the caller adds its waiting. The first is for a world rank, or for
 * all else with -1. The last also counts an arrival at a collective. `kind` is as in timing.h. */
int64_t *hy_profile_wait_for_rank(int world_rank);
int64_t *hy_profile_wait_in_collective(const hy_comm *comm, int kind);
int64_t *hy_profile_join(const hy_comm *comm, int kind, const char *call, int64_t arrived_ns);

/* What two ranks share. */
typedef struct hy_nearness {
  bool node, domain;
} hy_nearness;
/* From now on, traffic with this peer counts towards the comparison of a topology's two orders. A later
 * topology replaces an earlier one, unless only the earlier has `allowed` reordering. */
void hy_profile_compare_orders(const hy_peer *peer, bool allowed, hy_nearness given, hy_nearness reordered);

/* The bytes between the ranks of topologies, and those of them that stay near in each order. */
enum {
  HY_IN_TOPOLOGY,
  HY_IN_NODE,
  HY_IN_DOMAIN,
  HY_IN_NODE_REORDERED,
  HY_IN_DOMAIN_REORDERED,
  HY_NEARNESSES
};

typedef struct hy_cost {
  int64_t count, bytes, ns;
} hy_cost;

/* Appends the figures as a record of bytes.h, in which each list starts with its length:
 * - the host's name, the nanoseconds since the start, and those of waits for no known rank
 * - a hy_cost for each path, and the bytes of each nearness
 * - sites, in the order of their numbers: the call, a location (where/stack.h) of at most a frame, a hy_cost
 * - peers: the world rank, the bytes counted here, the nanoseconds of waiting for it
 * - collectives: a key that all members share, the call, the communicator's name and size, the arrivals,
 *   the mean of their times, the nanoseconds of waiting
 * - slow paths: the path, the reason, the operations, the bytes */
void hy_profile_finish(hy_bytes *record);
