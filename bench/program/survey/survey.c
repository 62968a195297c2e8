/* Pairs the lanes as in a round-robin tournament, so that all nodes work at once, until the time for a kind
 * of link is used up. Links that seem slow are measured again, when most of the network is quiet. */
#include "survey.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_RETESTS = 4096, RETEST_PASSES = 3, NAP_US = 200 };
/* For each of the four kinds of link. */
static const double FIRST_PASS_SECONDS = 8, RETEST_SECONDS = 3;

/* A barrier in which ranks sleep, and so leave shared cores and caches to those that still measure. */
static void rest(void) {
  MPI_Request request;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) usleep(NAP_US);
}

/* Returns the player's opponent, or `players` if it has none in this round. */
static int opponent(int player, int players, int round) {
  int odd = players - 1 + players % 2; /* the number of rounds; player `odd` stays in place */
  if (player == odd) return round;
  return player == round ? odd : (2 * round - player + odd) % odd;
}

static int count_rounds(int players) { return players < 2 ? 0 : players - 1 + players % 2; }

/* Returns whether this rank has a link to measure in this step. Between nodes, the lanes take turns. */
static bool find_link(const survey *s, const survey_set *set, int lanes, int step, survey_link *out) {
  int nodes[2] = {s->ranks[s->rank].node, s->ranks[s->rank].node}, ends[2] = {0, 0};
  const survey_node *own = &s->nodes[nodes[0]];
  if (set->between_nodes) {
    nodes[1] = opponent(nodes[0], s->node_count, step / lanes);
    if (nodes[1] == s->node_count) return false;
    for (int i = 0; i < 2; i++) ends[i] = step % lanes % s->nodes[nodes[i]].lane_count;
  } else {
    while (ends[0] < own->lane_count && own->lanes[ends[0]] != s->rank) ends[0]++;
    if (ends[0] == own->lane_count || step >= count_rounds(own->lane_count)) return false;
    ends[1] = opponent(ends[0], own->lane_count, step);
    if (ends[1] == own->lane_count) return false;
  }
  int ranks[2] = {own->lanes[ends[0]], s->nodes[nodes[1]].lanes[ends[1]]}, first = ranks[1] < ranks[0];
  *out = (survey_link){.ends = {ranks[first], ranks[!first]}, .lanes = {ends[first], ends[!first]}};
  return ranks[0] == s->rank;
}

static survey_link *gather_links(const survey *s, const survey_link *own, int own_count, int *count) {
  int *counts = bench_allocate(2 * (size_t)s->size * sizeof *counts), *offsets = counts + s->size;
  MPI_Gather(&own_count, 1, MPI_INT, counts, 1, MPI_INT, 0, MPI_COMM_WORLD);
  *count = 0;
  for (int rank = 0; rank < s->size; rank++) {
    offsets[rank] = *count;
    *count += counts[rank];
  }
  MPI_Datatype type;
  MPI_Type_contiguous(sizeof *own, MPI_BYTE, &type);
  MPI_Type_commit(&type);
  survey_link *all = bench_allocate(*count * sizeof *all);
  MPI_Gatherv(own, own_count, type, all, counts, offsets, type, 0, MPI_COMM_WORLD);
  MPI_Type_free(&type);
  free(counts);
  return all;
}

static void measure_all(survey *s, survey_set *set) {
  int lanes = 1, count = 0;
  for (int node = 0; node < s->node_count && (s->gpus || !set->between_nodes); node++)
    if (s->nodes[node].lane_count > lanes) lanes = s->nodes[node].lane_count;
  int steps = set->between_nodes ? count_rounds(s->node_count) * lanes : count_rounds(lanes), step = 0;
  survey_link *own = bench_allocate((steps + 1) * sizeof *own);
  double deadline = bench_now() + FIRST_PASS_SECONDS;
  for (int late = 0; step < steps && !late; step++) {
    if (find_link(s, set, lanes, step, &own[count])) {
      survey_measure(s, &own[count], INFINITY);
      count += own[count].ends[0] == s->rank;
    }
    rest();
    MPI_Allreduce(&(int){bench_now() > deadline}, &late, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  set->complete = step == steps;
  set->links = gather_links(s, own, count, &set->count);
  free(own);
}

/* All go through the list in one order, so none waits in a circle. A link keeps its better figures. */
static void measure_slow_again(survey *s, survey_set *set, double deadline) {
  survey_link *list = bench_allocate(MOST_RETESTS * sizeof *list);
  int *indices = bench_allocate(MOST_RETESTS * sizeof *indices), count = 0;
  double(*figures)[3] = bench_allocate(MOST_RETESTS * sizeof *figures);
  for (int i = 0; i < set->count && count < MOST_RETESTS; i++) {
    if (survey_share(&set->links[i]) >= SURVEY_SLOW_SHARE) continue;
    indices[count] = i;
    list[count++] = (survey_link){.ends = {set->links[i].ends[0], set->links[i].ends[1]}};
  }
  MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Bcast(list, count * (int)sizeof *list, MPI_BYTE, 0, MPI_COMM_WORLD);
  for (int i = 0; i < count; i++) {
    if (list[i].ends[0] == s->rank || list[i].ends[1] == s->rank) survey_measure(s, &list[i], deadline);
    figures[i][0] = list[i].latency;
    figures[i][1] = list[i].bandwidth;
    figures[i][2] = list[i].wrong;
  }
  rest();
  MPI_Allreduce(MPI_IN_PLACE, figures, 3 * count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  for (int i = 0; i < count && s->rank == 0; i++) {
    survey_link *link = &set->links[indices[i]];
    if (figures[i][0] > 0 && figures[i][0] < link->latency) link->latency = figures[i][0];
    if (figures[i][1] > link->bandwidth) link->bandwidth = figures[i][1];
    link->wrong |= figures[i][2] != 0;
  }
  free(figures);
  free(indices);
  free(list);
}

static int worse(int a, int b) { return a == SURVEY_WRONG_DATA || b == 0 ? a : b; }

static int survey_links(survey *s, bool between_nodes, bool device) {
  survey_set set = {.between_nodes = between_nodes, .device = device};
  measure_all(s, &set);
  survey_compare(s, &set);
  double deadline = bench_now() + RETEST_SECONDS;
  for (int pass = 0; pass < RETEST_PASSES; pass++) measure_slow_again(s, &set, deadline);
  if (set.count > 0) survey_draw(s, &set);
  int status = survey_name_links(s, &set);
  free(set.links);
  return status;
}

static bool is_lane(const survey *s) {
  const survey_node *node = &s->nodes[s->ranks[s->rank].node];
  for (int lane = 0; lane < node->lane_count; lane++)
    if (node->lanes[lane] == s->rank) return true;
  return false;
}

int survey_run(void) {
  bench_gpu gpu = {0};
  bench_device_start_if_present(&gpu);
  MPI_Init(NULL, NULL);
  setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
  double start = bench_now();
  survey s = {0};
  survey_lay_out(&s, &gpu);
  if (s.rank == 0)
    printf("Survey of %d rank%s on %d node%s, %s GPUs\n", s.size, s.size > 1 ? "s" : "", s.node_count,
           s.node_count > 1 ? "s" : "", s.gpus ? "with" : "without");
  int status = 0;
  for (int device = 0; device <= s.gpus; device++) {
    if (is_lane(&s)) survey_open_buffers(&s, device);
    status = worse(status, survey_links(&s, false, device));
    status = worse(status, survey_links(&s, true, device));
    if (is_lane(&s)) survey_close_buffers();
  }
  status = worse(status, survey_check_cores(&s));
  survey_check_setup(&s);
  if (s.rank == 0)
    printf("\nAfter %.1f s: %s\n", bench_now() - start,
           status == SURVEY_WRONG_DATA ? "SOME DATA ARRIVED WRONG. Do not run jobs on those links."
           : status == SURVEY_SLOW     ? "all data arrived right, but something is slow; see SLOW above."
                                       : "all data arrived right, and nothing is slower than its like.");
  free(s.nodes);
  free(s.ranks);
  MPI_Finalize();
  return status;
}
