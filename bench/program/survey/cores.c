/* Finds ranks whose cores are throttled, or busy with something else. */
#include <stdio.h>
#include <stdlib.h>

#include "survey.h"

enum { TRIES = 2, STEPS = 4096 };
/* Longer than several time slices. A hardware thread whose sibling works keeps over half of its speed. */
static const double SECONDS = 0.05, SLOW_SHARE = 0.6;

/* Each step needs the one before, so the rate follows the clock and little else. */
static double count_steps(void) {
  static volatile uint64_t kept;
  double start = bench_now(), steps = 0;
  do {
    uint64_t value = kept;
    for (int i = 0; i < STEPS; i++) value = (value ^ value >> 29) * 0x9e3779b97f4a7c15U + 1;
    kept = value;
    steps += STEPS;
  } while (bench_now() - start < SECONDS);
  return steps / (bench_now() - start);
}

static int name_slow_ranks(const survey *s, const double *rates) {
  double *sorted = bench_allocate(s->size * sizeof *sorted);
  int *slow = bench_allocate(s->size * sizeof *slow), count = 0;
  for (int rank = 0; rank < s->size; rank++) sorted[rank] = rates[rank];
  double usual = survey_median(sorted, s->size);
  for (int rank = 0; rank < s->size; rank++)
    if (rates[rank] < SLOW_SHARE * usual) slow[count++] = rank;
  printf("\nCores\n  The slowest rank computes at %.0f%% of the usual speed.\n", 100 * sorted[0] / usual);
  if (count > 0) {
    printf("  SLOW: ");
    survey_print_ranks(s, slow, count, true);
    printf(". Look there for other processes, and at the clock rate.\n");
  }
  free(slow);
  free(sorted);
  return count > 0 ? SURVEY_SLOW : 0;
}

int survey_check_cores(const survey *s) {
  if (s->size == 1) return 0;
  double best = 0, *rates = bench_allocate(s->size * sizeof *rates);
  for (int i = 0; i < TRIES; i++) {
    MPI_Barrier(MPI_COMM_WORLD);
    double rate = count_steps();
    if (rate > best) best = rate;
  }
  MPI_Gather(&best, 1, MPI_DOUBLE, rates, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  int status = s->rank == 0 ? name_slow_ranks(s, rates) : 0;
  free(rates);
  return status;
}
