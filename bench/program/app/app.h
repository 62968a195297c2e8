/* bench/program/app/app.h: what an application pattern is, and what it may use. A pattern is a step that an
 * application repeats. Each step has its own size, buffers, communicator and data, which all ranks derive
 * from the seed. It writes what it sends, and reads and checks all that it receives. */
#pragma once
#include "../cases/kinds.h"
#include "work.h"

typedef struct app_team {
  MPI_Comm comm;
  int rank, size; /* it has at least 2 ranks */
} app_team;

typedef struct app {
  int mean, most; /* of `count` */
  size_t room;    /* the doubles in each buffer */
  app_team all;   /* every rank, in the order of MPI_COMM_WORLD */
  int *numbers;   /* scratch space for APP_LISTS lists of one int a rank */
  double *receive_slots;
  uint64_t seed;
  bool wrong;

  /* These change with each step. */
  uint64_t step, draw;
  int count; /* how many doubles a rank is to receive */
  double *send, *receive;
  app_team team; /* all ranks, all in reverse, or a row of a grid with two rows */
} app;

enum { APP_LISTS = 4, APP_SLACK = 1024 };

typedef struct app_pattern {
  bench_kind kind; /* APP_KIND */
  void (*step)(app *a);
  void (*open)(app *a), (*close)(app *a); /* optional */
  void (*verify)(app *a);                 /* optional: a collective check of what steps cannot see */
  int spread; /* a buffer holds this many times `most`, once by default, and APP_SLACK more for each rank */
  int calls;  /* if set, the time is for one of a step's so many calls */
} app_pattern;

const char *app_open(bench *b);
void app_round(bench *b);
void app_expect(bench *b);
void app_close(bench *b);
#define APP_KIND \
  .kind = {      \
      .open = app_open, .round = app_round, .expect = app_expect, .close = app_close, .draws_sizes = true}

/* Takes over a communicator. */
app_team app_team_of(MPI_Comm comm);

/* A number below `end` that all ranks agree on, for this step and this item. */
static inline int app_draw(const app *a, int item, int end) {
  return work_below(work_draw(a->draw, (uint64_t)item), end);
}

/* From half of `mean` to one and a half times it, for this step and this pair of ranks. */
static inline int app_draw_count(const app *a, int source, int dest, int mean) {
  return (mean + 1) / 2 + app_draw(a, (source + 1) << 15 ^ dest, mean + 1);
}

/* A rank's message number `message` goes to app_dest, and the one with that number comes from app_source. */
static inline int app_dest(const app_team *team, int message) {
  return (team->rank + 1 + message % (team->size - 1)) % team->size;
}
static inline int app_source(const app_team *team, int message) {
  return (team->rank + team->size - 1 - message % (team->size - 1)) % team->size;
}

/* The first element of a message; each next one is 1 more. It is linear in the source, so sums are known. */
static inline double app_first(const app *a, int source, int message) {
  return (double)((int64_t)(a->draw >> 44) + source * 1048583L + message * 4099L);
}

static inline void app_fill(const app *a, double *data, int count, int source, int message) {
  work_fill(data, count, app_first(a, source, message), 1);
}
static inline void app_check(app *a, const double *data, int count, int source, int message) {
  a->wrong |= !work_matches(data, count, app_first(a, source, message), 1);
}
/* The data must be the sum of what the first `ranks` ranks filled in. */
static inline void app_check_sum(app *a, const double *data, int count, int ranks, int message) {
  double first = ranks * (app_first(a, 0, message) + app_first(a, ranks - 1, message)) / 2;
  a->wrong |= !work_matches(data, count, first, ranks);
}

/* The whole square root, and at least 1. */
int app_root(int square);
/* An allreduce of one double, as for a dot product. */
void app_dot(app *a, const app_team *team, int message);
