/* Patterns built around reductions. */
#include "patterns.h"

enum { SUBGROUP_USES = 6 };

/* The count, type, op and communicator all change from one call to the next. */
static void norms_step(app *a) {
  const app_team *team = &a->team;
  int which = app_draw(a, 0, 4), flag = (int)(a->step % 1000) + team->rank, least = -1;
  if (which == 0) {
    MPI_Allreduce(&flag, &least, 1, MPI_INT, MPI_MIN, team->comm);
    a->wrong |= least != flag - team->rank;
  } else if (which == 1) {
    app_fill(a, a->receive, a->count, team->rank, 0);
    MPI_Allreduce(MPI_IN_PLACE, a->receive, a->count, MPI_DOUBLE, MPI_MAX, team->comm);
    app_check(a, a->receive, a->count, team->size - 1, 0);
  } else {
    int count = which == 2 ? 1 : a->count;
    app_fill(a, a->send, count, team->rank, 0);
    MPI_Allreduce(a->send, a->receive, count, MPI_DOUBLE, MPI_SUM, team->comm);
    app_check_sum(a, a->receive, count, team->size, 0);
  }
}
const app_pattern app_norms = {APP_KIND, .step = norms_step};

/* Three dot products are reduced while ghost values are exchanged. */
static void pipelined_step(app *a) {
  double terms[3], sums[3];
  MPI_Request request;
  app_fill(a, terms, 3, a->all.rank, 1);
  MPI_Iallreduce(terms, sums, 3, MPI_DOUBLE, MPI_SUM, a->all.comm, &request);
  app_swap.step(a);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  app_check_sum(a, sums, 3, a->all.size, 1);
}
const app_pattern app_pipelined = {APP_KIND, .step = pipelined_step};

static void reduce_field(app *a, MPI_Op op) {
  bool in_place = app_draw(a, 0, 2);
  app_fill(a, in_place ? a->receive : a->send, a->count, a->team.rank, 0);
  MPI_Allreduce(in_place ? MPI_IN_PLACE : a->send, a->receive, a->count, MPI_DOUBLE, op, a->team.comm);
  app_check_sum(a, a->receive, a->count, a->team.size, 0);
}

static void field_step(app *a) { reduce_field(a, MPI_SUM); }
const app_pattern app_field_sum = {APP_KIND, .step = field_step};

static void add(void *terms, void *sums, int *count, MPI_Datatype *type) {
  (void)type;
  work_add(sums, terms, *count);
}

static void user_op_step(app *a) {
  MPI_Op op;
  MPI_Op_create(add, 1, &op);
  reduce_field(a, op);
  MPI_Op_free(&op);
}
const app_pattern app_user_op = {APP_KIND, .step = user_op_step};

/* Finds the largest element of a column, swaps its row with the diagonal's, and broadcasts it. */
static void pivot_step(app *a) {
  const app_team *team = &a->team;
  int owner = app_draw(a, 0, team->size), diagonal = (int)(a->step / WORK_STEPS % team->size);
  struct {
    double value;
    int rank;
  } mine = {team->rank == owner, team->rank}, best = {0, -1};
  MPI_Allreduce(&mine, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, team->comm);
  a->wrong |= best.rank != owner;
  if (team->rank == owner || team->rank == diagonal) {
    int other = owner + diagonal - team->rank;
    app_fill(a, a->receive, a->count, team->rank, 0);
    if (owner != diagonal)
      MPI_Sendrecv_replace(a->receive, a->count, MPI_DOUBLE, other, 0, other, 0, team->comm,
                           MPI_STATUS_IGNORE);
    app_check(a, a->receive, a->count, other, 0);
  }
  MPI_Bcast(a->receive, a->count, MPI_DOUBLE, diagonal, team->comm);
  app_check(a, a->receive, a->count, owner, 0);
}
const app_pattern app_pivot = {APP_KIND, .step = pivot_step};

static void panel_sum_step(app *a) {
  int root = app_draw(a, 0, a->team.size);
  app_fill(a, a->send, a->count, a->team.rank, 0);
  MPI_Reduce(a->send, a->receive, a->count, MPI_DOUBLE, MPI_SUM, root, a->team.comm);
  if (a->team.rank == root) app_check_sum(a, a->receive, a->count, a->team.size, 0);
}
const app_pattern app_panel_sum = {APP_KIND, .step = panel_sum_step};

/* A library makes a communicator for one solve. */
static void subgroup_step(app *a) {
  MPI_Comm comm;
  if (app_draw(a, 1, 2))
    MPI_Comm_dup(a->team.comm, &comm);
  else
    MPI_Comm_split(a->team.comm, 0, (a->team.rank + 1) % a->team.size, &comm);
  a->team = app_team_of(comm);
  for (int use = 0; use < SUBGROUP_USES; use++) {
    a->draw = work_draw(a->draw, 0);
    (use % 2 ? app_shift : app_panel).step(a);
    app_dot(a, &a->team, use);
  }
  MPI_Comm_free(&comm);
}
const app_pattern app_subgroup = {APP_KIND, .step = subgroup_step};
