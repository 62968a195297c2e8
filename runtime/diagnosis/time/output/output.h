/* runtime/diagnosis/time/output/output.h: the three forms in which rank 0 gives the results.
 * The files' syntax uses only whole numbers, which no locale changes. Threads: one at a time. */
#pragma once
#include <stdio.h>

#include "runtime/diagnosis/time/summary.h"

/* text.c: tables, on the standard error. */
void hy_text_profile_print(const hy_summary *summary);
/* Appends the lines on what reordering is worth, if the program has made a topology. */
void hy_text_put_orders(hy_bytes *out, const hy_summary *summary);

/* page.c: HTML, with no script and no reference to anything outside it. */
void hy_page_write(FILE *out, const hy_summary *summary);

/* charts.c: the page's pictures. */
void hy_chart_put_ranks(FILE *out, const hy_summary *summary);
typedef const char *hy_quantity_format(int64_t value, char text[32]);
hy_quantity_format hy_format_time, hy_format_bytes;
/* A cell's tooltip reads "ROW `relation` COLUMN: VALUE". */
void hy_chart_put_map(FILE *out, const hy_summary *summary, const int64_t cells[HY_MAP_SIDE][HY_MAP_SIDE],
                      const char *relation, hy_quantity_format *format);

/* remedies.c: what a user can do about a reason that hy_trace was given. */
const char *hy_remedy_for(hy_path_id path, const char *reason);

/* trace_file.c: JSON in the Trace Event Format, which Perfetto reads. Start from a zeroed one with `out`. */
typedef struct hy_trace_file {
  FILE *out;
  int64_t dropped;
  int tracks;    /* of the earlier ranks */
  hy_bytes ends; /* of messages, which are paired when all are known */
} hy_trace_file;
/* Takes the record of timeline.h. The summary must have added this rank last. */
void hy_trace_file_add(hy_trace_file *file, const hy_summary *summary, int rank, hy_bytes *record);
void hy_trace_file_finish(hy_trace_file *file);

/* escape.c: writes any bytes as the text of an HTML element or of a JSON string. What is not printable UTF-8
 * becomes a question mark. */
void hy_escape_html(FILE *out, const char *text);
void hy_escape_json(FILE *out, const char *text);
