/* Making and freeing communicators. */
#include "kinds.h"

static MPI_Group world;

static const char *communicator_open(bench *b) {
  bench_use_buffers(b, 0, 0);
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  return NULL;
}

static void communicator_round(bench *b) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request;
  int way = b->row->variant, rank = -1;
  if (way == DUP || way == DUP_AND_USE) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (way == DUP_AND_USE) MPI_Barrier(comm);
  if (way == IDUP) MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
  if (way == IDUP) MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (way == SPLIT) MPI_Comm_split(MPI_COMM_WORLD, b->rank / 4, 0, &comm);
  if (way == SPLIT_SHARED) MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  if (way == CREATE_GROUP) MPI_Comm_create_group(MPI_COMM_WORLD, world, 0, &comm);
  if (way == CART_CREATE) MPI_Cart_create(MPI_COMM_WORLD, 1, &b->ranks, (int[]){1}, 0, &comm);
  MPI_Comm_rank(comm, &rank);
  b->wrong |= way == SPLIT_SHARED ? rank > b->rank : rank != (way == SPLIT ? b->rank % 4 : b->rank);
  MPI_Comm_free(&comm);
}

static void communicator_close(bench *b) {
  (void)b;
  MPI_Group_free(&world);
}

const bench_kind bench_communicator = {
    .open = communicator_open, .round = communicator_round, .close = communicator_close};
