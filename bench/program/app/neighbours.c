/* Patterns in which each rank knows its neighbours. */
#include "patterns.h"

enum { FACES = 6, HALO = 26, LEVELS = 5, MANY = 400, PLANS = 4, PLANES = 8 };

static int neighbours(const app_team *team) { return team->size - 1 < FACES ? team->size - 1 : FACES; }

static void shift_step(app *a) {
  int way = app_draw(a, 0, FACES), source = app_source(&a->team, way);
  app_fill(a, a->send, a->count, a->team.rank, 0);
  MPI_Sendrecv(a->send, a->count, MPI_DOUBLE, app_dest(&a->team, way), way, a->receive, a->count, MPI_DOUBLE,
               source, way, a->team.comm, MPI_STATUS_IGNORE);
  app_check(a, a->receive, a->count, source, 0);
}
const app_pattern app_shift = {APP_KIND, .step = shift_step};

static void swap(app *a, int send_count, int receive_count) {
  int way = (int)(a->step % FACES), source = app_source(&a->all, way);
  MPI_Request request;
  MPI_Irecv(a->receive, receive_count, MPI_DOUBLE, source, 0, a->all.comm, &request);
  app_fill(a, a->send, send_count, a->all.rank, 0);
  MPI_Send(a->send, send_count, MPI_DOUBLE, app_dest(&a->all, way), 0, a->all.comm);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  app_check(a, a->receive, receive_count, source, 0);
}

static void swap_step(app *a) { swap(a, a->count, a->count); }
const app_pattern app_swap = {APP_KIND, .step = swap_step};

static void migrate_step(app *a) {
  int way = (int)(a->step % FACES), leaving = app_draw_count(a, a->all.rank, 0, a->mean), arriving = 0;
  MPI_Sendrecv(&leaving, 1, MPI_INT, app_dest(&a->all, way), 0, &arriving, 1, MPI_INT,
               app_source(&a->all, way), 0, a->all.comm, MPI_STATUS_IGNORE);
  swap(a, leaving, arriving);
}
const app_pattern app_migrate = {APP_KIND, .step = migrate_step};

/* Messages lie one after another in the buffers. The receives' requests come first. */
typedef struct exchange {
  int messages, counts[MANY], starts[MANY + 1];
  MPI_Request requests[2 * MANY];
} exchange;

static void post(app *a, exchange *e) {
  const app_team *all = &a->all;
  e->starts[0] = 0;
  for (int i = 0; i < e->messages; i++) {
    e->starts[i + 1] = e->starts[i] + e->counts[i];
    MPI_Irecv(a->receive + e->starts[i], e->counts[i], MPI_DOUBLE, app_source(all, i), i, all->comm,
              &e->requests[i]);
  }
  for (int i = 0; i < e->messages; i++) app_fill(a, a->send + e->starts[i], e->counts[i], all->rank, i);
  for (int i = 0; i < e->messages; i++)
    MPI_Isend(a->send + e->starts[i], e->counts[i], MPI_DOUBLE, app_dest(all, i), i, all->comm,
              &e->requests[e->messages + i]);
}

static void check_message(app *a, const exchange *e, int i) {
  app_check(a, a->receive + e->starts[i], e->counts[i], app_source(&a->all, i), i);
}

static void exchange_all(app *a, exchange *e) {
  post(a, e);
  bench_wait_all(2 * e->messages, e->requests);
  for (int i = 0; i < e->messages; i++) check_message(a, e, i);
}

/* The faces, edges and corners of a cube, in the order of a loop over the three axes. */
static void halo_step(app *a) {
  int side = app_root(a->count / FACES + 1) - 1, by_axes_crossed[] = {0, side * side, side, 1};
  exchange e;
  e.messages = 0;
  for (int cell = 0; cell <= HALO; cell++) {
    int crossed = (cell % 3 != 1) + (cell / 3 % 3 != 1) + (cell / 9 != 1);
    if (crossed > 0) e.counts[e.messages++] = by_axes_crossed[crossed];
  }
  exchange_all(a, &e);
}
const app_pattern app_halo_26 = {APP_KIND, .step = halo_step};

/* Down the levels and up again. Each level's surface is a quarter of the one above. */
static void multigrid_step(app *a) {
  exchange e;
  e.messages = neighbours(&a->all);
  for (int visit = 1 - LEVELS; visit < LEVELS; visit++) {
    int level = LEVELS - 1 - (visit < 0 ? -visit : visit);
    for (int i = 0; i < e.messages; i++) e.counts[i] = 1 + (a->count >> 2 * level) / e.messages;
    exchange_all(a, &e);
    a->draw = work_draw(a->draw, 0);
  }
}
const app_pattern app_multigrid = {APP_KIND, .step = multigrid_step};

static void many_step(app *a) {
  static MPI_Status statuses[MANY];
  int arrived[MANY];
  exchange e;
  e.messages = MANY;
  for (int i = 0; i < MANY; i++) e.counts[i] = 1 + app_draw(a, i, 2 * (a->count / MANY));
  post(a, &e);
  for (int left = MANY, some = 0; left > 0; left -= some) {
    MPI_Waitsome(MANY, e.requests, &some, arrived, statuses);
    for (int i = 0; i < some; i++) check_message(a, &e, arrived[i]);
  }
  bench_wait_all(MANY, e.requests + MANY);
}
const app_pattern app_many_requests = {APP_KIND, .step = many_step, .spread = 2};

/* Each block is packed and sent in turn, and unpacked as it arrives. */
static void reshape_step(app *a) {
  const app_team *team = &a->team;
  int messages = neighbours(team), count = 1 + a->count / messages;
  MPI_Request requests[FACES];
  for (int i = 0; i < messages; i++)
    MPI_Irecv(a->receive + i * count, count, MPI_DOUBLE, app_source(team, i), 0, team->comm, &requests[i]);
  for (int i = 0; i < messages; i++) {
    app_fill(a, a->send, count, team->rank, i);
    MPI_Send(a->send, count, MPI_DOUBLE, app_dest(team, i), 0, team->comm);
  }
  for (int done = 0, i = 0; done < messages; done++) {
    MPI_Waitany(messages, requests, &i, MPI_STATUS_IGNORE);
    app_check(a, a->receive + i * count, count, app_source(team, i), i);
  }
}
const app_pattern app_reshape = {APP_KIND, .step = reshape_step};

/* A matrix's ghost values, with persistent requests. */
static struct plan {
  int count;
  double *send, *receive;
  MPI_Request sends[FACES], receives[FACES];
} plans[PLANS];

static void krylov_open(app *a) {
  const app_team *all = &a->all;
  for (int p = 0; p < PLANS; p++) {
    struct plan *plan = &plans[p];
    plan->count = 1 + work_count(a->seed, 2 * (uint64_t)p, a->mean) / neighbours(all);
    plan->send = a->send + p * (a->most + FACES);
    plan->receive = a->receive + p * (a->most + FACES);
    for (int i = 0; i < neighbours(all); i++) {
      MPI_Send_init(plan->send + i * plan->count, plan->count, MPI_DOUBLE, app_dest(all, i), p, all->comm,
                    &plan->sends[i]);
      MPI_Recv_init(plan->receive + i * plan->count, plan->count, MPI_DOUBLE, app_source(all, i), p,
                    all->comm, &plan->receives[i]);
    }
  }
}

static void krylov_step(app *a) {
  struct plan *plan = &plans[a->step % PLANS];
  int messages = neighbours(&a->all);
  for (int i = 0; i < messages; i++) app_fill(a, plan->send + i * plan->count, plan->count, a->all.rank, i);
  MPI_Startall(messages, plan->receives);
  MPI_Startall(messages, plan->sends);
  bench_wait_all(messages, plan->receives);
  bench_wait_all(messages, plan->sends);
  for (int i = 0; i < messages; i++)
    app_check(a, plan->receive + i * plan->count, plan->count, app_source(&a->all, i), i);
  app_dot(a, &a->all, 0);
  app_dot(a, &a->all, 1);
}

static void krylov_close(app *a) {
  for (int p = 0; p < PLANS; p++)
    for (int i = 0; i < neighbours(&a->all); i++) {
      MPI_Request_free(&plans[p].sends[i]);
      MPI_Request_free(&plans[p].receives[i]);
    }
}
const app_pattern app_krylov = {APP_KIND, .open = krylov_open, .step = krylov_step, .close = krylov_close,
                                .spread = PLANS};

static MPI_Comm graph;

static void graph_open(app *a) {
  int sources[FACES], dests[FACES], weights[FACES] = {1, 1, 1, 1, 1, 1}, degree = neighbours(&a->all);
  for (int i = 0; i < FACES; i++) {
    sources[i] = app_source(&a->all, i);
    dests[i] = app_dest(&a->all, i);
  }
  MPI_Dist_graph_create_adjacent(a->all.comm, degree, sources, weights, degree, dests, weights, MPI_INFO_NULL,
                                 0, &graph);
}

static void graph_step(app *a) {
  int counts[FACES] = {0}, starts[FACES] = {0}, degree = neighbours(&a->all);
  MPI_Request request;
  for (int i = 0; i < degree; i++) {
    counts[i] = 1 + a->count / degree;
    starts[i] = i * counts[i];
    app_fill(a, a->send + starts[i], counts[i], a->all.rank, i);
  }
  MPI_Ineighbor_alltoallv(a->send, counts, starts, MPI_DOUBLE, a->receive, counts, starts, MPI_DOUBLE, graph,
                          &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int i = 0; i < degree; i++) app_check(a, a->receive + starts[i], counts[i], app_source(&a->all, i), i);
}

static void graph_close(app *a) {
  (void)a;
  MPI_Comm_free(&graph);
}
const app_pattern app_graph = {APP_KIND, .open = graph_open, .step = graph_step, .close = graph_close};

/* A sweep through the ranks, plane by plane, whose direction alternates. */
static void wavefront_step(app *a) {
  int way = a->step % 2 ? -1 : 1, source = a->all.rank - way, dest = a->all.rank + way;
  int count = 1 + a->count / PLANES;
  for (int plane = 0; plane < PLANES; plane++) {
    if (source >= 0 && source < a->all.size) {
      MPI_Recv(a->receive, count, MPI_DOUBLE, source, plane, a->all.comm, MPI_STATUS_IGNORE);
      app_check(a, a->receive, count, source, plane);
    }
    if (dest >= 0 && dest < a->all.size) {
      app_fill(a, a->send, count, a->all.rank, plane);
      MPI_Send(a->send, count, MPI_DOUBLE, dest, plane, a->all.comm);
    }
  }
}
const app_pattern app_wavefront = {APP_KIND, .step = wavefront_step};
