/* runtime/diagnosis/time/summary.h: the profile of the whole job, which rank 0 makes from the ranks' records.
 * Ownership: start from a zeroed summary, add each rank in order, conclude, and end with hy_summary_free. */
#pragma once
#include "runtime/diagnosis/time/profile.h"
#include "runtime/job/store.h"

/* Rows of one type, which are found by a text. */
typedef struct hy_rows {
  hy_store numbers;
  int count;
  hy_bytes bytes;
} hy_rows;
#define HY_ROWS(type, rows) ((type *)(void *)hy_bytes_front(&(rows).bytes))

/* What a call, a call site or a path cost, over all ranks. */
typedef struct hy_spread {
  const char *name, *place; /* only a site has a place */
  hy_cost sum;
  int64_t least_ns, most_ns, present_ns; /* of one rank; the last is for the rank that is being added */
  int least_rank, most_rank;
} hy_spread;

typedef struct hy_rank_summary {
  const char *host;
  int64_t elapsed_ns, inside_ns;
  int64_t waited_ns, awaited_ns; /* its own waits, and those of the others for it */
  int64_t caused_ns;             /* the waits that are traced back to it */
  int64_t longest_wait_ns;       /* for one rank, */
  int longest_wait_for;          /* which is this one */
} hy_rank_summary;

typedef struct hy_collective_summary {
  const char *call, *comm;
  int size, first_rank, last_to_arrive;
  int64_t waited_ns, blamed_ns; /* over all members; the part that the last one's lateness explains */
  hy_bytes members;
} hy_collective_summary;

typedef struct hy_detour_summary {
  hy_path_id path;
  const char *reason;
  hy_cost cost;
} hy_detour_summary;

enum { HY_MAP_SIDE = 64 };

typedef struct hy_summary {
  int size;
  int64_t elapsed_ns; /* of the last rank to finish */
  hy_rank_summary *ranks;
  int64_t nearness[HY_NEARNESSES];
  hy_rows calls, sites, paths; /* of hy_spread, and once concluded the costliest first */
  hy_rows collectives, detours;

  /* Heat maps, in which a cell stands for this many ranks each way. A row of `waits_ns` waits for a column,
   * and `traffic_bytes` is symmetric. */
  int ranks_per_cell;
  int64_t waits_ns[HY_MAP_SIDE][HY_MAP_SIDE], traffic_bytes[HY_MAP_SIDE][HY_MAP_SIDE];

  /* For the rank that was added last: the row in `sites` of each of its own numbers. */
  int own_site_count, *own_sites;
  hy_store texts, places;
} hy_summary;

void hy_summary_add(hy_summary *summary, int rank, hy_bytes *record);
void hy_summary_conclude(hy_summary *summary);
void hy_summary_free(hy_summary *summary);

/* Threads that are in MPI together may add up to more than the run. */
static inline int64_t hy_rank_outside_ns(const hy_rank_summary *rank) {
  return hy_max(rank->elapsed_ns - rank->inside_ns, 0);
}
/* Appends a sentence on the rank that causes most waiting, if any rank waits for another. */
void hy_summary_put_verdict(hy_bytes *out, const hy_summary *summary);

static inline double hy_seconds(int64_t ns) { return (double)ns / 1e9; }
