#include "api/hooks.h"

#include "coll/comm/topology.h"
#include "runtime/datatype/op.h"
#include "runtime/engine/lock.h"

static void call_fortran(const hy_op *op, void *in, void *inout, int64_t count, hy_type *type) {
  int length = (int)count, datatype = hy_handle_to_int(hy_object_handle(&type->object));
  ((void (*)(void *, void *, int *, int *))op->function)(in, inout, &length, &datatype);
}

static void call_fortran_large(const hy_op *op, void *in, void *inout, int64_t count, hy_type *type) {
  int datatype = hy_handle_to_int(hy_object_handle(&type->object));
  ((void (*)(void *, void *, int64_t *, int *))op->function)(in, inout, &count, &datatype);
}

HY_EXPORT void halyard_fortran_adopt_op(MPI_Op op, bool large) {
  hy_op_of(op)->call = large ? call_fortran_large : call_fortran;
}

static int count_neighbors(hy_comm *comm, bool sending) {
  int topology = MPI_UNDEFINED, count = 0, sources = 0, weighted = 0;
  hy_topo_test(comm, &topology);
  if (topology == MPI_CART) hy_cartdim_get(comm, &count);
  if (topology == MPI_GRAPH) hy_graph_neighbors_count(comm, comm->rank, &count);
  if (topology == MPI_DIST_GRAPH) hy_dist_graph_neighbors_count(comm, &sources, &count, &weighted);
  if (topology == MPI_DIST_GRAPH && !sending) return sources;
  return topology == MPI_CART ? 2 * count : count;
}

HY_EXPORT int halyard_fortran_peers(MPI_Comm comm, bool neighbors, bool sending) {
  hy_enter(hy_thread.call);
  hy_comm *found = hy_object_from_handle(comm, HY_KIND_COMM);
  int count = 0;
  if (found != NULL) count = neighbors ? count_neighbors(found, sending) : found->peer_count;
  hy_leave();
  return count;
}

HY_EXPORT bool halyard_fortran_is_root(MPI_Comm comm, int root) {
  const hy_comm *found = hy_object_from_handle(comm, HY_KIND_COMM);
  return found != NULL && found->rank == root;
}
