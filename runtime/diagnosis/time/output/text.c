#include <inttypes.h>

#include "runtime/diagnosis/time/output/output.h"

enum { SITES_SHOWN = 8 };

static void put_table(hy_bytes *out, const hy_summary *summary, const char *title, const char *unit,
                      const hy_rows *rows, int most_rows) {
  hy_bytes_format(out, "  %-28s %12s %16s %10s %10s %10s\n", title, unit, "bytes", "mean s", "least s",
                  "most s");
  for (int i = 0; i < hy_min(rows->count, most_rows); i++) {
    const hy_spread *row = &HY_ROWS(hy_spread, *rows)[i];
    if (row->sum.count == 0) continue;
    hy_bytes_format(out, "  %-28s %12" PRId64 " %16" PRId64 " %10.4f %10.4f %10.4f (rank %d)%s%s\n",
                    row->name, row->sum.count, row->sum.bytes, hy_seconds(row->sum.ns) / summary->size,
                    hy_seconds(row->least_ns), hy_seconds(row->most_ns), row->most_rank,
                    *row->place != '\0' ? " in " : "", row->place);
  }
}

void hy_text_put_orders(hy_bytes *out, const hy_summary *summary) {
  const int64_t *bytes = summary->nearness;
  double percent = (double)bytes[HY_IN_TOPOLOGY] / 100;
  if (percent == 0) return;
  hy_bytes_format(out, "  Reordering: of %" PRId64 " bytes between the ranks of topologies,\n",
                  bytes[HY_IN_TOPOLOGY]);
  for (int kind = HY_IN_NODE; kind <= HY_IN_DOMAIN; kind++) {
    int64_t given = bytes[kind], reordered = bytes[kind - HY_IN_NODE + HY_IN_NODE_REORDERED];
    if (kind == HY_IN_NODE || given + reordered > 0)
      hy_bytes_format(out, "    %.0f%% stay inside %s in the order given, and %.0f%% with mpirun --reorder\n",
                      (double)given / percent, kind == HY_IN_NODE ? "nodes" : "NVLink domains",
                      (double)reordered / percent);
  }
}

static void put_imbalance(hy_bytes *out, const hy_summary *summary) {
  const hy_rank_summary *ranks = summary->ranks;
  int least = 0, most = 0;
  for (int rank = 0; rank < summary->size; rank++) {
    if (ranks[rank].inside_ns < ranks[least].inside_ns) least = rank;
    if (ranks[rank].inside_ns > ranks[most].inside_ns) most = rank;
  }
  hy_bytes_format(out,
                  "  Imbalance: %.4f s. Rank %d spent least time in MPI, %.4f s, and rank %d most, %.4f s.\n",
                  hy_seconds(ranks[most].inside_ns - ranks[least].inside_ns), least,
                  hy_seconds(ranks[least].inside_ns), most, hy_seconds(ranks[most].inside_ns));
}

void hy_text_profile_print(const hy_summary *summary) {
  hy_bytes out = {0}, verdict = {0};
  hy_bytes_format(&out,
                  "halyard: profile of %d ranks over %.4f s. Counts are sums; seconds are for one rank.\n",
                  summary->size, hy_seconds(summary->elapsed_ns));
  put_table(&out, summary, "Call", "calls", &summary->calls, INT32_MAX);
  put_table(&out, summary, "Costliest call sites", "calls", &summary->sites, SITES_SHOWN);
  put_table(&out, summary, "Path", "operations", &summary->paths, INT32_MAX);
  hy_text_put_orders(&out, summary);
  put_imbalance(&out, summary);
  hy_summary_put_verdict(&verdict, summary);
  if (hy_bytes_size(&verdict) > 0) hy_bytes_format(&out, "  %s\n", hy_bytes_front(&verdict));
  fputs(hy_bytes_front(&out), stderr);
  hy_bytes_free(&out);
  hy_bytes_free(&verdict);
}
