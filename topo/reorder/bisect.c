/* Cuts any graph by halving it again and again, between regions first and then between cells. Each cut is the
 * better of two, one that keeps the vertices in order and one grown greedily, after Fiduccia-Mattheyses
 * refinement. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "topo/reorder/cells.h"

enum { OUTSIDE = 2, MOST_PASSES = 8, FRUITLESS_SWAPS = 32 };

typedef struct arc {
  int to, weight;
} arc;

typedef struct vertex {
  int64_t first_arc;
  int64_t gain; /* how much less is cut if it changes side */
  int64_t
      stamp; /* among equal gains the one that has waited longest moves, which keeps a growing side compact */
  int slot;  /* in its side's heap, or -1 once it has moved */
  int side, best_side;
} vertex;

typedef struct cutter {
  const hy_cells *cells;
  vertex *vertices;
  arc *arcs;
  int *members; /* the vertices, with those of each part together */
  int *moves;
  int *heap[2], heap_size[2];
  int64_t clock;
} cutter;

static bool moves_before(const cutter *c, int a, int b) {
  const vertex *first = &c->vertices[a], *second = &c->vertices[b];
  return first->gain != second->gain ? first->gain > second->gain : first->stamp < second->stamp;
}

static void put(cutter *c, int *heap, int slot, int v) {
  heap[slot] = v;
  c->vertices[v].slot = slot;
}

/* Moves a vertex up or down its heap, from `slot`, to where it belongs. */
static void settle(cutter *c, int v, int slot) {
  int *heap = c->heap[c->vertices[v].side], size = c->heap_size[c->vertices[v].side];
  for (; slot > 0 && moves_before(c, v, heap[(slot - 1) / 2]); slot = (slot - 1) / 2)
    put(c, heap, slot, heap[(slot - 1) / 2]);
  for (int child; (child = 2 * slot + 1) < size; slot = child) {
    child += child + 1 < size && moves_before(c, heap[child + 1], heap[child]);
    if (!moves_before(c, heap[child], v)) break;
    put(c, heap, slot, heap[child]);
  }
  put(c, heap, slot, v);
}

/* Frees every member to move, and returns the weight that is cut. */
static int64_t start_pass(cutter *c, const int *members, int count) {
  int64_t cut = 0;
  c->heap_size[0] = c->heap_size[1] = 0;
  for (int i = 0; i < count; i++) {
    vertex *v = &c->vertices[members[i]];
    v->gain = 0;
    v->stamp = c->clock++;
    for (const arc *a = c->arcs + v->first_arc; a < c->arcs + v[1].first_arc; a++) {
      int side = c->vertices[a->to].side;
      if (side != OUTSIDE) v->gain += side != v->side ? a->weight : -(int64_t)a->weight;
      if (side == 1 && v->side == 0) cut += a->weight;
    }
    settle(c, members[i], c->heap_size[v->side]++);
  }
  return cut;
}

/* Moves the best vertex of a side across, for the rest of the pass, and returns it. */
static int move_best(cutter *c, int side) {
  int best = c->heap[side][0], last = c->heap[side][--c->heap_size[side]];
  if (last != best) settle(c, last, 0);
  vertex *v = &c->vertices[best];
  v->side = !side;
  v->slot = -1;
  for (const arc *a = c->arcs + v->first_arc; a < c->arcs + v[1].first_arc; a++) {
    vertex *neighbour = &c->vertices[a->to];
    if (neighbour->side == OUTSIDE || neighbour->slot < 0) continue;
    neighbour->gain += (neighbour->side == side ? 2 : -2) * (int64_t)a->weight;
    neighbour->stamp = c->clock++;
    settle(c, a->to, neighbour->slot);
  }
  return best;
}

/* Swaps pairs, even at a loss, then goes back to the best state seen. Returns the weight that is then cut. */
static int64_t refine(cutter *c, const int *members, int count) {
  int64_t least = 0;
  for (int pass = 0, kept = 1; pass < MOST_PASSES && kept > 0; pass++) {
    int64_t cut = least = start_pass(c, members, count);
    int moved = kept = 0;
    while (c->heap_size[0] > 0 && c->heap_size[1] > 0 && moved - kept < 2 * FRUITLESS_SWAPS) {
      for (int side = 0; side < 2; side++) cut -= c->vertices[c->moves[moved++] = move_best(c, side)].gain;
      if (cut >= least) continue;
      least = cut;
      kept = moved;
    }
    while (moved > kept) c->vertices[c->moves[--moved]].side ^= 1;
  }
  return least;
}

/* Puts the `front` members that belong together first, each half in its old order. */
static void bisect(cutter *c, int *members, int count, int front) {
  int64_t least = INT64_MAX;
  for (int grown = 0; grown < 2; grown++) {
    for (int i = 0; i < count; i++) c->vertices[members[i]].side = grown || i >= front;
    if (grown) start_pass(c, members, count);
    for (int i = 0; grown && i < front; i++) move_best(c, 1);
    int64_t cut = refine(c, members, count);
    for (int i = 0; cut < least && i < count; i++)
      c->vertices[members[i]].best_side = c->vertices[members[i]].side;
    least = hy_min(least, cut);
  }
  int next[2] = {0, front};
  for (int i = 0; i < count; i++) {
    c->vertices[members[i]].side = OUTSIDE;
    c->moves[next[c->vertices[members[i]].best_side]++] = members[i];
  }
  memcpy(members, c->moves, count * sizeof *members);
}

static void divide(cutter *c, int first_cell, int end_cell) {
  const int *start = c->cells->start, *region = c->cells->region;
  bool one_region = region[first_cell] == region[end_cell - 1];
  int middle = 0, half = start[first_cell] + (start[end_cell] - start[first_cell]) / 2;
  for (int cell = first_cell + 1; cell < end_cell; cell++)
    if ((one_region || region[cell] != region[cell - 1]) &&
        (middle == 0 || abs(start[cell] - half) < abs(start[middle] - half)))
      middle = cell;
  if (middle == 0) return;
  bisect(c, c->members + start[first_cell], start[end_cell] - start[first_cell],
         start[middle] - start[first_cell]);
  divide(c, first_cell, middle);
  divide(c, middle, end_cell);
}

static void index_arcs(cutter *c, const hy_edge *edges, int64_t edge_count, int count) {
  for (const hy_edge *e = edges; e < edges + edge_count; e++) {
    c->vertices[e->from].first_arc += e->from != e->to;
    c->vertices[e->to].first_arc += e->from != e->to;
  }
  for (int v = 0; v < count; v++) c->vertices[v + 1].first_arc += c->vertices[v].first_arc;
  for (const hy_edge *e = edges; e < edges + edge_count; e++) {
    if (e->from == e->to) continue;
    c->arcs[--c->vertices[e->from].first_arc] = (arc){e->to, e->weight};
    c->arcs[--c->vertices[e->to].first_arc] = (arc){e->from, e->weight};
  }
}

void hy_cut_by_bisection(const hy_edge *edges, int64_t edge_count, const hy_cells *cells, int *cell_of) {
  size_t count = cells->start[cells->count];
  int *room = hy_allocate_or_abort(4 * count * sizeof *room);
  cutter c = {.cells = cells,
              .vertices = hy_allocate_or_abort((count + 1) * sizeof *c.vertices),
              .arcs = hy_allocate_or_abort((2 * edge_count + 1) * sizeof *c.arcs),
              .members = room,
              .moves = room + count,
              .heap = {room + 2 * count, room + 3 * count}};
  index_arcs(&c, edges, edge_count, (int)count);
  for (int v = 0; v < (int)count; v++) {
    c.members[v] = v;
    c.vertices[v].side = OUTSIDE;
  }
  divide(&c, 0, cells->count);
  for (int cell = 0; cell < cells->count; cell++)
    for (int i = cells->start[cell]; i < cells->start[cell + 1]; i++) cell_of[c.members[i]] = cell;
  free(c.arcs);
  free(c.vertices);
  free(room);
}
