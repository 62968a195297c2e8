#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/diagnosis/time/output/output.h"

enum { SITES_SHOWN = 30, RANKS_SHOWN = 10, COLLECTIVES_SHOWN = 10 };

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1100px;"
    " margin: 2em auto; padding: 0 1em }\n"
    "h2 { margin: 1.8em 0 .3em; border-bottom: 1px solid #ccd3dc }\n"
    ".verdict { background: #fff4d6; border-left: 4px solid #e08a00; padding: .6em 1em }\n"
    ".note { color: #566070; margin: .3em 0 .8em; max-width: 60em }\n"
    ".beside { display: flex; flex-wrap: wrap; gap: 1em; margin-bottom: 1em; align-items: flex-start }\n"
    "table { border-collapse: collapse; margin-bottom: 1em; font-variant-numeric: tabular-nums }\n"
    "th, td { padding: .2em .7em; text-align: right; white-space: nowrap; vertical-align: top }\n"
    "th { border-bottom: 1px solid #8893a2 } tr:nth-child(even) { background: #f3f5f8 }\n"
    ".name { text-align: left } .words { text-align: left; white-space: normal; overflow-wrap: anywhere }\n"
    "svg { max-width: 100% } text { font-size: 11px; fill: #566070; text-anchor: middle }\n"
    "text.end { text-anchor: end } text.start { text-anchor: start } .empty { fill: #f3f5f8 }\n"
    ".outside { fill: #2f6fb3; color: #2f6fb3 } .waiting { fill: #f0a22e; color: #f0a22e }\n"
    ".working { fill: #8893a2; color: #8893a2 }\n</style>\n";

static void put_section(FILE *out, const char *title, const char *note) {
  fprintf(out, "<h2>%s</h2>\n<p class=\"note\">%s</p>\n", title, note);
}

/* The first `left` columns hold text. */
static void begin_table(FILE *out, int left, const char *const *titles) {
  fputs("<table><tr>", out);
  for (int i = 0; titles[i] != NULL; i++)
    fprintf(out, "<th%s>%s</th>", i < left ? " class=\"name\"" : "", titles[i]);
}
#define BEGIN_TABLE(out, left, ...) begin_table(out, left, (const char *const[]){__VA_ARGS__, NULL})

static void begin_row(FILE *out) { fputs("</tr>\n<tr>", out); }
static void end_table(FILE *out) { fputs("</tr></table>\n", out); }

static void put_text(FILE *out, const char *class, const char *text) {
  fprintf(out, "<td class=\"%s\">", class);
  hy_escape_html(out, text);
  fputs("</td>", out);
}

static void put_number(FILE *out, int64_t number) { fprintf(out, "<td>%" PRId64 "</td>", number); }
static void put_time(FILE *out, int64_t ns) {
  fprintf(out, "<td>%s</td>", hy_format_time(ns, (char[32]){0}));
}
static void put_bytes(FILE *out, int64_t bytes) {
  fprintf(out, "<td>%s</td>", hy_format_bytes(bytes, (char[32]){0}));
}

/* Takes the text over. */
static void put_paragraph(FILE *out, const char *class, hy_bytes *text) {
  if (hy_bytes_size(text) > 0) {
    hy_bytes_format(text, "\n");
    fprintf(out, "<p class=\"%s\">", class);
    for (const char *line = NULL; (line = hy_bytes_take_line(text)) != NULL; fputc('\n', out))
      hy_escape_html(out, line);
    fputs("</p>\n", out);
  }
  hy_bytes_free(text);
}

static double percent_of_run(const hy_summary *summary, int64_t all_ranks_ns) {
  return 100 * (double)all_ranks_ns / summary->size / (double)hy_max(summary->elapsed_ns, 1);
}

static void put_overview(FILE *out, const hy_summary *summary) {
  int64_t inside_ns = 0;
  for (int rank = 0; rank < summary->size; rank++) inside_ns += summary->ranks[rank].inside_ns;
  fputs("<title>Profile of ", out);
  hy_escape_html(out, program_invocation_short_name);
  fputs("</title></head><body>\n<h1>Profile of ", out);
  hy_escape_html(out, program_invocation_short_name);
  fprintf(out, "</h1>\n<p>%d rank%s ran for %s from MPI_Init to MPI_Finalize, %.0f%% of it in MPI.</p>\n",
          summary->size, summary->size > 1 ? "s" : "", hy_format_time(summary->elapsed_ns, (char[32]){0}),
          percent_of_run(summary, inside_ns));
  hy_bytes verdict = {0};
  hy_summary_put_verdict(&verdict, summary);
  put_paragraph(out, "verdict", &verdict);
  put_section(
      out, "Time of each rank",
      "<span class=\"outside\">■</span> outside MPI &nbsp; <span class=\"waiting\">■</span> waiting in MPI "
      "&nbsp; <span class=\"working\">■</span> otherwise in MPI. Point at a bar or a cell for its figures.");
  hy_chart_put_ranks(out, summary);
}

static void put_spreads(FILE *out, const hy_summary *summary, const hy_rows *rows, int most_rows) {
  for (int i = 0; i < hy_min(rows->count, most_rows); i++) {
    const hy_spread *row = &HY_ROWS(hy_spread, *rows)[i];
    if (row->sum.count == 0) continue;
    begin_row(out);
    put_text(out, "name", row->name);
    if (*row->place != '\0') put_text(out, "words", row->place);
    fprintf(out, "<td>%.1f%%</td>", percent_of_run(summary, row->sum.ns));
    put_number(out, row->sum.count);
    put_bytes(out, row->sum.bytes);
    put_time(out, row->sum.ns / summary->size);
    fprintf(out, "<td>%s, rank %d</td>", hy_format_time(row->least_ns, (char[32]){0}), row->least_rank);
    fprintf(out, "<td>%s, rank %d</td>", hy_format_time(row->most_ns, (char[32]){0}), row->most_rank);
  }
  end_table(out);
}

static int by_delay(const void *left, const void *right) {
  const hy_rank_summary *a = *(const hy_rank_summary *const *)left,
                        *b = *(const hy_rank_summary *const *)right;
  if (a->caused_ns != b->caused_ns) return a->caused_ns < b->caused_ns ? 1 : -1;
  return (a->awaited_ns < b->awaited_ns) - (a->awaited_ns > b->awaited_ns);
}

static void put_awaited_ranks(FILE *out, const hy_summary *summary) {
  const hy_rank_summary **order = hy_allocate_or_abort(summary->size * sizeof(hy_rank_summary *));
  for (int rank = 0; rank < summary->size; rank++) order[rank] = &summary->ranks[rank];
  qsort(order, summary->size, sizeof(hy_rank_summary *), by_delay);
  BEGIN_TABLE(out, 2, "Rank", "Host", "Causes", "Waited for", "Waits", "Outside MPI");
  for (int i = 0; i < hy_min(summary->size, RANKS_SHOWN); i++) {
    begin_row(out);
    fprintf(out, "<td class=\"name\">%d</td>", (int)(order[i] - summary->ranks));
    put_text(out, "words", order[i]->host);
    put_time(out, order[i]->caused_ns);
    put_time(out, order[i]->awaited_ns);
    put_time(out, order[i]->waited_ns);
    put_time(out, hy_rank_outside_ns(order[i]));
  }
  end_table(out);
  free(order);
}

static void put_collectives(FILE *out, const hy_summary *summary) {
  const hy_collective_summary *rows = HY_ROWS(hy_collective_summary, summary->collectives);
  if (summary->collectives.count == 0 || rows[0].waited_ns == 0) return;
  BEGIN_TABLE(out, 2, "Collective", "Communicator", "Ranks", "Lowest rank", "Waiting, in all",
              "Last to arrive", "Waiting for it");
  for (const hy_collective_summary *row = rows;
       row < rows + hy_min(summary->collectives.count, COLLECTIVES_SHOWN) && row->waited_ns > 0; row++) {
    begin_row(out);
    put_text(out, "name", row->call);
    put_text(out, "words", *row->comm != '\0' ? row->comm : "(no name)");
    put_number(out, row->size);
    put_number(out, row->first_rank);
    put_time(out, row->waited_ns);
    fprintf(out, "<td>rank %d</td>", row->last_to_arrive);
    put_time(out, row->blamed_ns);
  }
  end_table(out);
}

static void put_waits(FILE *out, const hy_summary *summary) {
  put_section(
      out, "Who waits for whom",
      "A row waits for a column, so a dark column is a late rank. That rank may itself have waited for "
      "another; the table traces the waits back to the ranks that cause them. In collectives, ranks wait "
      "for the member that arrives last on average.");
  fputs("<div class=\"beside\">", out);
  hy_chart_put_map(out, summary, summary->waits_ns, "waiting for", hy_format_time);
  put_awaited_ranks(out, summary);
  fputs("</div>\n", out);
  put_collectives(out, summary);
}

static void put_traffic(FILE *out, const hy_summary *summary) {
  put_section(out, "Traffic",
              "The bytes of messages and one-sided accesses between two ranks, in both directions together. "
              "Collectives that run on shared memory, in one kernel or in NCCL show only among the paths.");
  hy_chart_put_map(out, summary, summary->traffic_bytes, "with", hy_format_bytes);
  hy_bytes orders = {0};
  hy_text_put_orders(&orders, summary);
  put_paragraph(out, "note", &orders);
  BEGIN_TABLE(out, 1, "Path", "Of the run", "Operations", "Bytes", "Mean", "Least", "Most");
  put_spreads(out, summary, &summary->paths, INT32_MAX);
}

static void put_detours(FILE *out, const hy_summary *summary) {
  put_section(out, "Slow paths",
              summary->detours.count > 0 ? "The data for which a faster path was ruled out."
                                         : "No faster path was ruled out for any data.");
  if (summary->detours.count == 0) return;
  BEGIN_TABLE(out, 3, "Path taken", "Cause", "Remedy", "Bytes", "Operations");
  for (int i = 0; i < summary->detours.count; i++) {
    const hy_detour_summary *row = &HY_ROWS(hy_detour_summary, summary->detours)[i];
    begin_row(out);
    put_text(out, "name", hy_path_rows[row->path].name);
    put_text(out, "words", row->reason);
    put_text(out, "words", hy_remedy_for(row->path, row->reason));
    put_bytes(out, row->cost.bytes);
    put_number(out, row->cost.count);
  }
  end_table(out);
}

void hy_page_write(FILE *out, const hy_summary *summary) {
  fputs(head, out);
  put_overview(out, summary);
  put_section(out, "Costliest call sites",
              "Calls and bytes are sums over the ranks, and times are for one rank. Compile with -g for "
              "files and lines.");
  BEGIN_TABLE(out, 2, "Call", "From", "Of the run", "Calls", "Bytes", "Mean", "Least", "Most");
  put_spreads(out, summary, &summary->sites, SITES_SHOWN);
  put_waits(out, summary);
  put_traffic(out, summary);
  put_detours(out, summary);
  put_section(out, "All calls", "Each function, over all its call sites.");
  BEGIN_TABLE(out, 1, "Call", "Of the run", "Calls", "Bytes", "Mean", "Least", "Most");
  put_spreads(out, summary, &summary->calls, INT32_MAX);
  fputs("</body></html>\n", out);
}
