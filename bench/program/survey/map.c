/* The heat maps. They are plain text, which a batch job's log keeps. */
#include <stdio.h>
#include <stdlib.h>

#include "survey.h"

enum { MOST_SIDE = 64, MOST_SIDE_WITH_FIGURES = 10 };

/* Each cell holds the worst of its links, or NULL. */
typedef struct map {
  int side, per_cell;
  int first_ranks[MOST_SIDE];
  const survey_link *cells[MOST_SIDE][MOST_SIDE];
} map;

static char shade_of(const survey_link *link) {
  if (link == NULL) return ' ';
  double share = survey_share(link);
  return link->wrong                  ? '!'
         : share >= 0.85              ? '.'
         : share >= SURVEY_SLOW_SHARE ? '-'
         : share >= 0.35              ? 'x'
                                      : '#';
}

static bool is_worse(const survey_link *link, const survey_link *other) {
  return other == NULL ||
         (link->wrong != other->wrong ? link->wrong : survey_share(link) < survey_share(other));
}

static void add(map *m, int row, int column, const survey_link *link) {
  if (is_worse(link, m->cells[row][column])) m->cells[row][column] = m->cells[column][row] = link;
}

static void map_nodes(const survey *s, const survey_set *set, map *m) {
  m->per_cell = (s->node_count - 1) / MOST_SIDE + 1;
  m->side = (s->node_count - 1) / m->per_cell + 1;
  for (int i = 0; i < m->side; i++) m->first_ranks[i] = s->nodes[(ptrdiff_t)i * m->per_cell].lanes[0];
  for (const survey_link *link = set->links; link < set->links + set->count; link++)
    add(m, s->ranks[link->ends[0]].node / m->per_cell, s->ranks[link->ends[1]].node / m->per_cell, link);
  if (m->per_cell > 1) printf("  A cell shows the worst link between two blocks of %d nodes.\n", m->per_cell);
}

static void map_worst_node(const survey *s, const survey_set *set, map *m) {
  const survey_link *worst = set->links;
  for (const survey_link *link = set->links; link < set->links + set->count; link++)
    if (is_worse(link, worst)) worst = link;
  int node = s->ranks[worst->ends[0]].node;
  m->side = s->nodes[node].lane_count;
  for (int lane = 0; lane < m->side; lane++) m->first_ranks[lane] = s->nodes[node].lanes[lane];
  for (const survey_link *link = set->links; link < set->links + set->count; link++)
    if (s->ranks[link->ends[0]].node == node) add(m, link->lanes[0], link->lanes[1], link);
  if (s->node_count > 1) printf("  The node with the worst link is %s.\n", s->ranks[worst->ends[0]].host);
}

static void print_range(const survey_set *set, const char *name, bool of_latency, const char *unit) {
  double *values = bench_allocate(set->count * sizeof *values);
  for (int i = 0; i < set->count; i++)
    values[i] = of_latency ? set->links[i].latency * 1e6 : set->links[i].bandwidth / 1e9;
  double median = survey_median(values, set->count);
  printf(of_latency ? "  %s %.1f %s, from %.1f to %.1f\n" : "  %s %.3g %s, from %.3g to %.3g\n", name, median,
         unit, values[0], values[set->count - 1]);
  free(values);
}

static void print_cells(const survey *s, const survey_set *set, const map *m) {
  bool figures = m->side <= MOST_SIDE_WITH_FIGURES;
  printf("  %-20s ", figures ? "GB/s" : "");
  for (int column = 0; column < m->side; column += figures ? 1 : 4) printf(figures ? "%8d " : "%-8d", column);
  for (int row = 0; row < m->side; row++) {
    char name[32];
    snprintf(name, sizeof name, "rank %d", m->first_ranks[row]);
    printf("\n  %2d %-17.17s ", row, set->between_nodes ? s->ranks[m->first_ranks[row]].host : name);
    for (int column = 0; column < m->side; column++) {
      const survey_link *link = m->cells[row][column];
      char shade = shade_of(link);
      if (!figures)
        printf("%c%c", shade, shade == '.' ? ' ' : shade);
      else if (link == NULL)
        printf("%9s", "");
      else
        printf("%8.3g%c", link->bandwidth / 1e9, shade == '.' ? ' ' : shade);
    }
  }
  printf("\n  Of the usual speed: %s- below 85%%, x below 70%%, # below 35%%. ! marks wrong data.\n",
         figures ? "" : ". as usual, ");
}

void survey_draw(const survey *s, const survey_set *set) {
  printf("\n%s memory %s nodes, %d link%s%s\n", set->device ? "Device" : "Host",
         set->between_nodes ? "between" : "inside", set->count, set->count > 1 ? "s" : "",
         set->complete ? "" : "; there was no time for the others");
  print_range(set, "Latency:  ", true, "us");
  print_range(set, "Bandwidth:", false, "GB/s");
  if (set->count == 1) return;
  map *m = bench_allocate(sizeof *m);
  (set->between_nodes ? map_nodes : map_worst_node)(s, set, m);
  print_cells(s, set, m);
  free(m);
}
