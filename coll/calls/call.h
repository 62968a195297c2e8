/* coll/calls/call.h: a collective call as the user made it, for its blocking, nonblocking and persistent
 * forms. Which arguments count depends on the root and on MPI_IN_PLACE, so all but the communicator are
 * checked here.
 * Ownership: the description and its arrays are borrowed until the function returns.
 * Threads:   the caller holds the lock of the communicator's worker. */
#pragma once
#include "runtime/base/counts.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

typedef enum hy_coll_kind {
  HY_COLL_BARRIER,
  HY_COLL_BCAST, /* its buffer is `receive` */
  HY_COLL_GATHER,
  HY_COLL_GATHERV,
  HY_COLL_SCATTER,
  HY_COLL_SCATTERV,
  HY_COLL_ALLGATHER,
  HY_COLL_ALLGATHERV,
  HY_COLL_ALLTOALL,
  HY_COLL_ALLTOALLV,
  HY_COLL_ALLTOALLW,
  /* A reduction's count or counts, and its datatype, are in `receive`. Its `send` has only an address. */
  HY_COLL_REDUCE,
  HY_COLL_ALLREDUCE,
  HY_COLL_REDUCE_SCATTER_BLOCK,
  HY_COLL_REDUCE_SCATTER,
  HY_COLL_SCAN,
  HY_COLL_EXSCAN,
  HY_COLL_NEIGHBOR_ALLGATHER,
  HY_COLL_NEIGHBOR_ALLGATHERV,
  HY_COLL_NEIGHBOR_ALLTOALL,
  HY_COLL_NEIGHBOR_ALLTOALLV,
  HY_COLL_NEIGHBOR_ALLTOALLW,
  HY_COLL_KINDS
} hy_coll_kind;

/* Only the fields that the call has are read. */
typedef struct hy_coll_side {
  const void *address;
  int64_t count;
  MPI_Datatype datatype;
  hy_counts counts, displacements;
  const MPI_Datatype *datatypes;
} hy_coll_side;

typedef struct hy_coll_call {
  hy_coll_kind kind;
  int root;
  hy_comm *comm;
  MPI_Op op;
  hy_coll_side send, receive;
} hy_coll_call;

int hy_coll_run(const hy_coll_call *call);
int hy_coll_start(const hy_coll_call *call, hy_request **out);

/* May change a collective's buffers, after they have been checked and before its steps are planned. */
struct hy_collective;
typedef struct hy_coll_adapter {
  int (*adapt)(struct hy_coll_adapter *self, struct hy_collective *collective);
} hy_coll_adapter;

/* May wait for the other ranks. In both, `adapter` may be NULL. */
int hy_coll_init(const hy_coll_call *call, hy_coll_adapter *adapter, hy_request **out);
/* Never waits, and so does without shared slots. All ranks must use this form. */
int hy_coll_init_alone(const hy_coll_call *call, hy_coll_adapter *adapter, hy_request **out);
