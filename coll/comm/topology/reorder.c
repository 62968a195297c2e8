#include "coll/comm/topology/reorder.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/time/profile.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/object/kinds/info.h"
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

typedef struct search {
  hy_comm *comm;
  int count; /* of vertices */
  hy_order_use use;
  bool moves;     /* otherwise the order is worked out only for the profile */
  hy_seat *seats; /* of the first `count` ranks; NULL if there is nothing to work out */
  int *order;
} search;

static int begin_search(hy_comm *comm, const hy_info *info, int count, hy_order_use use, search *out) {
  bool asked = hy_info_flag(info, HY_REORDER_HINT,
                            hy_info_flag(comm->hints, HY_REORDER_HINT, hy_settings.reorder != 0));
  *out = (search){.comm = comm, .count = count, .use = use, .moves = asked && use != HY_ORDER_FORBIDDEN};
  if (!out->moves && (use == HY_ORDER_MAP || !hy_timing)) return MPI_SUCCESS;
  hy_seat *seats = hy_allocate_or_abort(comm->size * sizeof *seats);
  if (use == HY_ORDER_MAP) ask_launcher(comm, count, seats);
  int err = use != HY_ORDER_MAP ? ask_ranks(comm, seats) : MPI_SUCCESS;
  if (err != MPI_SUCCESS || !hy_seats_differ(seats, count)) {
    free(seats);
    return err;
  }
  out->seats = seats;
  out->order = hy_allocate_or_abort(count * sizeof *out->order);
  return MPI_SUCCESS;
}

static int place_of(const int *order, int rank) {
  int place = 0;
  while (order[place] != rank) place++;
  return place;
}

static hy_nearness nearness(hy_seat a, hy_seat b) {
  return (hy_nearness){a.host == b.host, a.domain != 0 && a.domain == b.domain};
}

/* Tells the profile how near each other vertex is to this rank's, in the order given and in the new one. */
static void tell_profile(const search *s) {
  if (s->comm->rank >= s->count) return;
  int own = s->moves ? place_of(s->order, s->comm->rank) : s->comm->rank;
  for (int vertex = 0; vertex < s->count; vertex++)
    hy_profile_compare_orders(s->comm->peers[s->moves ? s->order[vertex] : vertex],
                              s->use == HY_ORDER_ALLOWED, nearness(s->seats[own], s->seats[vertex]),
                              nearness(s->seats[s->order[own]], s->seats[s->order[vertex]]));
}

/* Hands the order over if ranks are to move, and returns `err`. */
static int end_search(search *s, int err, int **order) {
  if (err == MPI_SUCCESS && s->order != NULL && s->use != HY_ORDER_MAP && hy_timing) tell_profile(s);
  *order = err == MPI_SUCCESS && s->moves ? s->order : NULL;
  if (*order == NULL) free(s->order);
  free(s->seats);
  return err;
}

int hy_order_for_grid(hy_comm *comm, const hy_grid *grid, int size, hy_order_use use, int **order) {
  search s;
  int err = begin_search(comm, NULL, size, use, &s);
  if (s.order != NULL) hy_reorder_grid(grid, s.seats, size, s.order);
  return end_search(&s, err, order);
}

int hy_order_for_graph(hy_comm *comm, int nnodes, const int *index, const int *edges, hy_order_use use,
                       int **order) {
  search s;
  int err = begin_search(comm, NULL, nnodes, use, &s);
  if (s.order == NULL) return end_search(&s, err, order);
  hy_edge *list = hy_allocate_or_abort((index[nnodes - 1] + (size_t)1) * sizeof *list);
  for (int node = 0, edge = 0; node < nnodes; node++)
    for (; edge < index[node]; edge++) list[edge] = (hy_edge){node, edges[edge], 1};
  hy_reorder_graph(list, index[nnodes - 1], s.seats, nnodes, s.order);
  free(list);
  return end_search(&s, err, order);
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

int hy_order_for_dist_graph(hy_comm *comm, const hy_info *info, hy_order_use use, bool weighted,
                            hy_neighbors *sources, hy_neighbors *destinations, int **order) {
  search s;
  int err = begin_search(comm, info, comm->size, use, &s);
  if (s.order == NULL) return end_search(&s, err, order);
  degrees own = {sources->count, destinations->count}, *all = hy_allocate_or_abort(comm->size * sizeof *all);
  err = hy_coll_allgather(comm, &own, sizeof own, all);
  int64_t total = 0;
  for (int rank = 0; rank < comm->size; rank++) total += all[rank].out;
  for (int rank = 0; rank < comm->size; rank++) s.order[rank] = rank;
  if (err == MPI_SUCCESS && total <= MOST_GATHERED_EDGES)
    err = cut_at_root(comm, s.seats, all, weighted, destinations, s.order);
  err = end_search(&s, err, order);
  if (*order != NULL) err = hand_over(comm, all, weighted, sources, destinations, order);
  free(all);
  return err;
}
