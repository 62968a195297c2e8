/* Graph communicators, whose every rank knows every edge. */
#include <stdlib.h>

#include "coll/comm/create.h"
#include "coll/comm/topology/reorder.h"
#include "coll/comm/topology/topology.h"
#include "runtime/object/check.h"

static int first_edge(const int *index, int node) { return node > 0 ? index[node - 1] : 0; }

static int check_graph(const hy_comm *comm, int nnodes, const int *index, const int *edges) {
  if (nnodes < 0 || nnodes > comm->size)
    return hy_fail(MPI_ERR_ARG, "nnodes is %d, but comm has %d ranks", nnodes, comm->size);
  int err = hy_check_pointer("index", nnodes == 0 || index != NULL);
  for (int i = 0; i < nnodes && err == MPI_SUCCESS; i++)
    if (index[i] < first_edge(index, i))
      err = hy_fail(MPI_ERR_ARG, "index[%d] is %d, less than the %d edges before it", i, index[i],
                    first_edge(index, i));
  return err == MPI_SUCCESS ? hy_shape_check_ranks("edges", edges, first_edge(index, nnodes), nnodes) : err;
}

static hy_neighbors neighbors_in_graph(const hy_shape *shape, int rank) {
  int first = first_edge(shape->index, rank);
  return (hy_neighbors){shape->index[rank] - first, shape->edges + first, NULL};
}

static int attach_graph(hy_comm *comm, const int *index, const int *edges) {
  int nedges = index[comm->size - 1];
  hy_shape *shape = hy_shape_attach(comm, MPI_GRAPH, (int64_t)comm->size + nedges);
  if (shape == NULL) return hy_fail_memory("a graph topology");
  shape->index = hy_shape_keep(shape, index, comm->size);
  shape->edges = hy_shape_keep(shape, edges, nedges);
  shape->sources = shape->destinations = neighbors_in_graph(shape, comm->rank);
  return MPI_SUCCESS;
}

int hy_graph_create(hy_comm *comm, int nnodes, const int *index, const int *edges, int reorder,
                    hy_comm **out) {
  hy_comm *made = NULL;
  int *order = NULL, err = check_graph(comm, nnodes, index, edges);
  if (err == MPI_SUCCESS)
    err = hy_order_for_graph(comm, nnodes, index, edges, hy_order_use_of(reorder), &order);
  if (err == MPI_SUCCESS) err = hy_comm_select(comm, nnodes, order, &made);
  free(order);
  if (made != NULL) err = attach_graph(made, index, edges);
  return hy_comm_deliver(made, err, NULL, out);
}

int hy_graph_map(hy_comm *comm, int nnodes, const int *index, const int *edges, int *newrank) {
  int *order = NULL, err = check_graph(comm, nnodes, index, edges);
  if (err == MPI_SUCCESS) err = hy_order_for_graph(comm, nnodes, index, edges, HY_ORDER_MAP, &order);
  if (err == MPI_SUCCESS) *newrank = hy_order_find(order, nnodes, comm->rank);
  free(order);
  return err;
}

int hy_graphdims_get(hy_comm *comm, int *nnodes, int *nedges) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_GRAPH, &shape);
  if (err != MPI_SUCCESS) return err;
  *nnodes = comm->size;
  *nedges = shape->index[comm->size - 1];
  return MPI_SUCCESS;
}

int hy_graph_get(hy_comm *comm, int maxindex, int maxedges, int *index, int *edges) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_GRAPH, &shape);
  if (err == MPI_SUCCESS) err = hy_shape_report("index", index, maxindex, shape->index, comm->size);
  if (err != MPI_SUCCESS) return err;
  return hy_shape_report("edges", edges, maxedges, shape->edges, shape->index[comm->size - 1]);
}

static int find_neighbors(const hy_comm *comm, int rank, hy_neighbors *out) {
  const hy_shape *shape = NULL;
  int err = hy_shape_require(comm, MPI_GRAPH, &shape);
  if (err == MPI_SUCCESS) err = hy_check_below("rank", rank, comm->size, MPI_ERR_RANK);
  if (err == MPI_SUCCESS) *out = neighbors_in_graph(shape, rank);
  return err;
}

int hy_graph_neighbors_count(hy_comm *comm, int rank, int *nneighbors) {
  hy_neighbors found;
  int err = find_neighbors(comm, rank, &found);
  if (err == MPI_SUCCESS) *nneighbors = found.count;
  return err;
}

int hy_graph_neighbors(hy_comm *comm, int rank, int maxneighbors, int *neighbors) {
  hy_neighbors found;
  int err = find_neighbors(comm, rank, &found);
  return err == MPI_SUCCESS ? hy_shape_report("neighbors", neighbors, maxneighbors, found.ranks, found.count)
                            : err;
}
