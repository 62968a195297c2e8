/* The costs of published algorithms in the same model, as formulas. They take no account of the order in
 * which a reduction combines its operands, and are granted any number of ranks, any radix and any size of
 * piece at no extra cost. Each collective takes the least of three arrangements: flat, through one leader for
 * each node, and on all rails. The stages of the last two follow each other. */
#include <math.h>

#include "bench/model/model.h"

/* Ranks that are joined by one kind of link. */
typedef struct group {
  const hy_machine_costs *costs;
  hy_link_costs link;
  double size;
} group;

static double combine(group g, double bytes) {
  return g.costs->combine_start + bytes * g.costs->combine_per_byte;
}
static double depth(group g) { return ceil(log2(g.size)); }

/* k-nomial trees, dissemination, recursive multiplying and Bruck's algorithms. Each message takes `each`, and
 * each round `per_block` for every block that changes place in it. */
static double in_rounds(group g, double each, double per_block) {
  double least = INFINITY;
  for (int rounds = 1; rounds <= depth(g); rounds++) {
    double radix = ceil(pow(g.size, 1.0 / rounds) - 1e-9);
    least = fmin(least, rounds * (g.link.latency + (radix - 1) * (g.link.gap + each) +
                                  per_block * g.size * (radix - 1) / radix));
  }
  return least;
}

/* The round-optimal pipelined broadcast, or its reverse. `rounds` is its latency in pieces. */
static double pipelined(group g, double bytes, double rounds, bool reduces) {
  double start = g.link.latency + g.link.gap + reduces * g.costs->combine_start;
  double whole = bytes * (g.link.per_byte + reduces * g.costs->combine_per_byte);
  double pieces = fmax(round(sqrt((rounds - 1) * whole / start)), 1);
  return (pieces + rounds - 1) * (start + whole / pieces);
}

static double barrier(group g) { return in_rounds(g, 0, 0); }

static double bcast(group g, double bytes) {
  return fmin(in_rounds(g, bytes * g.link.per_byte, 0), pipelined(g, bytes, depth(g), false));
}

/* Also a gather and a scatter. */
static double allgather(group g, double block) { return barrier(g) + (g.size - 1) * block * g.link.per_byte; }

static double reduce_scatter(group g, double bytes) {
  return in_rounds(g, g.costs->combine_start, 0) +
         (1 - 1 / g.size) * bytes * (g.link.per_byte + g.costs->combine_per_byte);
}

static double combining_rounds(group g, double bytes) {
  return in_rounds(g, bytes * g.link.per_byte + combine(g, bytes), 0);
}

static double allreduce(group g, double bytes) {
  return fmin(combining_rounds(g, bytes), reduce_scatter(g, bytes) + allgather(g, bytes / g.size));
}

static double reduce(group g, double bytes) {
  return fmin(allreduce(g, bytes), pipelined(g, bytes, depth(g), true));
}

/* Doubling, a chain, or a pass up two trees and another down. */
static double scan(group g, double bytes) {
  return fmin(fmin(combining_rounds(g, bytes), pipelined(g, bytes, g.size - 1, true)),
              2 * pipelined(g, bytes, 2 * depth(g), true));
}

/* Direct, or Bruck's with its packing and unpacking. */
static double alltoall(group g, double block) {
  return fmin(g.link.latency + (g.size - 1) * (g.link.gap + block * g.link.per_byte),
              in_rounds(g, 0, block * (g.link.per_byte + 2 * g.costs->node.per_byte)));
}

static double least_of(double flat, double leaders, double rails) { return fmin(flat, fmin(leaders, rails)); }

double published_time(const machine *m, hy_coll_kind kind, double bytes) {
  hy_link_costs card = m->costs->network;
  double k = m->node_size, n = m->nodes, sharers = ceil(k / HY_MODEL_CARDS),
         copy = k * n * bytes * m->costs->node.per_byte;
  hy_link_costs shared = {card.latency, card.gap * sharers, card.per_byte * sharers};
  group node = {m->costs, m->costs->node, k}, leaders = {m->costs, card, n}, rail = {m->costs, shared, n};
  group all = {m->costs, shared, k * n}, rooted = {m->costs, card, k * n};
  double slice = bytes / k;
  switch (kind) {
    case HY_COLL_BARRIER:
      return least_of(barrier(all), 2 * barrier(node) + barrier(leaders), barrier(node) + barrier(rail));
    case HY_COLL_BCAST:
      return least_of(bcast(all, bytes), bcast(leaders, bytes) + bcast(node, bytes),
                      2 * allgather(node, slice) + bcast(rail, slice));
    case HY_COLL_GATHER:
    case HY_COLL_SCATTER:
      return least_of(allgather(rooted, bytes), allgather(node, bytes) + allgather(leaders, k * bytes),
                      allgather(rail, bytes) + allgather(node, n * bytes));
    case HY_COLL_ALLGATHER:
      return least_of(allgather(all, bytes),
                      allgather(node, bytes) + allgather(leaders, k * bytes) + bcast(node, n * k * bytes),
                      allgather(rail, bytes) + allgather(node, n * bytes));
    case HY_COLL_ALLTOALL:
      return least_of(alltoall(all, bytes),
                      2 * allgather(node, n * k * bytes) + 2 * k * copy + alltoall(leaders, k * k * bytes),
                      alltoall(node, n * bytes) + alltoall(rail, k * bytes) + 2 * copy);
    case HY_COLL_REDUCE:
      return least_of(reduce(all, bytes), reduce(node, bytes) + reduce(leaders, bytes),
                      reduce_scatter(node, bytes) + reduce(rail, slice) + allgather(node, slice));
    case HY_COLL_ALLREDUCE:
      return least_of(allreduce(all, bytes),
                      reduce(node, bytes) + allreduce(leaders, bytes) + bcast(node, bytes),
                      fmin(allreduce(node, bytes) + allreduce(rail, bytes),
                           reduce_scatter(node, bytes) + allreduce(rail, slice) + allgather(node, slice)));
    case HY_COLL_REDUCE_SCATTER:
      return least_of(reduce_scatter(all, bytes),
                      reduce(node, bytes) + reduce_scatter(leaders, bytes) + allgather(node, slice / n),
                      reduce_scatter(node, bytes) + reduce_scatter(rail, slice));
    default:
      return least_of(scan(all, bytes),
                      scan(node, bytes) + scan(leaders, bytes) + bcast(node, bytes) + combine(node, bytes),
                      scan(node, bytes) + reduce_scatter(node, bytes) + scan(rail, slice) +
                          allgather(node, slice) + combine(node, bytes));
  }
}
