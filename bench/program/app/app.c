/* Runs an application pattern as a benchmark case. */
#include "app.h"

#include <stdlib.h>

enum { TEAMS = 3, MOST_BYTES = 64 << 20 };

static app state;
static app_team teams[TEAMS]; /* they last from case to case, as an application's do */

static const app_pattern *pattern_of(const bench *b) { return (const app_pattern *)b->row->kind; }

app_team app_team_of(MPI_Comm comm) {
  app_team team = {.comm = comm};
  MPI_Comm_rank(comm, &team.rank);
  MPI_Comm_size(comm, &team.size);
  return team;
}

static app_team split(int colour, int key) {
  MPI_Comm comm;
  MPI_Comm_split(MPI_COMM_WORLD, colour, key, &comm);
  return app_team_of(comm);
}

const char *app_open(bench *b) {
  const app_pattern *pattern = pattern_of(b);
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  if (b->any_device) return "needs host memory";
  if (b->bytes > MOST_BYTES) return "takes sizes up to 64M";
  if (teams[0].size == 0) {
    teams[0] = split(0, b->rank);
    teams[1] = split(0, b->ranks - b->rank);
    teams[2] = split(b->ranks >= 4 ? b->rank % 2 : 0, b->rank);
  }
  int mean = (int)bench_clamp(b->bytes / (int64_t)sizeof(double), 1, MOST_BYTES);
  size_t room = (size_t)work_most(mean) * (pattern->spread > 0 ? pattern->spread : 1);
  room = room + room % 2 + (size_t)APP_SLACK * b->ranks;
  int64_t bytes = (int64_t)(WORK_SLOTS * (room + WORK_SHIFT) * sizeof(double));
  bench_use_buffers(b, bytes, bytes);
  state = (app){.mean = mean,
                .most = work_most(mean),
                .room = room,
                .all = teams[0],
                .numbers = bench_allocate(sizeof(int) * APP_LISTS * b->ranks),
                .receive_slots = (double *)(void *)b->receive,
                .seed = b->seed,
                .draw = b->seed,
                .send = (double *)(void *)b->send,
                .receive = (double *)(void *)b->receive};
  b->operations = WORK_STEPS * (pattern->calls > 0 ? pattern->calls : 1);
  if (pattern->open != NULL) pattern->open(&state);
  return NULL;
}

void app_round(bench *b) {
  app *a = &state;
  for (int i = 0; i < WORK_STEPS; i++, a->step++) {
    a->draw = work_draw(~a->seed, a->step);
    a->count = work_count(a->seed, a->step, a->mean);
    a->send = (double *)(void *)b->send + work_place(a->draw << 8, a->step, a->room);
    a->receive = a->receive_slots + work_place(a->draw << 16, a->step, a->room);
    a->team = teams[work_below(a->draw << 24, TEAMS)];
    pattern_of(b)->step(a);
  }
}

void app_expect(bench *b) {
  if (pattern_of(b)->verify != NULL) pattern_of(b)->verify(&state);
  b->wrong |= state.wrong;
  bench_expect_anything();
}

void app_close(bench *b) {
  if (pattern_of(b)->close != NULL) pattern_of(b)->close(&state);
  free(state.numbers);
}

void bench_release_teams(void) {
  for (int i = 0; i < TEAMS && teams[i].size > 0; i++) MPI_Comm_free(&teams[i].comm);
}

int app_root(int square) {
  int root = 0;
  for (int bit = 1 << 14; bit > 0; bit /= 2)
    if ((root + bit) * (root + bit) <= square) root += bit;
  return root > 0 ? root : 1;
}

void app_dot(app *a, const app_team *team, int message) {
  double term = app_first(a, team->rank, message), sum = 0;
  MPI_Allreduce(&term, &sum, 1, MPI_DOUBLE, MPI_SUM, team->comm);
  app_check_sum(a, &sum, 1, team->size, message);
}
