/* runtime/object/kinds/group.h: ordered sets of processes. A group never changes, so communicators share
 * them. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/object/object.h"

/* State that another module keeps on a group or a communicator, destroyed with it. */
typedef struct hy_extension {
  void (*destroy)(struct hy_extension *self);
} hy_extension;

typedef struct hy_group {
  hy_object object;
  hy_session *session;
  int size;
  int rank; /* of this process, or MPI_UNDEFINED */
  hy_peer **peers;
  int *index;         /* a hash table of ranks, made by the first search that needs it */
  hy_extension *team; /* see coll/team.h */
} hy_group;

/* Copies the array. Size 0 gives MPI_GROUP_EMPTY. */
int hy_group_create(hy_session *session, int size, hy_peer *const *peers, hy_group **out);
/* All the processes of this job. */
int hy_group_create_world(hy_session *session, hy_group **out);
extern hy_group hy_group_empty;

/* In constant time. MPI_UNDEFINED if the process is no member. */
int hy_group_find(hy_group *group, const hy_peer *peer);

int hy_group_free(hy_group **group);
int hy_group_size(const hy_group *group, int *size);
int hy_group_rank(const hy_group *group, int *rank);
int hy_group_compare(hy_group *a, hy_group *b, int *result);
int hy_group_translate_ranks(const hy_group *from, int n, const int *ranks, hy_group *to, int *out);
int hy_group_union(hy_group *a, hy_group *b, hy_group **out);
int hy_group_intersection(hy_group *a, hy_group *b, hy_group **out);
int hy_group_difference(hy_group *a, hy_group *b, hy_group **out);
int hy_group_incl(const hy_group *group, int n, const int *ranks, hy_group **out);
int hy_group_excl(const hy_group *group, int n, const int *ranks, hy_group **out);
int hy_group_range_incl(const hy_group *group, int n, int ranges[][3], hy_group **out);
int hy_group_range_excl(const hy_group *group, int n, int ranges[][3], hy_group **out);
