/* floor RANKS PATTERN[/own][/touch][/ucx]@BYTES...: the least time in which plain C does the work of a
 * benchmark case on two cores. It tries each way that suits the pattern, and prints the best. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "floor.h"

enum { SAMPLES = 7, MOST_BYTES = 1 << 30, MOST_REQUESTS = 256 };
static const double SAMPLE_SECONDS = 0.001, HOPELESS = 1.3;

typedef struct request {
  const floor_pattern *pattern; /* NULL if the text is bad */
  floor_job job;
  bool over_ucx;
} request;

static request parse(const char *text) {
  const char *size = strchr(text, '@');
  request asked = {NULL,
                   {NULL, size != NULL ? strtoul(size + 1, NULL, 10) : 0, strstr(text, "/touch") != NULL,
                    strstr(text, "/own") != NULL},
                   strstr(text, "/ucx") != NULL};
  size_t length = strcspn(text, "/@");
  bool fits = asked.job.bytes > 0 && asked.job.bytes <= MOST_BYTES;
  for (const floor_pattern *pattern = floor_patterns; fits && pattern->name != NULL; pattern++)
    if (strlen(pattern->name) == length && strncmp(text, pattern->name, length) == 0) asked.pattern = pattern;
  return asked;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double time_rounds(const request *asked, uint64_t rounds, int *operations) {
  floor_meet();
  double start = now();
  for (uint64_t i = 0; i < rounds; i++) *operations = asked->pattern->round(&asked->job);
  floor_meet();
  return (now() - start) / (double)rounds;
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Gives up early on a way that is well behind `best`, unless that is 0. */
static double median_time(const request *asked, double best) {
  int operations = 1;
  time_rounds(asked, 1, &operations);
  uint64_t rounds = floor_broadcast(1 + (uint64_t)(SAMPLE_SECONDS / time_rounds(asked, 2, &operations)));
  double samples[SAMPLES];
  for (int i = 0; i < SAMPLES; i++) {
    samples[i] = time_rounds(asked, rounds, &operations);
    double hopeless = HOPELESS * best * operations;
    if (i == 1 && floor_broadcast(best > 0 && samples[0] > hopeless && samples[1] > hopeless))
      return HUGE_VAL;
  }
  qsort(samples, SAMPLES, sizeof *samples, compare_doubles);
  return samples[SAMPLES / 2] / operations;
}

static bool suits(const floor_way *way, const request *asked) {
  size_t largest = floor_largest_move(asked->pattern, &asked->job);
  return (way->serves & asked->pattern->needs) != 0 && ((way->serves & FLOOR_UCX) != 0) == asked->over_ucx &&
         largest >= way->least_bytes && largest <= way->most_bytes;
}

static void measure(request asked) {
  const char *best = asked.pattern->name;
  double least = asked.pattern->needs == 0 ? median_time(&asked, 0) : 0;
  for (const floor_way *way = floor_ways; way->name != NULL; way++) {
    if (!suits(way, &asked)) continue;
    asked.job.way = way;
    double seconds = median_time(&asked, least);
    if (floor_ways_refused() || (least > 0 && seconds >= least)) continue;
    best = way->name;
    least = seconds;
  }
  if (team.rank == 0) printf("{\"us\": %.6g, \"way\": \"%s\"}\n", least * 1e6, best);
}

static int usage(void) {
  fprintf(stderr,
          "usage: floor RANKS PATTERN[/own][/touch][/ucx]@BYTES...\nRANKS is even and up to %d, and "
          "BYTES up to 2^30. The patterns are:",
          FLOOR_MOST_RANKS);
  for (const floor_pattern *pattern = floor_patterns; pattern->name != NULL; pattern++)
    fprintf(stderr, " %s", pattern->name);
  fputs("\n", stderr);
  return 2;
}

int main(int argc, char **argv) {
  static request requests[MOST_REQUESTS];
  int count = argc - 2;
  long ranks = count > 0 && count <= MOST_REQUESTS ? strtol(argv[1], NULL, 10) : 0;
  if (ranks < 2 || ranks > FLOOR_MOST_RANKS || ranks % 2 != 0) return usage();
  size_t buffer_bytes = FLOOR_BYTES_IN_FLIGHT;
  for (int i = 0; i < count; i++) {
    request asked = requests[i] = parse(argv[i + 2]);
    if (asked.pattern == NULL) return usage();
    size_t bytes = floor_buffer_bytes(asked.pattern, &asked.job);
    buffer_bytes = bytes > buffer_bytes ? bytes : buffer_bytes;
  }
  floor_ways_prepare((int)ranks);
  floor_patterns_prepare();
  floor_team_start((int)ranks, buffer_bytes);
  for (int i = 0; i < count; i++) measure(requests[i]);
  floor_team_finish();
  return 0;
}
