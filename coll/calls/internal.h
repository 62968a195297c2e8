/* coll/calls/internal.h: collectives on host memory for the library's own use. They take their place among
 * the user's collectives on the communicator, and follow MPI's rules for roots, MPI_IN_PLACE and remote
 * groups. For other shapes, fill a hy_coll_call. Threads: the caller holds the lock of the communicator's
 * worker. */
#pragma once
#include "coll/calls/call.h"

int hy_coll_barrier(hy_comm *comm);
int hy_coll_bcast(hy_comm *comm, void *data, int64_t bytes, int root);
/* `bytes` is the size of one rank's block. */
int hy_coll_allgather(hy_comm *comm, const void *own, int64_t bytes, void *all);
int hy_coll_alltoall(hy_comm *comm, const void *out, int64_t bytes, void *in);
/* In place, with a predefined op. Intra-communicators only. */
int hy_coll_allreduce(hy_comm *comm, int64_t *values, int count, MPI_Op op);
/* Makes a failure on any rank a failure on all. Returns `err` if that is one, else the highest class that
 * another rank passed. Intra-communicators only. */
int hy_coll_agree(hy_comm *comm, int err);
