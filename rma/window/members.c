/* A window's members. Those on this node are made with the window. One on another node is made when the two
 * first have to do with each other, so that a window costs little for each rank. */
#include <stdlib.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "rma/channel/channel.h"
#include "rma/window/remote.h"

/* What a member tells the others of its node when the window is made. */
typedef struct introduction {
  hy_member_info info;
  hy_shared_place control;
} introduction;

static hy_member *create(hy_win *win, int rank) {
  hy_member *member = calloc(1, sizeof *member);
  if (member == NULL) return NULL;
  *member = (hy_member){.epoch = win->unused_epoch,
                        .rank = rank,
                        .info = win->infos[rank],
                        .win = win,
                        .peer = win->comm->peers[rank],
                        .next = win->first_member};
  hy_list_init(&member->pending_accumulates);
  return win->first_member = win->members[rank] = member;
}

hy_member *hy_member_create(hy_win *win, int rank) {
  hy_member *member = create(win, rank);
  if (member == NULL) hy_fatal("out of memory for a member of a window");
  return member;
}

int hy_members_create(hy_win *win) {
  win->members = calloc(win->size, sizeof *win->members);
  win->infos = calloc(win->size, sizeof *win->infos);
  win->on_node = calloc(hy_min(win->size, hy_peers.local_count), sizeof *win->on_node);
  if (win->members == NULL || win->infos == NULL || win->on_node == NULL) return hy_fail_memory("a window");
  for (int rank = 0; rank < win->size; rank++) {
    if (!hy_peer_is_local(win->comm->peers[rank])) continue;
    if (create(win, rank) == NULL) return hy_fail_memory("a window");
    win->on_node[win->on_node_count++] = win->members[rank];
  }
  win->self = win->members[win->comm->rank];
  return MPI_SUCCESS;
}

static int map_control(hy_member *member, hy_shared_place place) {
  void *control = NULL;
  int err = hy_mapping_acquire(place, false, &control);
  if (err != MPI_SUCCESS) return err;
  member->control = control;
  member->control_place = place;
  return MPI_SUCCESS;
}

/* `node` has the members of win->on_node, in that order. */
static int meet_on_node(hy_win *win, hy_comm *node) {
  introduction *all = hy_allocate_or_abort(node->size * sizeof *all);
  all[node->rank] = (introduction){win->self->info, win->self->control_place};
  int err = hy_coll_allgather(node, MPI_IN_PLACE, sizeof *all, all);
  for (int i = 0; i < node->size && err == MPI_SUCCESS; i++) {
    hy_member *member = win->on_node[i];
    win->infos[member->rank] = member->info = all[i].info;
    if (member != win->self) err = map_control(member, all[i].control);
  }
  free(all);
  return err;
}

int hy_members_introduce(hy_win *win) {
  if (win->on_node_count == win->size) return meet_on_node(win, win->comm);
  win->infos[win->self->rank] = win->self->info;
  int err = hy_coll_allgather(win->comm, MPI_IN_PLACE, sizeof *win->infos, win->infos);
  hy_comm *node = NULL;
  if (hy_comm_of_node(win->comm, &node) != MPI_SUCCESS)
    hy_fatal("out of memory for the members of a window on this node");
  int met = meet_on_node(win, node);
  hy_object_release(&node->scope.object);
  return err != MPI_SUCCESS ? err : met;
}

void hy_members_destroy(hy_win *win) {
  for (hy_member *member = win->first_member, *next = NULL; member != NULL; member = next) {
    next = member->next;
    hy_channel_destroy(member);
    if (member->table_key != NULL) win->network->close_key(member->table_key);
    if (member != win->self) hy_remote_clear(member);
    if (member != win->self && member->control != NULL) hy_mapping_release(member->control_place);
    free(member);
  }
  free(win->on_node);
  free(win->infos);
  free(win->members);
}
