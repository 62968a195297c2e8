#include "coll/calls/internal.h"

#include "runtime/base/error.h"

static hy_coll_side bytes_at(const void *address, int64_t bytes) {
  return (hy_coll_side){.address = address, .count = bytes, .datatype = MPI_BYTE};
}

int hy_coll_barrier(hy_comm *comm) {
  return hy_coll_run(&(hy_coll_call){.kind = HY_COLL_BARRIER, .comm = comm});
}

int hy_coll_bcast(hy_comm *comm, void *data, int64_t bytes, int root) {
  return hy_coll_run(&(hy_coll_call){HY_COLL_BCAST, root, comm, .receive = bytes_at(data, bytes)});
}

int hy_coll_allgather(hy_comm *comm, const void *own, int64_t bytes, void *all) {
  return hy_coll_run(
      &(hy_coll_call){HY_COLL_ALLGATHER, 0, comm, .send = bytes_at(own, bytes), bytes_at(all, bytes)});
}

int hy_coll_alltoall(hy_comm *comm, const void *out, int64_t bytes, void *in) {
  return hy_coll_run(
      &(hy_coll_call){HY_COLL_ALLTOALL, 0, comm, .send = bytes_at(out, bytes), bytes_at(in, bytes)});
}

int hy_coll_allreduce(hy_comm *comm, int64_t *values, int count, MPI_Op op) {
  hy_coll_side in_place = {.address = MPI_IN_PLACE};
  hy_coll_side data = {.address = values, .count = count, .datatype = MPI_INT64_T};
  return hy_coll_run(&(hy_coll_call){HY_COLL_ALLREDUCE, 0, comm, op, in_place, data});
}

int hy_coll_agree(hy_comm *comm, int err) {
  int64_t worst = err == MPI_SUCCESS ? 0 : (int64_t)err << 32 | comm->rank;
  int own = hy_coll_allreduce(comm, &worst, 1, MPI_MAX);
  if (err != MPI_SUCCESS) return err;
  if (own != MPI_SUCCESS || worst == 0) return own;
  return hy_fail((int)(worst >> 32), "the call failed on rank %d", (int)(worst & INT32_MAX));
}
