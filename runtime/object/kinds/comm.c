#include "runtime/object/kinds/comm.h"

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/job/job.h"
#include "runtime/memory/device.h"
#include "runtime/object/attribute.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/kinds/memory_kinds.h"
#include "runtime/object/scope.h"
#include "runtime/p2p/messaging.h"

hy_comm *hy_comm_world, *hy_comm_self, *hy_comm_parent;
hy_link hy_comms = HY_LIST_INIT(hy_comms);
static hy_pool pool = HY_POOL_INIT(sizeof(hy_comm));

static const char GPU_SYNCHRONIZED[] = "halyard_assert_gpu_synchronized";

/* The hints that users may set. Each is false until then. */
static const char *const flag_hints[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
    GPU_SYNCHRONIZED,
    HY_MATCH_ONCE_HINT,
};

static void count_foreign(const hy_comm *comm, int change) {
  const hy_group *groups[] = {comm->group, comm->remote_group};
  for (int side = 0; side < 2 && groups[side] != NULL; side++) {
    for (int i = 0; i < groups[side]->size; i++) {
      hy_foreign_peer *other = hy_peer_foreign(groups[side]->peers[i]);
      if (other != NULL) other->communicators += change;
    }
  }
}

static void destroy(hy_object *object) {
  hy_comm *comm = (hy_comm *)object;
  for (int i = HY_COMM_EXTENSIONS - 1; i >= 0; i--)
    if (comm->extensions[i] != NULL) comm->extensions[i]->destroy(comm->extensions[i]);
  hy_list_remove(&comm->link);
  hy_info_release(comm->hints);
  if (hy_peers.has_foreign) count_foreign(comm, -1);
  if (comm->remote_group != NULL) hy_object_release(&comm->remote_group->object);
  hy_object_release(&comm->group->object);
  hy_scope_deinit(&comm->scope);
  hy_pool_release(&pool, comm);
}

static bool spans_jobs(const hy_group *group) {
  for (int i = 0; hy_peers.has_foreign && group != NULL && i < group->size; i++)
    if (group->peers[i]->job != hy_job.id) return true;
  return false;
}

int hy_comm_assemble(hy_group *group, hy_group *remote_group, uint64_t context, hy_errhandler *errhandler,
                     hy_comm **out) {
  int err = hy_errhandler_check(errhandler, HY_KIND_COMM);
  if (spans_jobs(group) || spans_jobs(remote_group)) context = hy_context_move(context, 0);
  hy_worker *worker = hy_context_worker(context);
  if (err == MPI_SUCCESS) err = hy_messaging_start(worker);
  if (err != MPI_SUCCESS) return err;
  hy_lock_tend(worker);
  if (hy_device != NULL) hy_device->preload_kernels();
  hy_comm *comm = hy_pool_acquire(&pool);
  if (comm == NULL) return hy_fail_memory("a communicator");
  const hy_group *targets = remote_group != NULL ? remote_group : group;
  *comm = (hy_comm){.context = context,
                    .rank = group->rank,
                    .size = group->size,
                    .peer_count = targets->size,
                    .peers = targets->peers,
                    .group = group,
                    .remote_group = remote_group};
  hy_scope_init(&comm->scope, HY_KIND_COMM, destroy, errhandler, group->session);
  comm->scope.worker = worker;
  hy_object_acquire(&group->object);
  if (remote_group != NULL) hy_object_acquire(&remote_group->object);
  hy_list_append(&hy_comms, &comm->link);
  if (hy_peers.has_foreign) count_foreign(comm, 1);
  *out = comm;
  return MPI_SUCCESS;
}

/* Takes over the caller's reference on the group. */
static int predefine(MPI_Comm handle, const char *name, hy_group *group, uint64_t context, hy_comm **out) {
  hy_errhandler *initial = NULL;
  int err = hy_errhandler_initial(&initial);
  if (err == MPI_SUCCESS) err = hy_comm_assemble(group, NULL, context, initial, out);
  hy_object_release(&group->object);
  if (err != MPI_SUCCESS) return err;
  (*out)->scope.object.number = HY_ABI_VALUE(handle);
  hy_object_predefine(&(*out)->scope.object);
  return hy_name_set((*out)->scope.name, name);
}

int hy_comm_predefine(void) {
  uint64_t world_context = hy_context_derive(HY_DOMAIN_WORLD, hy_job.id, 0),
           self_context = hy_context_move(hy_context_derive(HY_DOMAIN_SELF, hy_job.id, hy_job.rank),
                                          hy_tuning.workers - 1);
  hy_group *group = NULL;
  int err = hy_group_create_world(NULL, &group);
  if (err == MPI_SUCCESS)
    err = predefine(MPI_COMM_WORLD, "MPI_COMM_WORLD", group, world_context, &hy_comm_world);
  if (err == MPI_SUCCESS) err = hy_group_create(NULL, 1, &hy_peers.self, &group);
  if (err == MPI_SUCCESS) err = predefine(MPI_COMM_SELF, "MPI_COMM_SELF", group, self_context, &hy_comm_self);
  return err;
}

static void give_up(hy_comm **comm) {
  hy_object *object = &(*comm)->scope.object;
  *comm = NULL;
  hy_object_release(object);
}

void hy_comm_withdraw(void) {
  hy_predefined[HY_ABI_VALUE(MPI_COMM_WORLD)] = hy_predefined[HY_ABI_VALUE(MPI_COMM_SELF)] = NULL;
  if (hy_comm_parent != NULL) give_up(&hy_comm_parent);
  give_up(&hy_comm_self);
  give_up(&hy_comm_world);
}

int hy_comm_free(hy_comm **comm) {
  if (*comm == hy_comm_world || *comm == hy_comm_self)
    return hy_fail(MPI_ERR_COMM, "comm is MPI_COMM_%s, which cannot be freed",
                   *comm == hy_comm_world ? "WORLD" : "SELF");
  int err = hy_attributes_clear(&(*comm)->scope.object);
  if (err != MPI_SUCCESS) return err;
  if (*comm == hy_comm_parent) hy_comm_parent = NULL;
  give_up(comm);
  return MPI_SUCCESS;
}

int hy_comm_rank(const hy_comm *comm, int *rank) { return hy_group_rank(comm->group, rank); }

int hy_comm_size(const hy_comm *comm, int *size) { return hy_group_size(comm->group, size); }

int hy_comm_remote_size(const hy_comm *comm, int *size) { return hy_group_size(comm->remote_group, size); }

int hy_comm_test_inter(const hy_comm *comm, int *flag) {
  *flag = comm->remote_group != NULL;
  return MPI_SUCCESS;
}

static int share(hy_group *group, hy_group **out) {
  hy_object_acquire(&group->object);
  *out = group;
  return MPI_SUCCESS;
}

int hy_comm_group(const hy_comm *comm, hy_group **out) { return share(comm->group, out); }

int hy_comm_remote_group(const hy_comm *comm, hy_group **out) { return share(comm->remote_group, out); }

int hy_comm_compare(const hy_comm *a, const hy_comm *b, int *result) {
  int local = MPI_UNEQUAL, remote = a->remote_group == b->remote_group ? MPI_IDENT : MPI_UNEQUAL;
  hy_group_compare(a->group, b->group, &local);
  if (a->remote_group != NULL && b->remote_group != NULL)
    hy_group_compare(a->remote_group, b->remote_group, &remote);
  /* The results are numbered from the most alike to the least. */
  *result = a == b ? MPI_IDENT : (int)hy_max(MPI_CONGRUENT, hy_max(local, remote));
  return MPI_SUCCESS;
}

static int make_hints(hy_comm *comm) {
  return comm->hints != NULL ? MPI_SUCCESS : hy_info_create(&comm->hints);
}

int hy_comm_set_hint(hy_comm *comm, const char *key, const char *value) {
  int err = make_hints(comm);
  return err == MPI_SUCCESS ? hy_info_set(comm->hints, key, value) : err;
}

/* A flag that overrides a setting is absent until it is given. */
static int take_override(hy_comm *comm, const hy_info *info, const char *key) {
  bool flag = hy_info_flag(info, key, false);
  return flag == hy_info_flag(info, key, true) ? hy_comm_set_hint(comm, key, flag ? "true" : "false")
                                               : MPI_SUCCESS;
}

int hy_comm_set_info(hy_comm *comm, const hy_info *info) {
  int err = take_override(comm, info, HY_REORDER_HINT);
  for (size_t i = 0; err == MPI_SUCCESS && i < HY_LENGTH(flag_hints); i++) {
    const char *key = flag_hints[i];
    if (hy_info_find(info, key) == NULL) continue;
    err = hy_comm_set_hint(comm, key,
                           hy_info_flag(info, key, hy_info_flag(comm->hints, key, false)) ? "true" : "false");
  }
  comm->gpu_synchronized = hy_info_flag(comm->hints, GPU_SYNCHRONIZED, false);
  return err;
}

int hy_comm_adopt_hints(hy_comm *comm, const hy_info *info) {
  if (hy_info_count(info) == 0) return MPI_SUCCESS;
  int err = make_hints(comm);
  if (err == MPI_SUCCESS) err = hy_memory_kinds_inherit(comm->hints, comm->scope.session, info);
  if (err == MPI_SUCCESS) err = take_override(comm, info, HY_NCCL_HINT);
  return err == MPI_SUCCESS ? hy_comm_set_info(comm, info) : err;
}

int hy_comm_get_info(const hy_comm *comm, hy_info **out) {
  hy_info *info = NULL;
  int err = hy_info_create(&info);
  for (size_t i = 0; err == MPI_SUCCESS && i < HY_LENGTH(flag_hints); i++)
    err = hy_info_set(info, flag_hints[i], "false");
  if (err == MPI_SUCCESS) err = hy_memory_kinds_inherit(info, comm->scope.session, NULL);
  if (err == MPI_SUCCESS) err = hy_info_merge(info, comm->hints);
  return hy_info_deliver(info, err, out);
}
