#include "runtime/object/kinds/group.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/memory/pool.h"
#include "runtime/job/job.h"
#include "runtime/object/check.h"

hy_group hy_group_empty = {.object = {HY_KIND_GROUP, HY_ABI_VALUE(MPI_GROUP_EMPTY), 1, NULL},
                           .rank = MPI_UNDEFINED};
static hy_pool pool = HY_POOL_INIT(sizeof(hy_group));

static void destroy(hy_object *object) {
  hy_group *group = (hy_group *)object;
  if (group->session != NULL) hy_object_release(&group->session->scope.object);
  if (group->team != NULL) group->team->destroy(group->team);
  free(group->index);
  free(group->peers);
  hy_pool_release(&pool, group);
}

/* A group is built by reserving room, appending members, and `finish`. */
static int reserve(hy_session *session, int64_t capacity, hy_group **out) {
  hy_peer **peers = malloc(hy_max(capacity, 1) * sizeof *peers);
  hy_group *group = peers != NULL ? hy_pool_acquire(&pool) : NULL;
  if (group == NULL) {
    free(peers);
    return hy_fail_memory("a group");
  }
  *group = (hy_group){.session = session, .rank = MPI_UNDEFINED, .peers = peers};
  hy_object_init(&group->object, HY_KIND_GROUP, destroy);
  if (session != NULL) hy_object_acquire(&session->scope.object);
  *out = group;
  return MPI_SUCCESS;
}

static void append(hy_group *group, hy_peer *peer) {
  if (peer == hy_peers.self) group->rank = group->size;
  group->peers[group->size++] = peer;
}

static int finish(hy_group *group, int err, hy_group **out) {
  bool keep = err == MPI_SUCCESS && group->size > 0;
  if (err == MPI_SUCCESS) *out = keep ? group : &hy_group_empty;
  if (!keep && group != NULL) hy_object_release(&group->object);
  return err;
}

int hy_group_create(hy_session *session, int size, hy_peer *const *peers, hy_group **out) {
  hy_group *group = NULL;
  int err = reserve(session, size, &group);
  for (int i = 0; err == MPI_SUCCESS && i < size; i++) append(group, peers[i]);
  return finish(group, err, out);
}

int hy_group_create_world(hy_session *session, hy_group **out) {
  hy_group *group = NULL;
  int err = reserve(session, hy_job.size, &group);
  for (int i = 0; err == MPI_SUCCESS && i < hy_job.size; i++) append(group, &hy_peers.world[i]);
  return finish(group, err, out);
}

int hy_group_free(hy_group **group) {
  hy_object_release(&(*group)->object);
  *group = NULL;
  return MPI_SUCCESS;
}

/* The peer's slot in the index, or the empty one where it would be. A slot holds a rank plus one. */
static int *probe(const hy_group *group, const hy_peer *peer) {
  uint64_t slots = 2 * (uint64_t)group->size, slot = hy_hash(0, (uintptr_t)peer) % slots;
  while (group->index[slot] != 0 && group->peers[group->index[slot] - 1] != peer) slot = (slot + 1) % slots;
  return &group->index[slot];
}

int hy_group_find(hy_group *group, const hy_peer *peer) {
  if (peer->world_rank < group->size && group->peers[peer->world_rank] == peer) return peer->world_rank;
  if (group->size == 0) return MPI_UNDEFINED;
  if (group->index == NULL) {
    group->index = hy_allocate_or_abort(2 * sizeof(int) * group->size);
    for (int rank = 0; rank < group->size; rank++) *probe(group, group->peers[rank]) = rank + 1;
  }
  int found = *probe(group, peer);
  return found != 0 ? found - 1 : MPI_UNDEFINED;
}

int hy_group_size(const hy_group *group, int *size) {
  *size = group->size;
  return MPI_SUCCESS;
}

int hy_group_rank(const hy_group *group, int *rank) {
  *rank = group->rank;
  return MPI_SUCCESS;
}

int hy_group_compare(hy_group *a, hy_group *b, int *result) {
  *result = a->size == b->size ? MPI_IDENT : MPI_UNEQUAL;
  for (int i = 0; a != b && *result != MPI_UNEQUAL && i < a->size; i++) {
    if (a->peers[i] == b->peers[i]) continue;
    *result = hy_group_find(b, a->peers[i]) != MPI_UNDEFINED ? MPI_SIMILAR : MPI_UNEQUAL;
  }
  return MPI_SUCCESS;
}

static int check_member(const hy_group *group, const char *array, int position, int64_t rank) {
  if (rank >= 0 && rank < group->size) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 ", but the group has %d members", array, position,
                 rank, group->size);
}

int hy_group_translate_ranks(const hy_group *from, int n, const int *ranks, hy_group *to, int *out) {
  for (int i = 0; i < n; i++) {
    int err = ranks[i] == MPI_PROC_NULL ? MPI_SUCCESS : check_member(from, "ranks1", i, ranks[i]);
    if (err != MPI_SUCCESS) return err;
    out[i] = ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : hy_group_find(to, from->peers[ranks[i]]);
  }
  return MPI_SUCCESS;
}

/* All of `head`, then the members of `from` that are in `filter`, or those that are not. */
static int combine(const hy_group *head, const hy_group *from, hy_group *filter, bool inside,
                   hy_group **out) {
  if (from->size > 0 && filter->size > 0 && from->session != filter->session)
    return hy_fail(MPI_ERR_GROUP, "group1 and group2 come from different sessions");
  hy_group *group = NULL;
  int err =
      reserve(from->size > 0 ? from->session : filter->session, (int64_t)head->size + from->size, &group);
  for (int i = 0; err == MPI_SUCCESS && i < head->size; i++) append(group, head->peers[i]);
  for (int i = 0; err == MPI_SUCCESS && i < from->size; i++)
    if ((hy_group_find(filter, from->peers[i]) != MPI_UNDEFINED) == inside) append(group, from->peers[i]);
  return finish(group, err, out);
}

int hy_group_union(hy_group *a, hy_group *b, hy_group **out) { return combine(a, b, a, false, out); }

int hy_group_intersection(hy_group *a, hy_group *b, hy_group **out) {
  return combine(&hy_group_empty, a, b, true, out);
}

int hy_group_difference(hy_group *a, hy_group *b, hy_group **out) {
  return combine(&hy_group_empty, a, b, false, out);
}

/* The members that a list of ranks or ranges names, in its order. */
typedef struct selection {
  const hy_group *from;
  bool *chosen;
  hy_group *group;
} selection;

static int choose(selection *s, const char *array, int position, int64_t rank) {
  int err = check_member(s->from, array, position, rank);
  if (err != MPI_SUCCESS) return err;
  if (s->chosen[rank])
    return hy_fail(MPI_ERR_RANK, "%s[%d] names rank %" PRId64 " again", array, position, rank);
  s->chosen[rank] = true;
  append(s->group, s->from->peers[rank]);
  return MPI_SUCCESS;
}

static int choose_range(selection *s, int position, const int range[3]) {
  int64_t first = range[0], last = range[1], stride = range[2];
  if (stride == 0 || (last - first) * (stride > 0 ? 1 : -1) < 0)
    return hy_fail(MPI_ERR_ARG, "ranges[%d] has stride %d, which does not lead from %d to %d", position,
                   range[2], range[0], range[1]);
  int err = MPI_SUCCESS;
  for (int64_t step = 0; err == MPI_SUCCESS && step <= (last - first) / stride; step++)
    err = choose(s, "ranges", position, first + step * stride);
  return err;
}

/* One of `ranks` and `ranges` is given. */
static int subset(const hy_group *from, int n, const int *ranks, int ranges[][3], bool include,
                  hy_group **out) {
  selection s = {from, calloc(from->size + 1, sizeof(bool)), NULL};
  if (s.chosen == NULL) return hy_fail_memory("a group");
  int err = reserve(from->session, include && ranks != NULL ? hy_min(n, from->size) : from->size, &s.group);
  for (int i = 0; err == MPI_SUCCESS && i < n; i++)
    err = ranks != NULL ? choose(&s, "ranks", i, ranks[i]) : choose_range(&s, i, ranges[i]);
  if (err == MPI_SUCCESS && !include) {
    s.group->size = 0;
    s.group->rank = MPI_UNDEFINED;
    for (int i = 0; i < from->size; i++)
      if (!s.chosen[i]) append(s.group, from->peers[i]);
  }
  free(s.chosen);
  return finish(s.group, err, out);
}

int hy_group_incl(const hy_group *group, int n, const int *ranks, hy_group **out) {
  return subset(group, n, ranks, NULL, true, out);
}

int hy_group_excl(const hy_group *group, int n, const int *ranks, hy_group **out) {
  return subset(group, n, ranks, NULL, false, out);
}

int hy_group_range_incl(const hy_group *group, int n, int ranges[][3], hy_group **out) {
  return subset(group, n, NULL, ranges, true, out);
}

int hy_group_range_excl(const hy_group *group, int n, int ranges[][3], hy_group **out) {
  return subset(group, n, NULL, ranges, false, out);
}
