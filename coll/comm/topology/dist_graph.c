/* Distributed-graph communicators. */
#include <stdlib.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "coll/comm/topology/reorder.h"
#include "coll/comm/topology/topology.h"
#include "runtime/object/check.h"

static int check_weights(const char *name, const int *weights, int64_t count) {
  if (weights == MPI_UNWEIGHTED || count == 0) return MPI_SUCCESS;
  if (weights == NULL || weights == MPI_WEIGHTS_EMPTY)
    return hy_fail(MPI_ERR_ARG, "%s is empty, but there are %" PRId64 " edges", name, count);
  for (int64_t i = 0; i < count; i++)
    if (weights[i] < 0)
      return hy_fail(MPI_ERR_ARG, "%s[%" PRId64 "] is %d, and must not be negative", name, i, weights[i]);
  return MPI_SUCCESS;
}

static hy_neighbors keep_neighbors(hy_shape *shape, hy_neighbors given) {
  const int *ranks = hy_shape_keep(shape, given.ranks, given.count);
  return (hy_neighbors){given.count, ranks,
                        shape->weighted ? hy_shape_keep(shape, given.weights, given.count) : NULL};
}

static int attach_dist_graph(hy_comm *comm, hy_neighbors sources, hy_neighbors destinations, bool weighted) {
  hy_shape *shape = hy_shape_attach(comm, MPI_DIST_GRAPH, 2 * ((int64_t)sources.count + destinations.count));
  if (shape == NULL) return hy_fail_memory("a graph topology");
  shape->weighted = weighted;
  shape->sources = keep_neighbors(shape, sources);
  shape->destinations = keep_neighbors(shape, destinations);
  return MPI_SUCCESS;
}

static int make_dist_graph(hy_comm *comm, hy_neighbors sources, hy_neighbors destinations, bool weighted,
                           bool reorder, const hy_info *info, hy_comm **out) {
  hy_comm *made = NULL;
  int *order = NULL;
  int err = hy_order_for_dist_graph(comm, info, hy_order_use_of(reorder), weighted, &sources, &destinations,
                                    &order);
  if (err == MPI_SUCCESS)
    err = order != NULL ? hy_comm_select(comm, comm->size, order, &made) : hy_comm_clone(comm, &made);
  if (made != NULL) err = attach_dist_graph(made, sources, destinations, weighted);
  free(order);
  return hy_comm_deliver(made, err, info, out);
}

int hy_dist_graph_create_adjacent(hy_comm *comm, int indegree, const int *sources, const int *sourceweights,
                                  int outdegree, const int *destinations, const int *destweights,
                                  hy_info *info, int reorder, hy_comm **out) {
  int err = hy_check_not_negative("indegree", indegree, MPI_ERR_ARG);
  if (err == MPI_SUCCESS) err = hy_check_not_negative("outdegree", outdegree, MPI_ERR_ARG);
  if (err == MPI_SUCCESS) err = hy_shape_check_ranks("sources", sources, indegree, comm->size);
  if (err == MPI_SUCCESS) err = hy_shape_check_ranks("destinations", destinations, outdegree, comm->size);
  if (err == MPI_SUCCESS) err = check_weights("sourceweights", sourceweights, indegree);
  if (err == MPI_SUCCESS) err = check_weights("destweights", destweights, outdegree);
  if (err != MPI_SUCCESS) return err;
  bool weighted = sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED;
  return make_dist_graph(comm, (hy_neighbors){indegree, sources, sourceweights},
                         (hy_neighbors){outdegree, destinations, destweights}, weighted, reorder, info, out);
}

/* The edges that one rank was given, between any two. */
typedef struct edge_list {
  int n;
  const int *sources, *degrees, *destinations, *weights;
  int64_t count;
} edge_list;

/* What one end of an edge is told about it. */
typedef struct edge_end {
  int other, weight, outgoing;
} edge_end;

static int check_edges(const hy_comm *comm, edge_list *edges) {
  int err = hy_check_not_negative("n", edges->n, MPI_ERR_ARG);
  if (err == MPI_SUCCESS) err = hy_shape_check_ranks("sources", edges->sources, edges->n, comm->size);
  if (err == MPI_SUCCESS) err = hy_check_pointer("degrees", edges->n == 0 || edges->degrees != NULL);
  for (int i = 0; i < edges->n && err == MPI_SUCCESS; i++) {
    err = hy_check_not_negative("an entry of degrees", edges->degrees[i], MPI_ERR_ARG);
    edges->count += edges->degrees[i];
  }
  if (err == MPI_SUCCESS)
    err = hy_shape_check_ranks("destinations", edges->destinations, edges->count, comm->size);
  return err == MPI_SUCCESS ? check_weights("weights", edges->weights, edges->count) : err;
}

/* Advances the byte offsets of both ends' ranks for each edge, and stores the ends if there is room for them.
 */
static void file_ends(const edge_list *edges, int64_t *offsets, edge_end *ends) {
  for (int64_t i = 0, edge = 0; i < edges->n; i++) {
    for (int k = 0; k < edges->degrees[i]; k++, edge++) {
      int ranks[2] = {edges->destinations[edge], edges->sources[i]};
      int weight = edges->weights != MPI_UNWEIGHTED ? edges->weights[edge] : 0;
      for (int outgoing = 0; outgoing < 2; outgoing++) {
        if (ends != NULL)
          ends[offsets[ranks[outgoing]] / (int64_t)sizeof *ends] =
              (edge_end){ranks[!outgoing], weight, outgoing};
        offsets[ranks[outgoing]] += sizeof *ends;
      }
    }
  }
}

static int64_t add_up(const int64_t *counts, int size, int64_t *offsets) {
  int64_t total = 0;
  for (int i = 0; i < size; total += counts[i++]) offsets[i] = total;
  return total;
}

/* Sends each edge to both its ends. `table` has four zeroed rows, and the caller frees *ends. */
static int route_edges(hy_comm *comm, const edge_list *edges, int64_t *table, edge_end **ends,
                       int64_t *count) {
  int size = comm->size;
  int64_t *out_bytes = table, *out_at = out_bytes + size, *in_bytes = out_at + size, *in_at = in_bytes + size;
  file_ends(edges, out_bytes, NULL);
  int err = hy_coll_alltoall(comm, out_bytes, sizeof *out_bytes, in_bytes);
  if (err != MPI_SUCCESS) return err;
  *count = add_up(in_bytes, size, in_at) / (int64_t)sizeof **ends;
  *ends = malloc((size_t)(*count + 2 * edges->count + 1) * sizeof **ends);
  if (*ends == NULL) return hy_fail_memory("a graph's edges");
  add_up(out_bytes, size, out_at);
  file_ends(edges, out_at, *ends + *count);
  add_up(out_bytes, size, out_at);
  hy_coll_side send = {*ends + *count, 0, MPI_BYTE, {out_bytes, true}, {out_at, true}, NULL};
  hy_coll_side receive = {*ends, 0, MPI_BYTE, {in_bytes, true}, {in_at, true}, NULL};
  return hy_coll_run(&(hy_coll_call){HY_COLL_ALLTOALLV, 0, comm, .send = send, receive});
}

static int make_from_ends(hy_comm *comm, const edge_end *ends, int64_t count, bool weighted, bool reorder,
                          const hy_info *info, hy_comm **out) {
  int *ranks = malloc((size_t)(2 * count + 1) * sizeof *ranks);
  if (ranks == NULL) return hy_fail_memory("a graph's edges");
  int *weights = ranks + count;
  hy_neighbors sides[2];
  for (int outgoing = 0, used = 0; outgoing < 2; outgoing++) {
    sides[outgoing] = (hy_neighbors){0, ranks + used, weights + used};
    for (int64_t i = 0; i < count; i++) {
      if (ends[i].outgoing != outgoing) continue;
      ranks[used] = ends[i].other;
      weights[used++] = ends[i].weight;
      sides[outgoing].count++;
    }
  }
  int err = make_dist_graph(comm, sides[0], sides[1], weighted, reorder, info, out);
  free(ranks);
  return err;
}

int hy_dist_graph_create(hy_comm *comm, int n, const int *sources, const int *degrees,
                         const int *destinations, const int *weights, hy_info *info, int reorder,
                         hy_comm **out) {
  edge_list edges = {n, sources, degrees, destinations, weights, 0};
  int err = check_edges(comm, &edges);
  if (err != MPI_SUCCESS) return err;
  int64_t *table = calloc(4 * (size_t)comm->size, sizeof *table), count = 0;
  if (table == NULL) return hy_fail_memory("a graph's edges");
  edge_end *ends = NULL;
  err = route_edges(comm, &edges, table, &ends, &count);
  if (err == MPI_SUCCESS)
    err = make_from_ends(comm, ends, count, weights != MPI_UNWEIGHTED, reorder, info, out);
  free(ends);
  free(table);
  return err;
}

int hy_dist_graph_neighbors_count(hy_comm *comm, int *indegree, int *outdegree, int *weighted) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_DIST_GRAPH, &shape);
  if (err != MPI_SUCCESS) return err;
  *indegree = shape->sources.count;
  *outdegree = shape->destinations.count;
  *weighted = shape->weighted;
  return MPI_SUCCESS;
}

static int report_neighbors(const char *name, const hy_neighbors *side, int capacity, int *ranks,
                            int *weights) {
  int err = hy_shape_report(name, ranks, capacity, side->ranks, side->count);
  if (err != MPI_SUCCESS || side->weights == NULL || weights == MPI_UNWEIGHTED ||
      weights == MPI_WEIGHTS_EMPTY)
    return err;
  return hy_shape_report("an array of weights", weights, capacity, side->weights, side->count);
}

int hy_dist_graph_neighbors(hy_comm *comm, int maxindegree, int *sources, int *sourceweights,
                            int maxoutdegree, int *destinations, int *destweights) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_DIST_GRAPH, &shape);
  if (err == MPI_SUCCESS)
    err = report_neighbors("sources", &shape->sources, maxindegree, sources, sourceweights);
  if (err != MPI_SUCCESS) return err;
  return report_neighbors("destinations", &shape->destinations, maxoutdegree, destinations, destweights);
}
