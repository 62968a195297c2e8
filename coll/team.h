/* coll/team.h: the sets of a communicator's ranks that algorithms run over.
 * All members of a team see the same facts about it, so they may choose algorithms by them.
 * Threads: the caller holds the lock of the communicator's worker. */
#pragma once
#include "runtime/object/kinds/comm.h"

/* The cost model gives each rank a network card of its own, up to this many on a node. */
enum { HY_MODEL_CARDS = 8 };

typedef struct hy_team {
  int rank; /* of this process, or MPI_UNDEFINED */
  int size;
  hy_peer *const *peers; /* indexed by communicator rank */
  const int *ranks;      /* each member's communicator rank; NULL if they are the same */
  bool remote;           /* the other group of an inter-communicator */
  bool on_node;          /* it is all of the communicator's ranks on this node */
  bool oversubscribed;   /* its members take turns on the cores of one host, so the fewest messages win */
  bool by_domain;        /* it carries long device data, so the fewest bytes between its parts win */
  int card_sharers; /* how many ranks the cost model puts on a network card while all members send; or 0 for 1
                     */
  struct hy_levels *levels; /* if it is divided into several parts, not all of one member */
} hy_team;

typedef struct hy_place {
  int part, rank; /* a rank in `leaders`, and one in that part */
} hy_place;

/* Parts are nodes or NVLink domains: sets of members with fast links inside and slow ones between. They are
 * numbered by their lowest rank. The ranks in the arrays are those of the divided team. */
typedef struct hy_levels {
  hy_team part;    /* this process's; it may be divided in turn */
  hy_team leaders; /* the lowest rank of each part */
  hy_team rail; /* the member of each part that has this one's rank in it; only for ranks below `narrowest` */
  bool in_order;         /* each part is one run of ranks */
  int widest, narrowest; /* the sizes of the largest part and the smallest */
  const hy_place *places;
  const int *members; /* part after part */
  const int *starts;  /* where each part begins in `members`, and where the last ends */
} hy_levels;

static inline int hy_team_comm_rank(const hy_team *team, int rank) {
  return team->ranks != NULL ? team->ranks[rank] : rank;
}

static inline hy_peer *hy_team_peer(const hy_team *team, int rank) {
  return team->peers[hy_team_comm_rank(team, rank)];
}

static inline int hy_levels_size(const hy_levels *levels, int part) {
  return levels->starts[part + 1] - levels->starts[part];
}

/* For a team from hy_team_init: that of the ranks on this node, or NULL if no node has two. */
static inline const hy_team *hy_team_node(const hy_team *team) {
  if (team->levels != NULL) return &team->levels->part;
  return team->on_node && team->size > 1 ? team : NULL;
}

/* The team is divided by node. It borrows the group, which keeps the levels for all its communicators. */
int hy_team_init(hy_team *team, hy_group *group);
void hy_team_init_remote(hy_team *team, const hy_group *group);
/* Divides the innermost part that holds this process, unless that would change nothing. `names` has a number
 * below `name_count` for each communicator rank, equal for those of one part. */
int hy_team_divide(hy_team *team, const int *names, int name_count);
/* Frees what hy_team_divide made. */
void hy_team_deinit(hy_team *team);

/* Whether all members are of this job. Jobs number their nodes independently, so other teams stay flat. */
bool hy_team_in_this_job(const hy_team *team);
