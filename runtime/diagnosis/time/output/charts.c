/* SVG, whose coordinates are whole numbers. */
#include <inttypes.h>

#include "runtime/diagnosis/time/output/output.h"

enum {
  MARGIN = 44,
  BARS_WIDTH = 960,
  BARS_HEIGHT = 160,
  MOST_BARS = 240,
  MAP_WIDTH = 448,
  WIDEST = 48,
  LABELS = 16
};

static const char *format_scaled(int64_t value, int step, const char *const units[5], char text[32]) {
  double scaled = (double)value;
  int unit = 0;
  for (; scaled >= step && unit < 4 && units[unit + 1] != NULL; unit++) scaled /= step;
  snprintf(text, 32, "%.*f %s", unit == 0 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2, scaled, units[unit]);
  return text;
}

const char *hy_format_time(int64_t value, char text[32]) {
  return format_scaled(value, 1000, (const char *const[]){"ns", "µs", "ms", "s", NULL}, text);
}

const char *hy_format_bytes(int64_t value, char text[32]) {
  return format_scaled(value, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB"}, text);
}

static int64_t inside_with_end_ns(const hy_summary *summary, const hy_rank_summary *rank) {
  return rank->inside_ns + summary->elapsed_ns - rank->elapsed_ns;
}

static void put_bar(FILE *out, const hy_summary *summary, int rank, int x, int width, int64_t longest_ns) {
  static const char *const classes[] = {"outside", "waiting", "working"};
  const hy_rank_summary *one = &summary->ranks[rank];
  int64_t inside_ns = inside_with_end_ns(summary, one), waited_ns = hy_min(one->waited_ns, inside_ns),
          below_ns = 0;
  int64_t parts_ns[] = {hy_rank_outside_ns(one), waited_ns, inside_ns - waited_ns};
  char texts[3][32];
  fprintf(out, "<g><title>rank %d on ", rank);
  hy_escape_html(out, one->host);
  fprintf(out, ": %s outside MPI, %s waiting, %s otherwise in MPI</title>",
          hy_format_time(parts_ns[0], texts[0]), hy_format_time(parts_ns[1], texts[1]),
          hy_format_time(parts_ns[2], texts[2]));
  for (int part = 0; part < 3; part++) {
    int64_t bottom = below_ns * BARS_HEIGHT / longest_ns,
            top = (below_ns += parts_ns[part]) * BARS_HEIGHT / longest_ns;
    fprintf(out, "<rect class=\"%s\" x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\"/>", classes[part], x,
            BARS_HEIGHT - (int)top, width - 1 - width / 8, (int)(top - bottom));
  }
  fputs("</g>\n", out);
}

/* A bar that stands for several ranks shows the one that spent most time outside MPI. */
void hy_chart_put_ranks(FILE *out, const hy_summary *summary) {
  const hy_rank_summary *ranks = summary->ranks;
  int per_bar = (summary->size + MOST_BARS - 1) / MOST_BARS, bars = (summary->size + per_bar - 1) / per_bar;
  int width = (int)hy_min(BARS_WIDTH / bars, WIDEST), per_label = (bars + LABELS - 1) / LABELS;
  int64_t longest_ns = 1;
  for (int rank = 0; rank < summary->size; rank++)
    longest_ns =
        hy_max(longest_ns, hy_rank_outside_ns(&ranks[rank]) + inside_with_end_ns(summary, &ranks[rank]));
  char text[32];
  fprintf(out, "<svg role=\"img\" width=\"%d\" viewBox=\"%d -8 %d %d\">", 2 * MARGIN + bars * width,
          -MARGIN - 16, 2 * MARGIN + bars * width, BARS_HEIGHT + 28);
  fprintf(out, "<text class=\"end\" x=\"-6\" y=\"4\">%s</text>", hy_format_time(longest_ns, text));
  fprintf(out, "<text class=\"end\" x=\"-6\" y=\"%d\">rank</text>\n", BARS_HEIGHT + 14);
  for (int bar = 0; bar < bars; bar++) {
    int shown = bar * per_bar;
    for (int rank = shown; rank < hy_min((int64_t)(bar + 1) * per_bar, summary->size); rank++)
      if (hy_rank_outside_ns(&ranks[rank]) > hy_rank_outside_ns(&ranks[shown])) shown = rank;
    put_bar(out, summary, shown, bar * width, width, longest_ns);
    if (bar % per_label == 0)
      fprintf(out, "<text x=\"%d\" y=\"%d\">%d</text>", bar * width + width * 7 / 16, BARS_HEIGHT + 14,
              bar * per_bar);
  }
  fputs("</svg>\n", out);
}

static void put_ranks(FILE *out, const hy_summary *summary, int cell) {
  int first = cell * summary->ranks_per_cell,
      last = (int)hy_min(first + summary->ranks_per_cell, summary->size) - 1;
  fprintf(out, "rank%s %d", last > first ? "s" : "", first);
  if (last > first) fprintf(out, "-%d", last);
}

/* From pale yellow to dark red, so that it also reads without colours. */
static void put_colour(FILE *out, int percent) {
  fprintf(out, "hsl(%d,90%%,%d%%)", 55 - percent * 55 / 100, 88 - percent * 58 / 100);
}

static void put_scale(FILE *out, int y, const char *most) {
  enum { STEPS = 10, STEP_WIDTH = 10 };
  for (int step = 0; step <= STEPS; step++) {
    fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"10\" fill=\"", step * STEP_WIDTH, y,
            STEP_WIDTH);
    put_colour(out, step * 100 / STEPS);
    fputs("\"/>", out);
  }
  fprintf(out,
          "<text class=\"end\" x=\"-6\" y=\"%d\">0</text><text class=\"start\" x=\"%d\" y=\"%d\">%s</text>",
          y + 9, (STEPS + 1) * STEP_WIDTH + 6, y + 9, most);
}

void hy_chart_put_map(FILE *out, const hy_summary *summary, const int64_t cells[HY_MAP_SIDE][HY_MAP_SIDE],
                      const char *relation, hy_quantity_format *format) {
  int side = (summary->size + summary->ranks_per_cell - 1) / summary->ranks_per_cell;
  int pitch = (int)hy_min(MAP_WIDTH / side, WIDEST), width = (int)hy_max((int64_t)side * pitch, 4L * WIDEST);
  int per_label = (side + LABELS - 1) / LABELS * (summary->size > 100 ? 2 : 1);
  int64_t most = 0;
  for (int i = 0; i < side * side; i++) most = hy_max(most, cells[i / side][i % side]);
  char text[32];
  fprintf(out, "<svg role=\"img\" width=\"%d\" viewBox=\"%d -20 %d %d\">", width + 2 * MARGIN, -MARGIN,
          width + 2 * MARGIN, side * pitch + 48);
  fprintf(out, "<rect class=\"empty\" width=\"%d\" height=\"%d\"/>\n", side * pitch, side * pitch);
  for (int i = 0; i < side; i += per_label)
    fprintf(out, "<text x=\"%d\" y=\"-6\">%d</text><text class=\"end\" x=\"-6\" y=\"%d\">%d</text>\n",
            i * pitch + pitch / 2, i * summary->ranks_per_cell, i * pitch + pitch / 2 + 4,
            i * summary->ranks_per_cell);
  for (int i = 0; i < side * side; i++) {
    int row = i / side, column = i % side;
    if (cells[row][column] <= 0) continue;
    fprintf(out, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"", column * pitch, row * pitch,
            pitch - 1, pitch - 1);
    put_colour(out, (int)(100 * (double)cells[row][column] / (double)most));
    fputs("\"><title>", out);
    put_ranks(out, summary, row);
    fprintf(out, " %s ", relation);
    put_ranks(out, summary, column);
    fprintf(out, ": %s</title></rect>\n", format(cells[row][column], text));
  }
  put_scale(out, side * pitch + 12, format(most, text));
  fputs("</svg>\n", out);
}
