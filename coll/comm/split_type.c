/* A rank that passes MPI_UNDEFINED does not know what the others asked for, so every split starts with the
 * same exchange. That tells all ranks whether the second one, for unguided splits, follows. */
#include "coll/comm/split_type.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "runtime/base/error.h"
#include "runtime/object/kinds/session.h"
#include "topo/self.h"

static const char TYPE_KEY[] = "mpi_hw_resource_type", PSET_KEY[] = "mpi_pset_name";

/* A claim names a group. Ranks with equal claims join, if they are on one node or the claim is odd. */
typedef uint64_t claim;
enum { NO_CLAIM, WHOLE_JOB, THIS_NODE, UNGUIDED };

static claim make_claim(uint64_t kind, uint64_t id, bool spans_hosts) {
  return id == 0 ? NO_CLAIM : hy_hash(kind, id) << 3 | 4 | spans_hosts;
}

/* Unlike a claim, it stands for one group wherever it comes from. It means nothing to other processes. */
static uint64_t group_of(const hy_comm *comm, int rank, claim made) {
  return made == NO_CLAIM || made % 2 == 1 ? made : hy_hash(made, comm->peers[rank]->node) | 1;
}

static void claim_instances(unsigned wanted, claim out[HY_RESOURCES]) {
  hy_whereabouts found[HY_RESOURCES] = {0};
  if (wanted != 1 << HY_RESOURCE_HOST) hy_self_locate(wanted, found);
  for (int i = 0; i < HY_RESOURCES; i++) out[i] = make_claim(i, found[i].id, found[i].spans_hosts);
  out[HY_RESOURCE_HOST] = THIS_NODE;
}

static claim claim_by_type(const char *name) {
  if (strcasecmp(name, "mpi_shared_memory") == 0) return THIS_NODE;
  if (strcasecmp(name, "cluster") == 0 || strcasecmp(name, "cu") == 0) return WHOLE_JOB;
  const hy_resource *type = hy_resource_find(name);
  if (type == NULL) return NO_CLAIM;
  claim claims[HY_RESOURCES];
  claim_instances(1U << (type - hy_resources), claims);
  return claims[type - hy_resources];
}

/* A set such as mpi://SELF differs from rank to rank, so its first member names it. */
static claim claim_by_pset(const hy_comm *comm, const char *name) {
  hy_group *group = NULL;
  if (comm->scope.session == NULL ||
      hy_group_from_session_pset(comm->scope.session, name, &group) != MPI_SUCCESS)
    return NO_CLAIM;
  claim made = NO_CLAIM;
  if (group->rank != MPI_UNDEFINED)
    made = make_claim(group->peers[0]->job, group->peers[0]->world_rank + 1, true);
  hy_object_release(&group->object);
  return made;
}

static int make_own_claim(const hy_comm *comm, int split_type, const hy_info *info, claim *out) {
  const char *type = hy_info_find(info, TYPE_KEY);
  const char *pset = split_type == MPI_COMM_TYPE_RESOURCE_GUIDED ? hy_info_find(info, PSET_KEY) : NULL;
  if (type != NULL && pset != NULL)
    return hy_fail(MPI_ERR_INFO, "info has both %s and %s; a split takes one", TYPE_KEY, PSET_KEY);
  if (split_type == MPI_COMM_TYPE_HW_GUIDED || split_type == MPI_COMM_TYPE_RESOURCE_GUIDED)
    *out = type != NULL ? claim_by_type(type) : pset != NULL ? claim_by_pset(comm, pset) : NO_CLAIM;
  else if (split_type == MPI_COMM_TYPE_SHARED)
    *out = THIS_NODE;
  else if (split_type == MPI_COMM_TYPE_HW_UNGUIDED)
    *out = UNGUIDED;
  else if (split_type == MPI_UNDEFINED)
    *out = NO_CLAIM;
  else
    return hy_fail(MPI_ERR_ARG, "split_type is %d, which is no MPI_COMM_TYPE_ constant", split_type);
  return MPI_SUCCESS;
}

typedef struct division {
  int covered, groups; /* the ranks that are in a group, and the groups */
} division;

static int compare_groups(const void *a, const void *b) {
  return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Covers nothing if one group is the whole communicator. */
static division divide(const hy_comm *comm, const claim *table, int type, uint64_t *groups) {
  for (int rank = 0; rank < comm->size; rank++)
    groups[rank] = group_of(comm, rank, table[(size_t)rank * HY_RESOURCES + type]);
  qsort(groups, comm->size, sizeof *groups, compare_groups);
  division found = {0, 0};
  for (int i = 0; i < comm->size; i++) {
    found.covered += groups[i] != NO_CLAIM;
    found.groups += groups[i] != NO_CLAIM && (i == 0 || groups[i] != groups[i - 1]);
  }
  return found.covered == comm->size && found.groups == 1 ? (division){0, 0} : found;
}

/* Picks the type that leaves the fewest ranks out, in the fewest groups, and replaces the claims with that
 * type's. */
static int choose_type(hy_comm *comm, claim *claims, const char **chosen) {
  claim own[HY_RESOURCES] = {0}, *table = hy_allocate_or_abort(comm->size * sizeof own);
  if (claims[comm->rank] == UNGUIDED) claim_instances(HY_ALL_RESOURCES, own);
  int err = hy_coll_allgather(comm, own, sizeof own, table), type = 0;
  division best = {0, 0};
  for (int i = 0; i < HY_RESOURCES && err == MPI_SUCCESS; i++) {
    division found = divide(comm, table, i, claims);
    if (found.covered < best.covered || (found.covered == best.covered && found.groups >= best.groups))
      continue;
    best = found;
    type = i;
  }
  for (int rank = 0; rank < comm->size; rank++)
    claims[rank] = best.covered > 0 ? table[(size_t)rank * HY_RESOURCES + type] : NO_CLAIM;
  *chosen = hy_resources[type].uri;
  free(table);
  return err;
}

typedef struct wish {
  claim claim;
  int64_t key;
} wish;

/* Lists the ranks of this process's group, and tells whether all keys are in rank order. */
static int find_members(hy_comm *comm, wish own, int *members, int *count, bool *in_order,
                        const char **chosen) {
  wish *wishes = hy_allocate_or_abort(comm->size * (sizeof(wish) + sizeof(claim)));
  claim *claims = (claim *)(wishes + comm->size);
  int err = hy_coll_allgather(comm, &own, sizeof own, wishes);
  bool unguided = false;
  for (int rank = 0; rank < comm->size; rank++) {
    claims[rank] = wishes[rank].claim;
    unguided |= claims[rank] == UNGUIDED;
    *in_order &= rank == 0 || wishes[rank - 1].key <= wishes[rank].key;
  }
  if (err == MPI_SUCCESS && unguided) err = choose_type(comm, claims, chosen);
  uint64_t group = group_of(comm, comm->rank, claims[comm->rank]);
  for (int rank = 0; rank < comm->size && group != NO_CLAIM; rank++)
    if (group_of(comm, rank, claims[rank]) == group) members[(*count)++] = rank;
  free(wishes);
  return err;
}

/* `all` is comm, or both its sides merged, since they must number the groups alike. The usual keys need no
 * second exchange. */
static int split(hy_comm *comm, hy_comm *all, wish own, const char **chosen, hy_comm **out) {
  int *members = hy_allocate_or_abort(all->size * sizeof *members), count = 0;
  bool in_order = all == comm;
  int err = find_members(all, own, members, &count, &in_order, chosen);
  if (err == MPI_SUCCESS)
    err = in_order ? hy_comm_select(comm, count, members, out)
                   : hy_comm_split(comm, count > 0 ? members[0] : MPI_UNDEFINED, (int)own.key, out);
  free(members);
  return err;
}

int hy_comm_split_type(hy_comm *comm, int split_type, int key, hy_info *info, hy_comm **out) {
  claim own = NO_CLAIM;
  int err = make_own_claim(comm, split_type, info, &own);
  hy_comm *merged = NULL, *made = NULL;
  if (err == MPI_SUCCESS && comm->remote_group != NULL) err = hy_intercomm_merge(comm, 0, &merged);
  const char *type = split_type == MPI_COMM_TYPE_SHARED ? NULL : hy_info_find(info, TYPE_KEY);
  if (err == MPI_SUCCESS) err = split(comm, merged != NULL ? merged : comm, (wish){own, key}, &type, &made);
  if (merged != NULL) hy_object_release(&merged->scope.object);
  if (made != NULL && type != NULL) err = hy_comm_set_hint(made, TYPE_KEY, type);
  if (made != NULL && err == MPI_SUCCESS && own == UNGUIDED && info != NULL && info != hy_info_env)
    err = hy_info_set(info, TYPE_KEY, type);
  return hy_comm_deliver(made, err, info, out);
}
