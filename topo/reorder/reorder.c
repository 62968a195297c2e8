/* Sorts the ranks into cells, tries each way of cutting, and keeps the best order that is no worse than the
 * first. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/reorder/cells.h"

typedef struct keyed {
  uint64_t major, minor;
  int rank;
} keyed;

static int compare_keyed(const void *left, const void *right) {
  const keyed *a = left, *b = right;
  if (a->major != b->major) return a->major < b->major ? -1 : 1;
  if (a->minor != b->minor) return a->minor < b->minor ? -1 : 1;
  return a->rank - b->rank;
}

/* Names each rank's host, or domain, by the lowest rank in it. A rank with no domain is put with its host's
 * like. */
static void name_by_lowest(const hy_seat *seats, int count, bool domains, keyed *keys, int *names) {
  for (int rank = 0; rank < count; rank++) {
    uint64_t domain = domains ? seats[rank].domain : 0;
    keys[rank] = (keyed){domain, domain != 0 ? 0 : seats[rank].host, rank};
  }
  qsort(keys, count, sizeof *keys, compare_keyed);
  for (int i = 0, first = 0; i < count; i++) {
    if (keys[i].major != keys[first].major || keys[i].minor != keys[first].minor) first = i;
    names[keys[i].rank] = keys[first].rank;
  }
}

typedef struct problem {
  const hy_edge *edges;
  int64_t edge_count;
  int count;
  int *host, *domain; /* by rank */
  hy_cells cells;
} problem;

static void make_cells(problem *p, const hy_seat *seats) {
  keyed *keys = hy_allocate_or_abort(p->count * sizeof *keys);
  bool *spans_hosts = hy_allocate_or_abort(p->count * sizeof *spans_hosts);
  name_by_lowest(seats, p->count, false, keys, p->host);
  name_by_lowest(seats, p->count, true, keys, p->domain);
  for (int rank = 0; rank < p->count; rank++)
    spans_hosts[p->domain[rank]] |= p->host[rank] != p->host[p->domain[rank]];
  for (int rank = 0; rank < p->count; rank++) {
    uint64_t host = p->host[rank], domain = p->domain[rank];
    keys[rank] = spans_hosts[domain] ? (keyed){2 * domain + 1, host, rank} : (keyed){2 * host, domain, rank};
  }
  qsort(keys, p->count, sizeof *keys, compare_keyed);
  hy_cells *cells = &p->cells;
  for (int i = 0, region = -1; i < p->count; i++) {
    bool new_region = i == 0 || keys[i].major != keys[i - 1].major;
    if (new_region || keys[i].minor != keys[i - 1].minor) {
      cells->start[cells->count] = i;
      cells->region[cells->count++] = region += new_region;
    }
    cells->ranks[i] = keys[i].rank;
  }
  cells->start[cells->count] = p->count;
  free(spans_hosts);
  free(keys);
}

typedef struct cost {
  int64_t domains, hosts; /* the weight of the edges between them */
} cost;

static cost cost_of(const problem *p, const int *order) {
  cost total = {0, 0};
  for (const hy_edge *e = p->edges; e < p->edges + p->edge_count; e++) {
    total.domains += p->domain[order[e->from]] != p->domain[order[e->to]] ? e->weight : 0;
    total.hosts += p->host[order[e->from]] != p->host[order[e->to]] ? e->weight : 0;
  }
  return total;
}

/* Turns each vertex's cell into a rank of that cell. */
static void seat_vertices(const problem *p, int *cell_of) {
  int *taken = hy_allocate_or_abort(p->cells.count * sizeof *taken);
  for (int v = 0; v < p->count; v++)
    cell_of[v] = p->cells.ranks[p->cells.start[cell_of[v]] + taken[cell_of[v]]++];
  free(taken);
}

static void reorder(problem p, const hy_grid *grid, const hy_seat *seats, int *order) {
  size_t count = p.count;
  int *room = hy_allocate_or_abort((6 * count + 1) * sizeof *room), *trial = room + 2 * count;
  p.host = room;
  p.domain = room + count;
  p.cells = (hy_cells){.ranks = room + 3 * count, .region = room + 4 * count, .start = room + 5 * count};
  make_cells(&p, seats);
  for (int v = 0; v < p.count; v++) order[v] = v;
  cost limit = cost_of(&p, order), best = limit;
  for (int way = 0; way < 2 && p.cells.count > 1; way++) {
    if (way == 0 && (grid == NULL || !hy_cut_into_blocks(grid, &p.cells, trial))) continue;
    if (way == 1) hy_cut_by_bisection(p.edges, p.edge_count, &p.cells, trial);
    seat_vertices(&p, trial);
    cost found = cost_of(&p, trial);
    bool better = found.domains != best.domains ? found.domains < best.domains : found.hosts < best.hosts;
    if (!better || found.hosts > limit.hosts) continue;
    best = found;
    memcpy(order, trial, count * sizeof *order);
  }
  free(room);
}

bool hy_seats_differ(const hy_seat *seats, int count) {
  for (int rank = 1; rank < count; rank++)
    if (seats[rank].host != seats[0].host || seats[rank].domain != seats[0].domain) return true;
  return false;
}

void hy_reorder_graph(const hy_edge *edges, int64_t edge_count, const hy_seat *seats, int count, int *order) {
  if (count > 0)
    reorder((problem){.edges = edges, .edge_count = edge_count, .count = count}, NULL, seats, order);
}

void hy_reorder_grid(const hy_grid *grid, const hy_seat *seats, int count, int *order) {
  int64_t axes = 0, edge_count = 0;
  for (int i = 0; i < grid->ndims; i++) axes += grid->dims[i] > 1;
  hy_edge *edges = hy_allocate_or_abort((axes * count + 1) * sizeof *edges);
  for (int i = 0; i < grid->ndims; i++) {
    for (int v = 0; v < count && grid->dims[i] > 1; v++) {
      int next = hy_grid_neighbor(grid, v, i, 1);
      if (next != MPI_PROC_NULL) edges[edge_count++] = (hy_edge){v, next, 1};
    }
  }
  reorder((problem){.edges = edges, .edge_count = edge_count, .count = count}, grid, seats, order);
  free(edges);
}
