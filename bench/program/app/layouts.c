/* Patterns with derived datatypes. All but the last make their types for one or two uses. */
#include <stdlib.h>

#include "patterns.h"

enum { SELECTIONS = 5, LONGEST_RUN = 4, LONGEST_GAP = 3, FIELDS = 4, PANEL_COLUMNS = 16, ROW = 12 };

/* Runs of 1 to 4 doubles with gaps of 1 to 3. They are drawn beforehand, so that steps spend no time on it.
 */
static struct selection {
  int runs, *lengths, *starts;
  int *counts;    /* of the elements up to the end of each run */
  double *places; /* of each element */
} selections[SELECTIONS];

static int runs_for(int count) { return 1 + 2 * count / (1 + LONGEST_RUN); }

static void indexed_open(app *a) {
  for (int s = 0; s < SELECTIONS; s++) {
    int runs = runs_for(a->most), *lists = bench_allocate(3 * sizeof(int) * runs);
    struct selection *pick = &selections[s];
    *pick = (struct selection){runs, lists, lists + runs, lists + 2 * runs,
                               bench_allocate(sizeof(double) * runs * LONGEST_RUN)};
    for (int run = 0, place = 0, count = 0; run < runs; run++) {
      uint64_t draw = work_draw(a->seed + s, run);
      pick->starts[run] = place += 1 + work_below(draw << 16, LONGEST_GAP);
      pick->lengths[run] = 1 + work_below(draw, LONGEST_RUN);
      for (int i = 0; i < pick->lengths[run]; i++) pick->places[count++] = place++;
      pick->counts[run] = count;
    }
  }
}

static void indexed_step(app *a) {
  const struct selection *pick = &selections[a->step % SELECTIONS];
  int last = runs_for(a->count) - 1, count = pick->counts[last], source = app_source(&a->all, 0);
  MPI_Datatype type;
  app_fill(a, a->send, pick->starts[last] + pick->lengths[last], a->all.rank, 0);
  MPI_Type_indexed(last + 1, pick->lengths, pick->starts, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  MPI_Sendrecv(a->send, 1, type, app_dest(&a->all, 0), 0, a->receive, count, MPI_DOUBLE, source, 0,
               a->all.comm, MPI_STATUS_IGNORE);
  MPI_Type_free(&type);
  a->wrong |= !work_matches_places(a->receive, count, app_first(a, source, 0), pick->places);
}

static void indexed_close(app *a) {
  (void)a;
  for (int s = 0; s < SELECTIONS; s++) {
    free(selections[s].lengths);
    free(selections[s].places);
  }
}
const app_pattern app_indexed_once = {APP_KIND, .open = indexed_open, .step = indexed_step,
                                      .close = indexed_close, .spread = 3};

/* A header and several arrays, by their addresses. */
static MPI_Datatype describe(int *header, double *arrays, int count) {
  int lengths[FIELDS + 1] = {1};
  MPI_Aint addresses[FIELDS + 1];
  MPI_Datatype types[FIELDS + 1] = {MPI_INT}, type;
  MPI_Get_address(header, &addresses[0]);
  for (int i = 0; i < FIELDS; i++) {
    lengths[i + 1] = count;
    types[i + 1] = MPI_DOUBLE;
    MPI_Get_address(arrays + i * (count + ROW), &addresses[i + 1]);
  }
  MPI_Type_create_struct(FIELDS + 1, lengths, addresses, types, &type);
  MPI_Type_commit(&type);
  return type;
}

static void struct_step(app *a) {
  static int headers[2];
  int count = 1 + a->count / FIELDS, source = app_source(&a->team, 0);
  MPI_Request requests[2];
  headers[0] = count + a->team.rank;
  for (int i = 0; i < FIELDS; i++) app_fill(a, a->send + i * (count + ROW), count, a->team.rank, i);
  MPI_Datatype out = describe(&headers[0], a->send, count), in = describe(&headers[1], a->receive, count);
  MPI_Irecv(MPI_BOTTOM, 1, in, source, 0, a->team.comm, &requests[0]);
  MPI_Isend(MPI_BOTTOM, 1, out, app_dest(&a->team, 0), 0, a->team.comm, &requests[1]);
  MPI_Type_free(&out);
  MPI_Type_free(&in);
  bench_wait_all(2, requests);
  a->wrong |= headers[1] != count + source;
  for (int i = 0; i < FIELDS; i++) app_check(a, a->receive + i * (count + ROW), count, source, i);
}
const app_pattern app_struct_once = {APP_KIND, .step = struct_step};

/* Some columns of a matrix, whose leading dimension differs between the sender and the receivers. */
typedef struct panel {
  int rows, leading;
  MPI_Datatype type;
} panel;

static panel panel_create(const app *a, bool sends) {
  panel part = {.rows = 1 + a->count / PANEL_COLUMNS};
  part.leading = sends ? 1 + a->most / PANEL_COLUMNS : part.rows;
  for (int i = 0; sends && i < PANEL_COLUMNS; i++)
    app_fill(a, a->send + i * part.leading, part.rows, a->team.rank, i);
  MPI_Type_vector(PANEL_COLUMNS, part.rows, part.leading, MPI_DOUBLE, &part.type);
  MPI_Type_commit(&part.type);
  return part;
}

static void panel_check(app *a, const panel *part, int source) {
  for (int i = 0; i < PANEL_COLUMNS; i++) app_check(a, a->receive + i * part->leading, part->rows, source, i);
}

static void typed_step(app *a) {
  int root = app_draw(a, 0, a->team.size);
  bool sends = a->team.rank == root;
  panel part = panel_create(a, sends);
  MPI_Bcast(sends ? a->send : a->receive, 1, part.type, root, a->team.comm);
  MPI_Type_free(&part.type);
  if (!sends) panel_check(a, &part, root);
}
const app_pattern app_panel_typed = {APP_KIND, .step = typed_step};

/* The BLACS pack a panel, so that their send need not wait for its receiver. */
static void packed_step(app *a) {
  const app_team *team = &a->team;
  int room = 0, bytes = 0, sent = 0, source = app_source(team, 0);
  double *packed = a->send + a->most + PANEL_COLUMNS;
  MPI_Request request;
  MPI_Status status;
  panel out = panel_create(a, true);
  MPI_Pack_size(1, out.type, team->comm, &room);
  MPI_Pack(a->send, 1, out.type, packed, room, &bytes, team->comm);
  MPI_Isend(packed, bytes, MPI_PACKED, app_dest(team, 0), 0, team->comm, &request);
  MPI_Type_free(&out.type);
  MPI_Testall(1, &request, &sent, &status);
  panel in = panel_create(a, false);
  MPI_Recv(a->receive, 1, in.type, source, 0, team->comm, &status);
  MPI_Type_free(&in.type);
  panel_check(a, &in, source);
  if (!sent) MPI_Wait(&request, &status);
}
const app_pattern app_panel_packed = {APP_KIND, .step = packed_step, .spread = 2};

static MPI_Datatype *fft_types;

static void fft_open(app *a) { fft_types = bench_allocate(2 * sizeof(MPI_Datatype) * a->all.size); }

/* A matrix that is split by rows becomes split by columns. Each rank's block is a square. */
static void fft_step(app *a) {
  const app_team *team = &a->team;
  int side = app_root(a->count / team->size), width = side * team->size, block[] = {side, side};
  int *ones = a->numbers, *zeros = a->numbers + team->size;
  MPI_Datatype *out = fft_types, *in = fft_types + team->size;
  for (int rank = 0; rank < team->size; rank++) {
    ones[rank] = 1;
    zeros[rank] = 0;
    MPI_Type_create_subarray(2, (int[]){side, width}, block, (int[]){0, rank * side}, MPI_ORDER_C, MPI_DOUBLE,
                             &out[rank]);
    MPI_Type_create_subarray(2, (int[]){width, side}, block, (int[]){rank * side, 0}, MPI_ORDER_C, MPI_DOUBLE,
                             &in[rank]);
    MPI_Type_commit(&out[rank]);
    MPI_Type_commit(&in[rank]);
  }
  app_fill(a, a->send, side * width, team->rank, 0);
  MPI_Alltoallw(a->send, ones, zeros, out, a->receive, ones, zeros, in, team->comm);
  for (int row = 0; row < width; row++) {
    double first = app_first(a, row / side, 0) + row % side * width + team->rank * side;
    a->wrong |= !work_matches(a->receive + row * side, side, first, 1);
  }
  for (int i = 0; i < 2 * team->size; i++) MPI_Type_free(&fft_types[i]);
}

static void fft_close(app *a) {
  (void)a;
  free(fft_types);
}
const app_pattern app_fft_typed = {APP_KIND, .open = fft_open, .step = fft_step, .close = fft_close};

/* One double of each row of a grid. The count says how many rows. */
static MPI_Datatype cell;

static void columns_open(app *a) {
  (void)a;
  MPI_Type_create_resized(MPI_DOUBLE, 0, ROW * sizeof(double), &cell);
  MPI_Type_commit(&cell);
}

static void columns_step(app *a) {
  int source = app_source(&a->all, 0), count = a->count;
  double *send = a->send, *receive = a->receive, first = app_first(a, a->all.rank, 0);
  for (int i = 0; i < count; i++) send[i * ROW] = first + i;
  MPI_Sendrecv(send, count, cell, app_dest(&a->all, 0), 0, receive, count, cell, source, 0, a->all.comm,
               MPI_STATUS_IGNORE);
  first = app_first(a, source, 0);
  bool same = true;
  for (int i = 0; i < count; i++) same &= receive[i * ROW] == first + i;
  a->wrong |= !same;
}

static void columns_close(app *a) {
  (void)a;
  MPI_Type_free(&cell);
}
const app_pattern app_columns = {APP_KIND, .open = columns_open, .step = columns_step, .close = columns_close,
                                 .spread = ROW};
