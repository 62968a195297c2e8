/* Compares each link with its like, and names the slow ones. */
#include <stdio.h>
#include <stdlib.h>

#include "survey.h"

enum { NAMED = 8 };
/* Latency grows with the number of switches, so it may be this many times the usual. */
static const double SLOW_LATENCY = 3;

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double survey_median(double *values, int count) {
  qsort(values, count, sizeof *values, ascending);
  return values[count / 2];
}

/* Latency is negated, so that more is better in both. */
static double merit(const survey_link *link, int figure) {
  return figure == 0 ? -link->latency : link->bandwidth;
}
static void set_usual(survey_link *link, int figure, double usual) {
  *(figure == 0 ? &link->usual_latency : &link->usual_bandwidth) = figure == 0 ? -usual : usual;
}

typedef struct link_end {
  int rank;
  double merit;
} link_end;

static int by_rank_and_merit(const void *left, const void *right) {
  const link_end *a = left, *b = right;
  return a->rank != b->rank ? a->rank - b->rank : ascending(&a->merit, &b->merit);
}

/* What is usual is the median of the ends' medians. So it holds among three nodes too, where most links touch
 * the slow one. */
static void compare_between_nodes(const survey *s, survey_set *set, int figure) {
  int end_count = 2 * set->count, count = 0;
  link_end *ends = bench_allocate(end_count * sizeof *ends);
  double *medians = bench_allocate(s->size * sizeof *medians);
  for (int i = 0; i < end_count; i++)
    ends[i] = (link_end){set->links[i / 2].ends[i % 2], merit(&set->links[i / 2], figure)};
  qsort(ends, end_count, sizeof *ends, by_rank_and_merit);
  for (int first = 0, last = 0; first < end_count; first = last) {
    while (last < end_count && ends[last].rank == ends[first].rank) last++;
    medians[count++] = ends[(first + last) / 2].merit;
  }
  double usual = survey_median(medians, count);
  for (int i = 0; i < set->count; i++) set_usual(&set->links[i], figure, usual);
  free(medians);
  free(ends);
}

/* Links in a node differ by design, so each is compared with the same one in the other nodes, if there are
 * any.
 */
static int kind_of(const survey *s, const survey_link *link) {
  return s->node_count > 1 ? link->lanes[0] * SURVEY_MOST_LANES + link->lanes[1] : 0;
}

static void compare_inside_nodes(const survey *s, survey_set *set, int figure) {
  double *values = bench_allocate(set->count * sizeof *values);
  for (int kind = 0; kind < SURVEY_MOST_LANES * SURVEY_MOST_LANES; kind++) {
    int count = 0;
    for (int i = 0; i < set->count; i++)
      if (kind_of(s, &set->links[i]) == kind) values[count++] = merit(&set->links[i], figure);
    double usual = survey_median(values, count);
    for (int i = 0; i < set->count; i++)
      if (kind_of(s, &set->links[i]) == kind) set_usual(&set->links[i], figure, usual);
  }
  free(values);
}

void survey_compare(const survey *s, survey_set *set) {
  for (int figure = 0; figure < 2 && set->count > 0; figure++)
    (set->between_nodes ? compare_between_nodes : compare_inside_nodes)(s, set, figure);
}

double survey_share(const survey_link *link) {
  double by_bandwidth = link->bandwidth / link->usual_bandwidth;
  double by_latency = SURVEY_SLOW_SHARE * SLOW_LATENCY * link->usual_latency / link->latency;
  return by_latency < by_bandwidth ? by_latency : by_bandwidth;
}

static bool is_slow(const survey_link *link) { return survey_share(link) < SURVEY_SLOW_SHARE; }

static void print_figures(const survey_link *link) {
  printf("%.3g GB/s and %.1f us, where %.3g GB/s and %.1f us are usual\n", link->bandwidth / 1e9,
         link->latency * 1e6, link->usual_bandwidth / 1e9, link->usual_latency * 1e6);
}

/* A host's name is enough where one rank stands for it. */
static void print_ends(const survey *s, const survey_set *set, const int *ends, int count) {
  survey_print_ranks(s, ends, count, s->gpus || !set->between_nodes);
}

typedef struct tally {
  int links, slow;
  const survey_link *worst;
} tally;

/* Most of its links are slow, so the fault lies with it and not with them. */
static bool is_at_fault(const tally *end) { return end->slow >= 2 && 2 * end->slow > end->links; }

static void name_ends(const survey *s, const survey_set *set, const tally *ends) {
  int named = 0;
  for (int rank = 0; rank < s->size; rank++) {
    if (!is_at_fault(&ends[rank]) || named++ >= NAMED) continue;
    printf("  SLOW: ");
    print_ends(s, set, &rank, 1);
    printf(", on %d of its %d links. The worst has ", ends[rank].slow, ends[rank].links);
    print_figures(ends[rank].worst);
  }
  if (named > NAMED) printf("  SLOW: %d more like them\n", named - NAMED);
}

static int by_share(const void *left, const void *right) {
  return ascending(&(double){survey_share(left)}, &(double){survey_share(right)});
}

int survey_name_links(const survey *s, survey_set *set) {
  qsort(set->links, set->count, sizeof *set->links, by_share);
  tally *ends = bench_allocate(s->size * sizeof *ends);
  for (const survey_link *link = set->links; link < set->links + set->count; link++)
    for (const int *end = link->ends; end < link->ends + 2; end++) {
      if (ends[*end].links++ == 0) ends[*end].worst = link;
      ends[*end].slow += is_slow(link);
    }
  name_ends(s, set, ends);
  int wrong = 0, slow = 0;
  for (const survey_link *link = set->links; link < set->links + set->count; link++) {
    if (link->wrong && wrong++ < NAMED) {
      printf("  WRONG DATA on the link of ");
      print_ends(s, set, link->ends, 2);
      printf("\n");
    }
    if (!is_slow(link) || is_at_fault(&ends[link->ends[0]]) || is_at_fault(&ends[link->ends[1]]) ||
        slow++ >= NAMED)
      continue;
    printf("  SLOW: the link of ");
    print_ends(s, set, link->ends, 2);
    printf(" has ");
    print_figures(link);
  }
  if (wrong > NAMED) printf("  WRONG DATA on %d more links\n", wrong - NAMED);
  if (slow > NAMED) printf("  SLOW: %d more links\n", slow - NAMED);
  free(ends);
  return wrong > 0 ? SURVEY_WRONG_DATA : set->count > 0 && is_slow(set->links) ? SURVEY_SLOW : 0;
}
