#include "coll/team.h"

#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/job/job.h"

/* Jobs number their nodes and hosts independently, so a group that joins several is treated as flat. */
static bool in_this_job(const hy_group *group) {
  for (int i = 0; i < group->size; i++)
    if (group->peers[i]->job != hy_job.id) return false;
  return true;
}

/* Simulated nodes get the algorithms of real ones, however few cores run them. */
static bool host_is_crowded(void) { return hy_oversubscribed && hy_settings.simulated_node_size == 0; }

/* Numbers the nodes by their lowest rank, and lists those ranks. Returns how many there are, or 0. */
static int place_ranks(const hy_group *group, hy_place *places, int *leaders) {
  hy_place *latest = calloc((size_t)hy_peers.node_count, sizeof *latest); /* .rank counts members */
  if (latest == NULL) return 0;
  int nodes = 0;
  for (int i = 0; i < group->size; i++) {
    hy_place *place = &latest[group->peers[i]->node];
    if (place->rank == 0) {
      leaders[nodes] = i;
      place->node = nodes++;
    }
    places[i] = *place;
    place->rank++;
  }
  free(latest);
  return nodes;
}

static int find_levels(hy_team *team, const hy_group *group) {
  size_t size = (size_t)group->size;
  hy_levels *levels = malloc(sizeof *levels + size * (sizeof(hy_place) + 2 * sizeof(int)));
  if (levels == NULL) return hy_fail_memory("a communicator's map of nodes");
  hy_place *places = (hy_place *)(levels + 1);
  int *leaders = (int *)(places + size), *mates = leaders + size;
  int nodes = place_ranks(group, places, leaders);
  if (nodes == 0 || nodes == group->size) {
    free(levels);
    return nodes == 0 ? hy_fail_memory("a communicator's map of nodes") : MPI_SUCCESS;
  }

  hy_place own = places[group->rank];
  int mate_count = 0;
  levels->in_order = true;
  for (int i = 0; i < group->size; i++) {
    if (places[i].node == own.node) mates[mate_count++] = i;
    if (i > 0 && places[i].node < places[i - 1].node) levels->in_order = false;
  }
  levels->places = places;
  levels->node = (hy_team){own.rank, mate_count, group->peers, mates, .on_node = true, host_is_crowded()};
  levels->leaders = (hy_team){own.rank == 0 ? own.node : MPI_UNDEFINED, nodes, group->peers, leaders,
                              .crowded = team->crowded};
  team->levels = levels;
  return MPI_SUCCESS;
}

int hy_team_init(hy_team *team, const hy_group *group) {
  *team = (hy_team){.rank = group->rank, .size = group->size, .peers = group->peers};
  if (!in_this_job(group)) return MPI_SUCCESS;
  team->on_node = true;
  team->crowded = host_is_crowded();
  for (int i = 0; i < group->size; i++) {
    const hy_peer *peer = group->peers[i];
    if (peer->node != hy_peers.self->node) team->on_node = false;
    if (hy_job.hosts[peer->world_rank] != hy_job.hosts[hy_job.rank]) team->crowded = false;
  }
  return team->on_node ? MPI_SUCCESS : find_levels(team, group);
}

void hy_team_init_remote(hy_team *team, const hy_group *group) {
  *team = (hy_team){.rank = MPI_UNDEFINED, .size = group->size, .peers = group->peers, .remote = true};
}

void hy_team_deinit(hy_team *team) { free((void *)team->levels); }
