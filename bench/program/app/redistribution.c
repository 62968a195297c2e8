/* Patterns in which collectives move contiguous data. */
#include "patterns.h"

static void panel_step(app *a) {
  int root = app_draw(a, 0, a->team.size);
  if (a->team.rank == root) app_fill(a, a->send, a->count, root, 0);
  MPI_Bcast(a->team.rank == root ? a->send : a->receive, a->count, MPI_DOUBLE, root, a->team.comm);
  if (a->team.rank != root) app_check(a, a->receive, a->count, root, 0);
}
const app_pattern app_panel = {APP_KIND, .step = panel_step};

/* Only the root knows the size. */
static void announce_step(app *a) {
  int root = app_draw(a, 0, a->team.size), count = a->team.rank == root ? a->count : 0;
  MPI_Bcast(&count, 1, MPI_INT, root, a->team.comm);
  a->wrong |= count != a->count;
  panel_step(a);
}
const app_pattern app_announce = {APP_KIND, .step = announce_step};

/* One of the lists in a->numbers, with the list of starts that follows it. */
typedef struct blocks {
  int *counts, *starts;
} blocks;

static blocks blocks_at(const app *a, int list) {
  return (blocks){a->numbers + list * a->all.size, a->numbers + (list + 1) * a->all.size};
}

static void lay_out(const app_team *team, blocks list) {
  for (int rank = 0, start = 0; rank < team->size; start += list.counts[rank++]) list.starts[rank] = start;
}

static void check_blocks(app *a, blocks list, int message) {
  for (int rank = 0; rank < a->team.size; rank++) {
    a->wrong |= list.counts[rank] != app_draw_count(a, rank, message, a->mean / a->team.size);
    app_check(a, a->receive + list.starts[rank], list.counts[rank], rank, message);
  }
}

static void redistribute_step(app *a) {
  const app_team *team = &a->team;
  blocks out = blocks_at(a, 0), in = blocks_at(a, 2);
  for (int rank = 0; rank < team->size; rank++)
    out.counts[rank] = app_draw_count(a, team->rank, rank, a->mean / team->size);
  MPI_Alltoall(out.counts, 1, MPI_INT, in.counts, 1, MPI_INT, team->comm);
  lay_out(team, out);
  lay_out(team, in);
  for (int rank = 0; rank < team->size; rank++)
    app_fill(a, a->send + out.starts[rank], out.counts[rank], team->rank, rank);
  MPI_Alltoallv(a->send, out.counts, out.starts, MPI_DOUBLE, a->receive, in.counts, in.starts, MPI_DOUBLE,
                team->comm);
  check_blocks(a, in, team->rank);
}
const app_pattern app_redistribute = {APP_KIND, .step = redistribute_step};

static void fft_step(app *a) {
  const app_team *team = &a->team;
  int pairs = 1 + a->count / team->size / 2, block = 2 * pairs;
  for (int rank = 0; rank < team->size; rank++) app_fill(a, a->send + rank * block, block, team->rank, rank);
  MPI_Alltoall(a->send, pairs, MPI_C_DOUBLE_COMPLEX, a->receive, pairs, MPI_C_DOUBLE_COMPLEX, team->comm);
  for (int rank = 0; rank < team->size; rank++)
    app_check(a, a->receive + rank * block, block, rank, team->rank);
}
const app_pattern app_fft_packed = {APP_KIND, .step = fft_step};

static int fill_share(app *a) {
  int count = app_draw_count(a, a->team.rank, 0, a->mean / a->team.size);
  app_fill(a, a->send, count, a->team.rank, 0);
  return count;
}

static void collect_step(app *a) {
  const app_team *team = &a->team;
  int root = app_draw(a, 0, team->size), count = fill_share(a);
  blocks in = blocks_at(a, 0);
  MPI_Gather(&count, 1, MPI_INT, in.counts, 1, MPI_INT, root, team->comm);
  if (team->rank == root) lay_out(team, in);
  MPI_Gatherv(a->send, count, MPI_DOUBLE, a->receive, in.counts, in.starts, MPI_DOUBLE, root, team->comm);
  if (team->rank == root) check_blocks(a, in, 0);
}
const app_pattern app_collect = {APP_KIND, .step = collect_step};

static void replicate_step(app *a) {
  const app_team *team = &a->team;
  int count = fill_share(a), end = 0;
  blocks in = blocks_at(a, 0);
  MPI_Scan(&count, &end, 1, MPI_INT, MPI_SUM, team->comm);
  MPI_Allgather(&count, 1, MPI_INT, in.counts, 1, MPI_INT, team->comm);
  lay_out(team, in);
  a->wrong |= end != in.starts[team->rank] + count;
  MPI_Allgatherv(a->send, count, MPI_DOUBLE, a->receive, in.counts, in.starts, MPI_DOUBLE, team->comm);
  check_blocks(a, in, 0);
}
const app_pattern app_replicate = {APP_KIND, .step = replicate_step};
