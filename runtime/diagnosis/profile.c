#include "runtime/diagnosis/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/trace.h"
#include "runtime/engine/lock.h"
#include "runtime/job/bytes.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/awaited.h"

/* The rows: the paths, the bytes between ranks of topologies, then the calls by hash. */
enum { IN_TOPOLOGY = HY_PATH_COUNT, IN_NODE, IN_DOMAIN, IN_NODE_REORDERED, IN_DOMAIN_REORDERED, FIXED_ROWS };
enum { CALL_SLOTS = 2048 /* over twice the number of functions */, ROWS = FIXED_ROWS + CALL_SLOTS };

typedef struct row {
  char name[40];
  int64_t count, bytes, ns;
} row;

/* A row over all ranks. */
typedef struct total {
  row sum;
  int64_t most_ns, least_ns;
  int most_rank, least_rank, ranks;
} total;

typedef struct comparison {
  bool known, allowed;
  hy_nearness given, reordered;
} comparison;

static row *rows;
static comparison *comparisons; /* by world rank */
static int64_t started_ns;
static HY_THREAD_LOCAL struct {
  const char *name;
  int64_t began_ns;
  hy_path_id latest_path;
} call;

static row *row_of(row *table, size_t stride, const char *name) {
  uint64_t slot = 0;
  for (const char *at = name; *at != '\0'; at++) slot = slot * 31 + (unsigned char)*at;
  for (;; slot++) {
    row *found = (row *)(void *)((char *)table + (FIXED_ROWS + slot % CALL_SLOTS) * stride);
    if (found->name[0] == '\0') snprintf(found->name, sizeof found->name, "%s", name);
    if (strncmp(found->name, name, sizeof found->name - 1) == 0) return found;
  }
}

static void on_call(bool entering) {
  if (entering) {
    call.name = hy_thread.call;
    call.latest_path = HY_PATH_COUNT;
    hy_thread.bytes = 0;
    call.began_ns = hy_clock_ns();
  } else if (call.name != NULL) {
    int64_t ns = hy_clock_ns() - call.began_ns;
    row *own = row_of(rows, sizeof *rows, call.name);
    own->count++;
    own->bytes += hy_thread.bytes;
    own->ns += ns;
    if (call.latest_path != HY_PATH_COUNT) rows[call.latest_path].ns += ns;
  }
}

static void on_traffic(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  (void)reason;
  call.latest_path = path;
  if (comparisons == NULL || world_rank < 0 || world_rank >= hy_job.size || !comparisons[world_rank].known)
    return;
  const comparison *peer = &comparisons[world_rank];
  rows[IN_TOPOLOGY].bytes += bytes;
  rows[IN_NODE].bytes += bytes * peer->given.node;
  rows[IN_DOMAIN].bytes += bytes * peer->given.domain;
  rows[IN_NODE_REORDERED].bytes += bytes * peer->reordered.node;
  rows[IN_DOMAIN_REORDERED].bytes += bytes * peer->reordered.domain;
}

void hy_profile_compare_orders(const hy_peer *peer, bool allowed, hy_nearness given, hy_nearness reordered) {
  if (comparisons == NULL || peer->job != hy_job.id || peer == hy_peers.self) return;
  comparison *own = &comparisons[peer->world_rank];
  if (allowed || !own->allowed) *own = (comparison){true, allowed, given, reordered};
}

void hy_profile_start(void) {
  comparisons = hy_allocate_or_abort(hy_job.size * sizeof *comparisons);
  hy_trace_add_profiler(on_traffic);
  rows = hy_allocate_or_abort(ROWS * sizeof *rows);
  started_ns = hy_clock_ns();
  hy_lock_enable();
  hy_lock_merge_all();
  hy_call_observer = on_call;
}

static void add(total *to, const row *one, int rank) {
  to->sum.count += one->count;
  to->sum.bytes += one->bytes;
  to->sum.ns += one->ns;
  if (to->ranks == 0 || one->ns > to->most_ns) {
    to->most_ns = one->ns;
    to->most_rank = rank;
  }
  if (to->ranks++ == 0 || one->ns < to->least_ns) {
    to->least_ns = one->ns;
    to->least_rank = rank;
  }
}

/* Moves one rank's rows to rank 0, and returns how many they are. */
static int64_t exchange(int rank, int64_t count) {
  hy_awaited moving = {.transfer.done.run = hy_awaited_end};
  hy_buffer data = hy_buffer_of_bytes(rows, count * (int64_t)sizeof *rows);
  hy_envelope envelope = {hy_context_derive(HY_DOMAIN_PROFILE, hy_job.id, 0) | HY_STREAM_INTERNAL, rank, 0};
  moving.outcome = hy_job.rank == 0 ? hy_transfer_receive(&moving.transfer, &data, envelope)
                                    : hy_transfer_send(&moving.transfer, &data, &hy_peers.world[0], envelope,
                                                       HY_SEND_SYNCHRONOUS);
  HY_WAIT_UNTIL(moving.outcome != HY_PENDING);
  return moving.transfer.status.bytes / (int64_t)sizeof *rows;
}

static int by_time(const void *left, const void *right) {
  int64_t a = ((const total *)left)->sum.ns, b = ((const total *)right)->sum.ns;
  return (a < b) - (a > b);
}

static double seconds(int64_t ns) { return (double)ns / 1e9; }

static void put_table(hy_bytes *out, const char *title, const char *unit, total *totals, int count) {
  qsort(totals, count, sizeof *totals, by_time);
  hy_bytes_format(out, "  %-28s %12s %16s %10s %10s %10s\n", title, unit, "bytes", "mean s", "least s",
                  "most s");
  for (const total *one = totals; one < totals + count; one++)
    if (one->sum.count > 0)
      hy_bytes_format(out, "  %-28s %12" PRId64 " %16" PRId64 " %10.4f %10.4f %10.4f (rank %d)\n",
                      one->sum.name, one->sum.count, one->sum.bytes, seconds(one->sum.ns) / hy_job.size,
                      one->ranks == hy_job.size ? seconds(one->least_ns) : 0, seconds(one->most_ns),
                      one->most_rank);
}

static void put_orders(hy_bytes *out, const total *totals) {
  double percent = (double)totals[IN_TOPOLOGY].sum.bytes / 100;
  if (percent == 0) return;
  hy_bytes_format(out, "  Reordering: of %" PRId64 " bytes between the ranks of topologies,\n",
                  totals[IN_TOPOLOGY].sum.bytes);
  for (int kind = IN_NODE; kind <= IN_DOMAIN; kind++) {
    int64_t given = totals[kind].sum.bytes, reordered = totals[kind - IN_NODE + IN_NODE_REORDERED].sum.bytes;
    if (kind == IN_NODE || given + reordered > 0)
      hy_bytes_format(out, "    %.0f%% stay inside %s in the order given, and %.0f%% with mpirun --reorder\n",
                      (double)given / percent, kind == IN_NODE ? "nodes" : "NVLink domains",
                      (double)reordered / percent);
  }
}

static void print(total *totals, const total *whole, int64_t elapsed_ns) {
  hy_bytes out = {0};
  hy_bytes_format(&out,
                  "halyard: profile of %d ranks over %.4f s. Counts are sums; seconds are for one rank.\n",
                  hy_job.size, seconds(elapsed_ns));
  put_table(&out, "Call", "calls", totals + FIXED_ROWS, CALL_SLOTS);
  put_table(&out, "Path", "operations", totals, HY_PATH_COUNT);
  put_orders(&out, totals);
  hy_bytes_format(&out,
                  "  Imbalance: %.4f s. Rank %d spent least time in MPI, %.4f s, and rank %d most, %.4f s.\n",
                  seconds(whole->most_ns - whole->least_ns), whole->least_rank, seconds(whole->least_ns),
                  whole->most_rank, seconds(whole->most_ns));
  fputs(hy_bytes_front(&out), stderr);
  hy_bytes_free(&out);
}

void hy_profile_finish(void) {
  int64_t elapsed_ns = hy_clock_ns() - started_ns, count = FIXED_ROWS;
  hy_call_observer = NULL;
  for (int path = 0; path < HY_PATH_COUNT; path++) {
    rows[path].count = hy_tally_total(2 * path);
    rows[path].bytes = hy_tally_total(2 * path + 1);
  }
  for (int slot = FIXED_ROWS; slot < ROWS; slot++)
    if (rows[slot].count > 0) rows[count++] = rows[slot];
  if (hy_job.rank != 0) {
    exchange(hy_job.rank, count);
    return;
  }
  total *totals = hy_allocate_or_abort(ROWS * sizeof *totals), whole = {0};
  for (int path = 0; path < HY_PATH_COUNT; path++)
    snprintf(totals[path].sum.name, sizeof totals->sum.name, "%s", hy_path_rows[path].name);
  for (int rank = 0; rank < hy_job.size; rank++) {
    row inside = {0};
    if (rank > 0) count = exchange(rank, ROWS);
    for (int i = 0; i < count; i++) {
      add(i < FIXED_ROWS ? &totals[i] : (total *)row_of(&totals->sum, sizeof *totals, rows[i].name), &rows[i],
          rank);
      if (i >= FIXED_ROWS) inside.ns += rows[i].ns;
    }
    add(&whole, &inside, rank);
  }
  print(totals, &whole, elapsed_ns);
  free(totals);
}
