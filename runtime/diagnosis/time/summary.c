#include "runtime/diagnosis/time/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/diagnosis/time/gather.h"
#include "runtime/diagnosis/where/describe.h"
#include "runtime/diagnosis/where/symbols.h"
#include "runtime/job/job.h"

typedef struct member {
  int rank;
  int64_t arrivals, mean_arrival_ns, waited_ns;
} member;

/* The records come from this library, so damage is a broken invariant. */
static int64_t take_number(hy_bytes *record) {
  bool damaged = false;
  int64_t number = hy_bytes_take_number(record, INT64_MIN, INT64_MAX, &damaged);
  HY_ASSERT(!damaged);
  return number;
}

static char *take_text(hy_bytes *record) {
  char *text = hy_bytes_take_text(record, &(bool){false});
  HY_ASSERT(text != NULL);
  return text;
}

static hy_cost take_cost(hy_bytes *record) {
  hy_cost cost;
  cost.count = take_number(record);
  cost.bytes = take_number(record);
  cost.ns = take_number(record);
  return cost;
}

/* Returns a copy that lasts as long as the summary. */
static const char *keep(hy_summary *summary, const char *text) {
  if (hy_store_get(&summary->texts, text) == NULL) hy_store_set(&summary->texts, text, text);
  return hy_store_get(&summary->texts, text);
}

/* A new row is zeroed. The pointer lasts until the next is added. */
static void *find_row(hy_rows *rows, const char *key, size_t row_bytes) {
  size_t offset = hy_store_number(&rows->numbers, key, &rows->count) * row_bytes;
  while (hy_bytes_size(&rows->bytes) < offset + row_bytes) hy_bytes_append(&rows->bytes, "", 1);
  return hy_bytes_front(&rows->bytes) + offset;
}

static hy_spread *add_cost(hy_summary *summary, hy_rows *rows, const char *name, const char *place,
                           hy_cost cost) {
  hy_bytes key = {0};
  hy_bytes_format(&key, "%s %s", name, place);
  hy_spread *row = find_row(rows, hy_bytes_front(&key), sizeof *row);
  hy_bytes_free(&key);
  row->name = keep(summary, name);
  row->place = place;
  row->sum = (hy_cost){row->sum.count + cost.count, row->sum.bytes + cost.bytes, row->sum.ns + cost.ns};
  row->present_ns += cost.ns;
  return row;
}

/* A row that a later rank adds starts as if rank 0 had spent nothing there, which is so. */
static void end_rank(hy_rows *rows, int rank) {
  for (hy_spread *row = HY_ROWS(hy_spread, *rows); row < HY_ROWS(hy_spread, *rows) + rows->count; row++) {
    if (rank == 0 || row->present_ns < row->least_ns) {
      row->least_ns = row->present_ns;
      row->least_rank = rank;
    }
    if (row->present_ns > row->most_ns) {
      row->most_ns = row->present_ns;
      row->most_rank = rank;
    }
    row->present_ns = 0;
  }
}

static const char *find_place(hy_summary *summary, const char *location) {
  const char *frame = strchrnul(location, '\n');
  if (hy_store_get(&summary->places, frame) == NULL) {
    hy_bytes place = {0};
    hy_describe_place(&place, location);
    hy_store_set(&summary->places, frame, hy_bytes_front(&place));
    hy_bytes_free(&place);
  }
  return hy_store_get(&summary->places, frame);
}

static void add_sites(hy_summary *summary, int rank, hy_bytes *record) {
  summary->own_site_count = (int)take_number(record);
  free(summary->own_sites);
  summary->own_sites = hy_allocate_or_abort(summary->own_site_count * sizeof *summary->own_sites);
  for (int i = 0; i < summary->own_site_count; i++) {
    const char *call = take_text(record), *place = find_place(summary, take_text(record));
    hy_cost cost = take_cost(record);
    add_cost(summary, &summary->calls, call, "", cost);
    const hy_spread *site = add_cost(summary, &summary->sites, call, place, cost);
    summary->own_sites[i] = (int)(site - HY_ROWS(hy_spread, summary->sites));
    summary->ranks[rank].inside_ns += cost.ns;
  }
}

static void blame(hy_summary *summary, int waiter, int awaited, int64_t ns) {
  summary->ranks[awaited].awaited_ns += ns;
  if (ns > summary->ranks[waiter].longest_wait_ns) {
    summary->ranks[waiter].longest_wait_ns = ns;
    summary->ranks[waiter].longest_wait_for = awaited;
  }
  summary->waits_ns[waiter / summary->ranks_per_cell][awaited / summary->ranks_per_cell] += ns;
}

static void add_peers(hy_summary *summary, int rank, hy_bytes *record) {
  for (int64_t count = take_number(record); count > 0; count--) {
    int peer = (int)take_number(record);
    int row = rank / summary->ranks_per_cell, column = peer / summary->ranks_per_cell;
    int64_t bytes = take_number(record), waited_ns = take_number(record);
    summary->traffic_bytes[row][column] += bytes;
    if (row != column) summary->traffic_bytes[column][row] += bytes;
    summary->ranks[rank].waited_ns += waited_ns;
    blame(summary, rank, peer, waited_ns);
  }
}

static void add_collectives(hy_summary *summary, int rank, hy_bytes *record) {
  for (int64_t count = take_number(record); count > 0; count--) {
    char key[24];
    snprintf(key, sizeof key, "%" PRId64, take_number(record));
    hy_collective_summary *row = find_row(&summary->collectives, key, sizeof *row);
    const char *call = take_text(record), *comm = take_text(record);
    int size = (int)take_number(record);
    if (row->call == NULL)
      *row = (hy_collective_summary){keep(summary, call), keep(summary, comm), size, .first_rank = rank};
    member own = {.rank = rank, .arrivals = take_number(record)};
    own.mean_arrival_ns = hy_gather_job_time(rank, take_number(record));
    own.waited_ns = take_number(record);
    hy_bytes_append(&row->members, &own, sizeof own);
    row->waited_ns += own.waited_ns;
    summary->ranks[rank].waited_ns += own.waited_ns;
  }
}

static void add_detours(hy_summary *summary, hy_bytes *record) {
  for (int64_t count = take_number(record); count > 0; count--) {
    hy_path_id path = (hy_path_id)take_number(record);
    const char *reason = keep(summary, take_text(record));
    char key[48];
    snprintf(key, sizeof key, "%d %p", path, (const void *)reason);
    hy_detour_summary *row = find_row(&summary->detours, key, sizeof *row);
    row->path = path;
    row->reason = reason;
    row->cost.count += take_number(record);
    row->cost.bytes += take_number(record);
  }
}

void hy_summary_add(hy_summary *summary, int rank, hy_bytes *record) {
  if (rank == 0) {
    summary->size = hy_job.size;
    summary->ranks = hy_allocate_or_abort(summary->size * sizeof *summary->ranks);
    summary->ranks_per_cell = (summary->size + HY_MAP_SIDE - 1) / HY_MAP_SIDE;
  }
  char *host = take_text(record);
  hy_describe_clean(host, false);
  summary->ranks[rank].host = keep(summary, host);
  summary->ranks[rank].elapsed_ns = take_number(record);
  summary->ranks[rank].waited_ns = take_number(record);
  for (int path = 0; path < HY_PATH_COUNT; path++)
    add_cost(summary, &summary->paths, hy_path_rows[path].name, "", take_cost(record));
  for (int i = 0; i < HY_NEARNESSES; i++) summary->nearness[i] += take_number(record);
  add_sites(summary, rank, record);
  add_peers(summary, rank, record);
  add_collectives(summary, rank, record);
  add_detours(summary, record);
  end_rank(&summary->paths, rank);
  end_rank(&summary->calls, rank);
  end_rank(&summary->sites, rank);
}

/* The starts of persistent collectives are not seen, and there the member that waits least counts as last. */
static double lateness_ns(const member *one, const member *other) {
  if (one->arrivals != other->arrivals) return 0;
  if (one->arrivals == 0) return (double)(other->waited_ns - one->waited_ns);
  return (double)(one->mean_arrival_ns - other->mean_arrival_ns) * (double)one->arrivals;
}

/* Each member has waited for the one that arrives last on average, up to the time by which it was earlier. */
static void blame_last(hy_summary *summary, hy_collective_summary *row) {
  const member *first = (const member *)(void *)hy_bytes_front(&row->members), *last = first;
  const member *end = first + hy_bytes_size(&row->members) / sizeof *first;
  for (const member *one = first; one < end; one++)
    if (lateness_ns(one, last) > 0) last = one;
  row->last_to_arrive = last->rank;
  for (const member *one = first; one < end; one++) {
    double early_ns = lateness_ns(last, one);
    int64_t ns = early_ns < (double)one->waited_ns ? (int64_t)early_ns : one->waited_ns;
    blame(summary, one->rank, last->rank, ns);
    row->blamed_ns += ns;
  }
  hy_bytes_free(&row->members);
}

/* The ranks stop timing when they reach the end, and then wait for the last. */
static void blame_last_to_finish(hy_summary *summary) {
  hy_rank_summary *ranks = summary->ranks;
  int last = 0;
  for (int rank = 0; rank < summary->size; rank++)
    if (ranks[rank].elapsed_ns > ranks[last].elapsed_ns) last = rank;
  summary->elapsed_ns = ranks[last].elapsed_ns;
  int64_t total_ns = 0;
  for (int rank = 0; rank < summary->size; rank++) {
    int64_t ns = summary->elapsed_ns - ranks[rank].elapsed_ns;
    ranks[rank].waited_ns += ns;
    blame(summary, rank, last, ns);
    total_ns += ns;
  }
  hy_collective_summary *row = find_row(&summary->collectives, "end", sizeof *row);
  *row =
      (hy_collective_summary){"MPI_Finalize", "(all ranks)", summary->size, 0, last, total_ns, total_ns, {0}};
}

/* A rank may be late only because it has waited for another. So the waits for it count for the rank that
 * waits least among those that it leads to, by each one's longest wait. */
static void trace_waits_back(hy_summary *summary) {
  hy_rank_summary *ranks = summary->ranks;
  int *walks = hy_allocate_or_abort(summary->size * sizeof *walks);
  for (int start = 0; start < summary->size; start++) {
    int cause = start;
    for (int at = start; walks[at] != start + 1;
         at = ranks[at].longest_wait_ns > 0 ? ranks[at].longest_wait_for : at) {
      walks[at] = start + 1;
      if (ranks[at].waited_ns < ranks[cause].waited_ns) cause = at;
    }
    ranks[cause].caused_ns += ranks[start].awaited_ns;
  }
  free(walks);
}

static int descending(int64_t a, int64_t b) { return (a < b) - (a > b); }

static int by_time(const void *a, const void *b) {
  return descending(((const hy_spread *)a)->sum.ns, ((const hy_spread *)b)->sum.ns);
}

static int by_waiting(const void *a, const void *b) {
  return descending(((const hy_collective_summary *)a)->waited_ns,
                    ((const hy_collective_summary *)b)->waited_ns);
}

static int by_bytes(const void *a, const void *b) {
  return descending(((const hy_detour_summary *)a)->cost.bytes, ((const hy_detour_summary *)b)->cost.bytes);
}

static void sort(hy_rows *rows, size_t row_bytes, int (*compare)(const void *, const void *)) {
  hy_store_clear(&rows->numbers);
  qsort(hy_bytes_front(&rows->bytes), rows->count, row_bytes, compare);
}

void hy_summary_conclude(hy_summary *summary) {
  hy_symbols_close();
  for (int i = 0; i < summary->collectives.count; i++)
    blame_last(summary, &HY_ROWS(hy_collective_summary, summary->collectives)[i]);
  blame_last_to_finish(summary);
  trace_waits_back(summary);
  sort(&summary->calls, sizeof(hy_spread), by_time);
  sort(&summary->sites, sizeof(hy_spread), by_time);
  sort(&summary->paths, sizeof(hy_spread), by_time);
  sort(&summary->collectives, sizeof(hy_collective_summary), by_waiting);
  sort(&summary->detours, sizeof(hy_detour_summary), by_bytes);
}

void hy_summary_free(hy_summary *summary) {
  hy_rows *tables[] = {&summary->calls, &summary->sites, &summary->paths, &summary->collectives,
                       &summary->detours};
  for (size_t i = 0; i < HY_LENGTH(tables); i++) hy_bytes_free(&tables[i]->bytes);
  hy_store_clear(&summary->texts);
  hy_store_clear(&summary->places);
  free(summary->own_sites);
  free(summary->ranks);
}

void hy_summary_put_verdict(hy_bytes *out, const hy_summary *summary) {
  const hy_rank_summary *worst = summary->ranks;
  int64_t outside_ns = 0;
  for (const hy_rank_summary *one = summary->ranks; one < summary->ranks + summary->size; one++) {
    if (one->caused_ns > worst->caused_ns) worst = one;
    outside_ns += hy_rank_outside_ns(one);
  }
  if (worst->caused_ns == 0) return;
  int64_t own_ns = hy_rank_outside_ns(worst);
  hy_bytes_format(
      out,
      "The others wait most for rank %d on %s, directly or through other ranks: %.4f s between them. "
      "It spends %.4f s outside MPI, and they %.4f s on average.",
      (int)(worst - summary->ranks), worst->host, hy_seconds(worst->caused_ns), hy_seconds(own_ns),
      hy_seconds(outside_ns - own_ns) / (summary->size - 1));
}
