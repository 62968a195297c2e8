/* bench/program/app/work.h: what an application pattern does besides communicating. It draws its sizes and
 * buffers, writes its data and reads it. It makes no MPI call, so bench/floor does the very same work. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A round has WORK_STEPS steps. A buffer starts up to WORK_SHIFT doubles into one of WORK_SLOTS slots. */
enum { WORK_STEPS = 8, WORK_SLOTS = 2, WORK_SHIFT = 512 };

/* A random number for each pair. */
static inline uint64_t work_draw(uint64_t seed, uint64_t item) {
  uint64_t x = (seed ^ item * 0xd1342543de82ef95U) * 0x9e3779b97f4a7c15U + item;
  x = (x ^ x >> 32) * 0xbf58476d1ce4e5b9U;
  return x ^ x >> 29;
}

static inline int work_below(uint64_t draw, int end) { return (int)((draw >> 32) * (uint64_t)end >> 32); }

/* No count that is drawn around `mean` is larger. */
static inline int work_most(int mean) { return mean + mean / 2 + 1; }

/* From half of `mean` to one and a half times it, and at least 1. The steps of a round each draw from another
 * eighth of that range, so all rounds move nearly the same amount. */
static inline int work_count(uint64_t seed, uint64_t step, int mean) {
  uint64_t eighth = (5 * step + work_draw(seed, ~(step / WORK_STEPS))) % WORK_STEPS;
  uint64_t share = (eighth << 13) + (work_draw(seed, step) >> 51) + (1 << 15);
  int count = (int)((share * (uint64_t)mean + (1 << 15)) >> 16);
  return count > 0 ? count : 1;
}

/* Where a step's buffer starts among slots of `room` doubles. It is aligned as malloc's are. */
static inline size_t work_place(uint64_t draw, uint64_t step, size_t room) {
  return step % WORK_SLOTS * (room + WORK_SHIFT) + 2 * (size_t)work_below(draw, WORK_SHIFT / 2);
}

/* Element i is first + i * slope. Both must be whole numbers, so that sums are exact. */
void work_fill(double *data, int count, double first, double slope);
bool work_matches(const double *data, int count, double first, double slope);
/* sums[i] += terms[i] */
void work_add(double *sums, const double *terms, int count);
/* Whether element i is first + places[i]. */
bool work_matches_places(const double *data, int count, double first, const double *places);
