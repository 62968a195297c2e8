#include "coll/comm/topology/reorder.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "runtime/base/error.h"
#include "topo/job_seats.h"
#include "topo/reorder.h"

/* A distributed graph is put together on one rank. With more edges than this its order is kept. */
enum { MOST_GATHERED_EDGES = 1 << 24 };

/* Every job numbers its nodes from 0, so a rank's own word for its host will not do. */
static int ask_ranks(hy_comm *comm, hy_seat *seats) {
  seats[comm->rank] = hy_self_seat();
  int err = hy_coll_allgather(comm, MPI_IN_PLACE, sizeof *seats, seats);
  for (int rank = 0; rank < comm->size; rank++) seats[rank].host = comm->peers[rank]->node;
  return err;
}

static void ask_launcher(const hy_comm *comm, int count, hy_seat *seats) {
  bool gpus = hy_job_has_published_seats();
  for (int rank = 0; rank < comm->size; rank++) gpus &= comm->peers[rank]->job == hy_peers.self->job;
  for (int rank = 0; rank < count; rank++) {
    const hy_peer *peer = comm->peers[rank];
    seats[rank] = gpus ? hy_published_seat(peer->world_rank) : (hy_seat){peer->node, 0};
  }
}

/* Gives the seats of the first `count` ranks, or NULL if they are all alike. The caller frees them. */
static int find_seats(hy_comm *comm, int count, hy_inquiry inquiry, hy_seat **out) {
  hy_seat *seats = hy_allocate_or_abort(comm->size * sizeof *seats);
  if (inquiry == HY_ASK_LAUNCHER) ask_launcher(comm, count, seats);
  int err = inquiry == HY_ASK_RANKS ? ask_ranks(comm, seats) : MPI_SUCCESS;
  *out = err == MPI_SUCCESS && hy_seats_differ(seats, count) ? seats : NULL;
  if (*out == NULL) free(seats);
  return err;
}

int hy_order_for_grid(hy_comm *comm, const hy_grid *grid, int size, hy_inquiry inquiry, int **order) {
  hy_seat *seats = NULL;
  int err = find_seats(comm, size, inquiry, &seats);
  *order = seats != NULL ? hy_allocate_or_abort(size * sizeof **order) : NULL;
  if (seats != NULL) hy_reorder_grid(grid, seats, size, *order);
  free(seats);
  return err;
}

int hy_order_for_graph(hy_comm *comm, int nnodes, const int *index, const int *edges, hy_inquiry inquiry,
                       int **order) {
  hy_seat *seats = NULL;
  int err = find_seats(comm, nnodes, inquiry, &seats);
  *order = NULL;
  if (seats == NULL) return err;
  hy_edge *list = hy_allocate_or_abort((index[nnodes - 1] + (size_t)1) * sizeof *list);
  for (int node = 0, edge = 0; node < nnodes; node++)
    for (; edge < index[node]; edge++) list[edge] = (hy_edge){node, edges[edge], 1};
  *order = hy_allocate_or_abort(nnodes * sizeof **order);
  hy_reorder_graph(list, index[nnodes - 1], seats, nnodes, *order);
  free(list);
  free(seats);
  return MPI_SUCCESS;
}

static int place_of(const int *order, int rank) {
  int place = 0;
  while (order[place] != rank) place++;
  return place;
}

int hy_order_find(const int *order, int size, int rank) {
  return rank >= size ? MPI_UNDEFINED : order == NULL ? rank : place_of(order, rank);
}

typedef struct degrees {
  int in, out;
} degrees;

static hy_coll_side bytes_at(const void *address, const int64_t *counts, const int64_t *offsets) {
  return (hy_coll_side){address, 0, MPI_BYTE, {counts, true}, {offsets, true}, NULL};
}

/* Rank 0 gathers every edge and works the order out. */
static int cut_at_root(hy_comm *comm, const hy_seat *seats, const degrees *all, bool weighted,
                       const hy_neighbors *own, int *order) {
  int64_t *counts = hy_allocate_or_abort(2 * sizeof *counts * comm->size), *offsets = counts + comm->size,
          total = 0;
  for (int rank = 0; rank < comm->size; total += all[rank++].out) {
    counts[rank] = all[rank].out * (int64_t)sizeof(hy_edge);
    offsets[rank] = total * (int64_t)sizeof(hy_edge);
  }
  hy_edge *edges = hy_allocate_or_abort(((comm->rank == 0 ? total : own->count) + 1) * sizeof *edges);
  for (int i = 0; i < own->count; i++)
    edges[i] = (hy_edge){comm->rank, own->ranks[i], weighted ? own->weights[i] : 1};
  hy_coll_side send = {
      .address = comm->rank == 0 ? MPI_IN_PLACE : edges, .count = counts[comm->rank], .datatype = MPI_BYTE};
  int err = hy_coll_run(&(hy_coll_call){
      .kind = HY_COLL_GATHERV, .comm = comm, .send = send, .receive = bytes_at(edges, counts, offsets)});
  if (err == MPI_SUCCESS && comm->rank == 0) hy_reorder_graph(edges, total, seats, comm->size, order);
  free(edges);
  free(counts);
  return err == MPI_SUCCESS ? hy_coll_bcast(comm, order, comm->size * (int64_t)sizeof *order, 0) : err;
}

/* Lays a side's ranks and then its weights out at `room`, and returns the end. */
static int *pack_side(const hy_neighbors *side, bool weighted, int *room) {
  for (int i = 0; i < side->count; i++) {
    room[i] = side->ranks[i];
    room[side->count + i] = weighted ? side->weights[i] : 0;
  }
  return room + 2 * (int64_t)side->count;
}

/* Sends this rank's vertex to its new holder, and receives its new one behind the order. */
static int hand_over(hy_comm *comm, const degrees *all, bool weighted, hy_neighbors *sources,
                     hy_neighbors *destinations, int **order) {
  int size = comm->size, vertex = place_of(*order, comm->rank);
  int64_t sent = 2 * ((int64_t)sources->count + destinations->count),
          received = 2 * ((int64_t)all[vertex].in + all[vertex].out);
  int *room = hy_allocate_or_abort((size + received + sent) * sizeof *room), *in = room + size,
      *out = in + received;
  memcpy(room, *order, size * sizeof *room);
  free(*order);
  *order = room;
  pack_side(destinations, weighted, pack_side(sources, weighted, out));
  int64_t *zeros = hy_allocate_or_abort(3 * sizeof *zeros * size), *send_bytes = zeros + size,
          *receive_bytes = send_bytes + size;
  send_bytes[room[comm->rank]] = sent * (int64_t)sizeof *room;
  receive_bytes[vertex] = received * (int64_t)sizeof *room;
  int err = hy_coll_run(&(hy_coll_call){.kind = HY_COLL_ALLTOALLV,
                                        .comm = comm,
                                        .send = bytes_at(out, send_bytes, zeros),
                                        .receive = bytes_at(in, receive_bytes, zeros)});
  free(zeros);
  *sources = (hy_neighbors){all[vertex].in, in, in + all[vertex].in};
  in += 2 * (int64_t)all[vertex].in;
  *destinations = (hy_neighbors){all[vertex].out, in, in + all[vertex].out};
  return err;
}

int hy_order_for_dist_graph(hy_comm *comm, bool weighted, hy_neighbors *sources, hy_neighbors *destinations,
                            int **order) {
  hy_seat *seats = NULL;
  int err = find_seats(comm, comm->size, HY_ASK_RANKS, &seats);
  *order = NULL;
  if (seats == NULL) return err;
  degrees own = {sources->count, destinations->count}, *all = hy_allocate_or_abort(comm->size * sizeof *all);
  err = hy_coll_allgather(comm, &own, sizeof own, all);
  int64_t total = 0;
  for (int rank = 0; rank < comm->size; rank++) total += all[rank].out;
  if (err == MPI_SUCCESS && total <= MOST_GATHERED_EDGES) {
    *order = hy_allocate_or_abort(comm->size * sizeof **order);
    err = cut_at_root(comm, seats, all, weighted, destinations, *order);
    if (err == MPI_SUCCESS) err = hand_over(comm, all, weighted, sources, destinations, order);
  }
  free(all);
  free(seats);
  return err;
}
