/* coll/team.h: the sets of a communicator's ranks that algorithms run over.
 * All members of a team see the same facts about it, so they may choose algorithms by them.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/object/comm.h"

typedef struct hy_team {
  int rank; /* of this process, or MPI_UNDEFINED */
  int size;
  hy_peer *const *peers; /* indexed by communicator rank */
  const int *ranks;      /* each member's communicator rank; NULL if they are the same */
  bool remote;           /* the other group of an inter-communicator */
  bool on_node;          /* it is all of the communicator's ranks on this node */
  bool crowded;          /* its members take turns on the cores of one host, so the fewest messages win */
  const struct hy_levels *levels; /* if it has several nodes, and several members on one of them */
} hy_team;

typedef struct hy_place {
  int node, rank; /* a rank in `leaders`, and one in that node's team */
} hy_place;

typedef struct hy_levels {
  hy_team node;
  hy_team leaders;  /* the lowest rank of each node */
  bool in_order;    /* each node has one run of ranks */
  hy_place *places; /* indexed by communicator rank */
} hy_levels;

static inline int hy_team_comm_rank(const hy_team *team, int rank) {
  return team->ranks != NULL ? team->ranks[rank] : rank;
}

/* The team of the ranks on this node, or NULL if no node has two. */
static inline const hy_team *hy_team_node(const hy_team *team) {
  if (team->levels != NULL) return &team->levels->node;
  return team->on_node && team->size > 1 ? team : NULL;
}

/* The team borrows the group. */
int hy_team_init(hy_team *team, const hy_group *group);
void hy_team_init_remote(hy_team *team, const hy_group *group);
void hy_team_deinit(hy_team *team);
