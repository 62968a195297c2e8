#include "api/hooks.h"

#include "coll/comm/topology/topology.h"
#include "runtime/base/error.h"
#include "runtime/datatype/op.h"
#include "runtime/engine/lock.h"
#include "runtime/object/errors/errhandler.h"

/* A Fortran op's count has one of two widths, and its buffers' addresses come by value or by reference. */
#define OP_CALLER(name, count_type, take)                                                                   \
  static void name(const hy_op *op, void *in, void *inout, int64_t count, hy_type *type) {                  \
    count_type length = (count_type)count;                                                                  \
    int datatype = hy_handle_to_int(hy_object_handle(&type->object));                                       \
    ((void (*)(void *, void *, count_type *, int *))op->function)(take in, take inout, &length, &datatype); \
  }
OP_CALLER(call_op, int, )
OP_CALLER(call_large_op, int64_t, )
OP_CALLER(call_op_by_reference, int, &)
OP_CALLER(call_large_op_by_reference, int64_t, &)

HY_EXPORT void halyard_fortran_adopt_op(MPI_Op op, bool large, bool by_reference) {
  if (by_reference)
    hy_op_of(op)->call = large ? call_large_op_by_reference : call_op_by_reference;
  else
    hy_op_of(op)->call = large ? call_large_op : call_op;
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
  HY_ENTER_UNTIMED(HY_LOCK_NONE);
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

HY_EXPORT void halyard_fortran_open_sections(hy_sections *call) { hy_sections_open(call); }

HY_EXPORT void *halyard_fortran_add_section(hy_sections *call, const hy_array *array) {
  return hy_sections_add(call, array);
}

HY_EXPORT void halyard_fortran_close_sections(hy_sections *call) {
  HY_ENTER_UNTIMED(HY_LOCK_NONE);
  hy_sections_close(call);
  hy_leave();
}

HY_EXPORT int halyard_fortran_refuse_buffer(const char *name, const char *fault, void *scope,
                                            const char *call) {
  static const hy_kind kinds[] = {HY_KIND_COMM, HY_KIND_WIN, HY_KIND_FILE, HY_KIND_SESSION};
  hy_enter_any_time(call, HY_LOCK_PROCESS);
  hy_scope *found = NULL;
  for (size_t i = 0; found == NULL && i < HY_LENGTH(kinds); i++)
    found = hy_object_from_handle(scope, kinds[i]);
  int err = hy_fail(MPI_ERR_BUFFER, "%s %s", name, fault);
  return hy_error_raise(found, err, call);
}
