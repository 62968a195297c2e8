/* Communicators made from one communicator or group. Only a split needs to hear from all ranks. */
#include "coll/comm/create.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/identity.h"
#include "coll/comm/topology/shape.h"
#include "coll/schedule.h"
#include "runtime/object/attribute.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"

int hy_comm_clone(hy_comm *comm, hy_comm **out) {
  return hy_comm_assemble(comm->group, comm->remote_group, hy_comm_next_context(comm), comm->scope.errhandler,
                          out);
}

int hy_comm_deliver(hy_comm *made, int err, const hy_info *info, hy_comm **out) {
  if (err == MPI_SUCCESS && made != NULL && info != NULL) err = hy_comm_adopt_hints(made, info);
  if (err != MPI_SUCCESS && made != NULL) hy_object_release(&made->scope.object);
  *out = err == MPI_SUCCESS ? made : NULL;
  return err;
}

int hy_comm_dup_with_info(hy_comm *comm, hy_info *info, hy_comm **out) {
  hy_comm *made = NULL;
  int err = hy_comm_clone(comm, &made);
  if (err != MPI_SUCCESS) return err;
  hy_shape *shape = hy_shape_of(comm);
  if (shape != NULL) shape->references++;
  made->extensions[HY_COMM_TOPOLOGY] = comm->extensions[HY_COMM_TOPOLOGY];
  return hy_comm_deliver(made, hy_attributes_copy(&comm->scope.object, &made->scope.object), info, out);
}

int hy_comm_dup(hy_comm *comm, hy_comm **out) { return hy_comm_dup_with_info(comm, NULL, out); }

int hy_comm_idup_with_info(hy_comm *comm, hy_info *info, hy_comm **out, hy_request **request) {
  hy_schedule *no_steps = NULL;
  int err = hy_schedule_create(comm, false, sizeof *no_steps, &no_steps);
  if (err != MPI_SUCCESS) return err;
  err = hy_comm_dup_with_info(comm, info, out);
  if (err != MPI_SUCCESS) {
    hy_object_release(&no_steps->request.object);
    return err;
  }
  hy_schedule_start(no_steps);
  *request = &no_steps->request;
  return MPI_SUCCESS;
}

int hy_comm_idup(hy_comm *comm, hy_comm **out, hy_request **request) {
  return hy_comm_idup_with_info(comm, NULL, out, request);
}

/* The communicators that one call makes are disjoint, and differ in their context by `salt`. */
static int make_child(hy_comm *parent, hy_group *group, hy_group *remote_group, uint64_t context,
                      uint64_t salt, hy_comm **out) {
  *out = NULL;
  if (group->rank == MPI_UNDEFINED || (remote_group != NULL && remote_group->size == 0)) return MPI_SUCCESS;
  return hy_comm_assemble(group, remote_group, hy_context_derive_beside(HY_DOMAIN_COLOR, context, salt),
                          parent->scope.errhandler, out);
}

/* Shares the parent if the result would equal it. */
static int select_group(hy_group *parent, int count, const int *ranks, hy_group **out) {
  bool same = count == parent->size;
  for (int i = 0; same && ranks != NULL && i < count; i++) same = ranks[i] == i;
  if (same) {
    hy_object_acquire(&parent->object);
    *out = parent;
    return MPI_SUCCESS;
  }
  if (ranks == NULL) return hy_group_create(parent->session, count, parent->peers, out);
  return hy_group_incl(parent, count, ranks, out);
}

int hy_comm_select(hy_comm *parent, int count, const int *ranks, hy_comm **out) {
  uint64_t context = hy_comm_next_context(parent);
  hy_group *group = NULL;
  int err = select_group(parent->group, count, ranks, &group);
  if (err != MPI_SUCCESS) return err;
  err = make_child(parent, group, NULL, context, ranks != NULL && count > 0 ? (uint64_t)ranks[0] : 0, out);
  hy_object_release(&group->object);
  return err;
}

int hy_comm_of_node(hy_comm *parent, hy_comm **out) {
  int *ranks = hy_allocate_or_abort(hy_peers.local_count * sizeof *ranks), count = 0;
  for (int rank = 0; rank < parent->size; rank++)
    if (hy_peer_is_local(parent->group->peers[rank])) ranks[count++] = rank;
  int err = hy_comm_select(parent, count, ranks, out);
  free(ranks);
  return err;
}

typedef struct choice {
  int color, key;
} choice;

static int compare_ranks(const void *a, const void *b, void *choices) {
  int left = *(const int *)a, right = *(const int *)b;
  int left_key = ((const choice *)choices)[left].key, right_key = ((const choice *)choices)[right].key;
  return left_key != right_key ? (left_key > right_key) - (left_key < right_key) : left - right;
}

/* Collects the choices of the group that `comm` sends to, and selects those of this process's color. */
static int split_peers(hy_comm *comm, choice own, hy_group **out) {
  size_t size = (size_t)comm->peer_count;
  choice *choices = malloc(size * (sizeof(choice) + sizeof(int)));
  if (choices == NULL) return hy_fail_memory("splitting a communicator");
  int *ranks = (int *)(choices + size), count = 0;
  int err = hy_coll_allgather(comm, &own, sizeof own, choices);
  for (int i = 0; i < comm->peer_count && err == MPI_SUCCESS; i++) {
    if (choices[i].color < 0 && choices[i].color != MPI_UNDEFINED)
      err = hy_fail(MPI_ERR_ARG, "color is %d on rank %d, and must be MPI_UNDEFINED or not negative",
                    choices[i].color, i);
    if (choices[i].color == own.color && own.color >= 0) ranks[count++] = i;
  }
  qsort_r(ranks, (size_t)count, sizeof *ranks, compare_ranks, choices);
  if (err == MPI_SUCCESS)
    err = select_group(comm->remote_group != NULL ? comm->remote_group : comm->group, count, ranks, out);
  free(choices);
  return err;
}

static int split_own_side(hy_comm *intercomm, choice own, hy_group **out) {
  hy_comm *side = NULL;
  int err =
      hy_comm_assemble(intercomm->group, NULL, hy_comm_next_context(intercomm), &hy_errors_return, &side);
  if (err != MPI_SUCCESS) return err;
  err = split_peers(side, own, out);
  hy_object_release(&side->scope.object);
  return err;
}

int hy_comm_split(hy_comm *comm, int color, int key, hy_comm **out) {
  uint64_t context = hy_comm_next_context(comm);
  bool inter = comm->remote_group != NULL;
  hy_group *group = NULL, *remote_group = NULL;
  int err = split_peers(comm, (choice){color, key}, inter ? &remote_group : &group);
  int own_side = inter ? split_own_side(comm, (choice){color, key}, &group) : MPI_SUCCESS;
  if (err == MPI_SUCCESS) err = own_side;
  if (err == MPI_SUCCESS) err = make_child(comm, group, remote_group, context, (uint64_t)color, out);
  if (group != NULL) hy_object_release(&group->object);
  if (remote_group != NULL) hy_object_release(&remote_group->object);
  return err;
}

static int check_subset(const hy_group *group, hy_comm *comm) {
  for (int i = 0; group != comm->group && i < group->size; i++)
    if (hy_group_find(comm->group, group->peers[i]) == MPI_UNDEFINED)
      return hy_fail(MPI_ERR_GROUP, "rank %d of group is not a member of comm", i);
  return MPI_SUCCESS;
}

int hy_comm_create(hy_comm *comm, hy_group *group, hy_comm **out) {
  int err = check_subset(group, comm);
  if (err != MPI_SUCCESS) return err;
  if (comm->remote_group != NULL)
    return hy_comm_split(comm, group->rank != MPI_UNDEFINED ? 0 : MPI_UNDEFINED, group->rank, out);
  uint64_t salt = group->size > 0 ? hy_hash_peer(0, group->peers[0]) : 0;
  return make_child(comm, group, NULL, hy_comm_next_context(comm), salt, out);
}

/* The members have no common count of contexts, so they meet under one that they can all work out, and rank 0
 * names the real one. Meetings under the same context stay apart because messages keep their order. */
static int meet(hy_group *group, uint64_t occasion, hy_errhandler *errhandler, const hy_info *info,
                hy_comm **out) {
  *out = NULL;
  if (group->rank == MPI_UNDEFINED) return MPI_SUCCESS;
  uint64_t members = 0;
  for (int i = 0; i < group->size; i++) members = hy_hash_peer(members, group->peers[i]);
  hy_comm *meeting = NULL, *made = NULL;
  int err = hy_comm_assemble(group, NULL, hy_context_derive(HY_DOMAIN_MEMBERS, occasion, members), errhandler,
                             &meeting);
  if (err != MPI_SUCCESS) return err;
  uint64_t context = hy_context_invent();
  err = hy_coll_bcast(meeting, &context, sizeof context, 0);
  hy_object_release(&meeting->scope.object);
  if (err == MPI_SUCCESS) err = hy_comm_assemble(group, NULL, context, errhandler, &made);
  return hy_comm_deliver(made, err, info, out);
}

int hy_comm_create_group(hy_comm *comm, hy_group *group, int tag, hy_comm **out) {
  int err = check_subset(group, comm);
  if (err != MPI_SUCCESS) return err;
  return meet(group, hy_context_derive(HY_DOMAIN_GROUP_TAG, comm->context, (uint64_t)tag),
              comm->scope.errhandler, NULL, out);
}

int hy_comm_create_from_group(hy_group *group, const char *stringtag, hy_info *info,
                              hy_errhandler *errhandler, hy_comm **out) {
  if (strnlen(stringtag, MPI_MAX_STRINGTAG_LEN) == MPI_MAX_STRINGTAG_LEN)
    return hy_fail(MPI_ERR_ARG, "stringtag is longer than %d characters", MPI_MAX_STRINGTAG_LEN - 1);
  int err = hy_errhandler_check(errhandler, HY_KIND_COMM);
  uint64_t occasion = hy_context_derive(HY_DOMAIN_GROUP_NAME, hy_hash_text(0, stringtag), 0);
  return err == MPI_SUCCESS ? meet(group, occasion, errhandler, info, out) : err;
}
