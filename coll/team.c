#include "coll/team.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/job/job.h"

static const char WHAT[] = "a communicator's levels";

bool hy_team_in_this_job(const hy_team *team) {
  for (int i = 0; i < team->size; i++)
    if (hy_team_peer(team, i)->job != hy_job.id) return false;
  return true;
}

/* Returns how many parts there are, or 0 for lack of memory. */
static int place_members(const hy_team *team, const int *names, int name_count, hy_place *places) {
  hy_place *latest = calloc((size_t)name_count, sizeof *latest); /* .rank counts members */
  if (latest == NULL) return 0;
  int parts = 0;
  for (int i = 0; i < team->size; i++) {
    hy_place *place = &latest[names[hy_team_comm_rank(team, i)]];
    if (place->rank == 0) place->part = parts++;
    places[i] = *place;
    place->rank++;
  }
  free(latest);
  return parts;
}

/* `room` is zeroed, and holds size + parts + 1 numbers. */
static void list_members(hy_levels *levels, int size, int parts, int *room) {
  int *members = room, *starts = room + size;
  const hy_place *places = levels->places;
  for (int i = 0; i < size; i++) starts[places[i].part + 1]++;
  levels->narrowest = size;
  for (int part = 0; part < parts; part++) {
    levels->narrowest = (int)hy_min(levels->narrowest, starts[part + 1]);
    levels->widest = (int)hy_max(levels->widest, starts[part + 1]);
    starts[part + 1] += starts[part];
  }
  levels->in_order = true;
  for (int i = 0; i < size; i++) {
    int position = starts[places[i].part] + places[i].rank;
    members[position] = i;
    levels->in_order &= position == i;
  }
  levels->members = members;
  levels->starts = starts;
}

static int card_sharers(int ranks) { return (ranks + HY_MODEL_CARDS - 1) / HY_MODEL_CARDS; }

/* `room` holds a number for each member of this process's part, and two for each part. */
static void form_teams(const hy_team *team, hy_levels *levels, int parts, int *room) {
  hy_place own = levels->places[team->rank];
  int members = hy_levels_size(levels, own.part), *leaders = room + members, *rail = leaders + parts;
  bool on_rail = own.rank < levels->narrowest;
  for (int i = 0; i < members; i++)
    room[i] = hy_team_comm_rank(team, levels->members[levels->starts[own.part] + i]);
  for (int part = 0; part < parts; part++) {
    leaders[part] = hy_team_comm_rank(team, levels->members[levels->starts[part]]);
    if (on_rail) rail[part] = hy_team_comm_rank(team, levels->members[levels->starts[part] + own.rank]);
  }
  levels->part = (hy_team){own.rank,
                           members,
                           team->peers,
                           room,
                           .oversubscribed = team->oversubscribed,
                           .by_domain = team->by_domain};
  levels->leaders = (hy_team){own.rank == 0 ? own.part : MPI_UNDEFINED, parts, team->peers, leaders,
                              .oversubscribed = team->oversubscribed};
  levels->rail = (hy_team){on_rail ? own.part : MPI_UNDEFINED,
                           parts,
                           team->peers,
                           rail,
                           .oversubscribed = team->oversubscribed,
                           .card_sharers = card_sharers(levels->narrowest)};
}

static size_t count_own_part(const hy_team *team, const hy_place *places) {
  size_t count = 0;
  for (int i = 0; i < team->size; i++) count += places[i].part == places[team->rank].part;
  return count;
}

int hy_team_divide(hy_team *team, const int *names, int name_count) {
  while (team->levels != NULL) team = &team->levels->part;
  size_t size = (size_t)team->size, head_bytes = sizeof(hy_levels) + size * sizeof(hy_place);
  hy_levels *head = calloc(1, head_bytes);
  int parts = head != NULL ? place_members(team, names, name_count, (hy_place *)(head + 1)) : 0;
  if (parts <= 1 || parts == team->size) {
    free(head);
    return parts == 0 ? hy_fail_memory(WHAT) : MPI_SUCCESS;
  }
  size_t listed = size + parts + 1,
         room_bytes =
             (listed + count_own_part(team, (hy_place *)(head + 1)) + 2 * (size_t)parts) * sizeof(int);
  hy_levels *levels = realloc(head, head_bytes + room_bytes);
  if (levels == NULL) {
    free(head);
    return hy_fail_memory(WHAT);
  }
  int *room = memset((char *)levels + head_bytes, 0, room_bytes);
  levels->places = (hy_place *)(levels + 1);
  list_members(levels, team->size, parts, room);
  form_teams(team, levels, parts, room + listed);
  team->levels = levels;
  team->card_sharers = card_sharers(levels->widest);
  return MPI_SUCCESS;
}

/* Simulated nodes get the algorithms of real ones, however few cores run them. */
static bool host_is_oversubscribed(void) {
  return hy_tuning.oversubscribed && hy_settings.simulated_node_size == 0;
}

static int divide_by_node(hy_team *team) {
  int *nodes = calloc((size_t)team->size, sizeof *nodes);
  if (nodes == NULL) return hy_fail_memory(WHAT);
  for (int i = 0; i < team->size; i++) nodes[i] = team->peers[i]->node;
  int err = hy_team_divide(team, nodes, hy_peers.node_count);
  free(nodes);
  if (team->levels == NULL) return err;
  team->levels->part.on_node = true;
  team->levels->part.oversubscribed = host_is_oversubscribed();
  return MPI_SUCCESS;
}

static int form_team(hy_team *team, const hy_group *group) {
  *team = (hy_team){.rank = group->rank, .size = group->size, .peers = group->peers};
  if (!hy_team_in_this_job(team)) return MPI_SUCCESS;
  team->on_node = true;
  team->oversubscribed = host_is_oversubscribed();
  for (int i = 0; i < group->size; i++) {
    const hy_peer *peer = group->peers[i];
    if (peer->node != hy_peers.self->node) team->on_node = false;
    if (hy_job.hosts[peer->world_rank] != hy_job.hosts[hy_job.rank]) team->oversubscribed = false;
  }
  return team->on_node ? MPI_SUCCESS : divide_by_node(team);
}

typedef struct kept_team {
  hy_extension extension;
  hy_team team;
} kept_team;

static void destroy_kept(hy_extension *extension) {
  hy_team_deinit(&((kept_team *)extension)->team);
  free(extension);
}

/* The group's communicators may belong to different workers, so two threads may form the team at once. */
int hy_team_init(hy_team *team, hy_group *group) {
  hy_extension *known = __atomic_load_n(&group->team, __ATOMIC_ACQUIRE); /* from the exchange below */
  if (known == NULL) {
    kept_team *kept = malloc(sizeof *kept);
    int err = kept != NULL ? form_team(&kept->team, group) : hy_fail_memory(WHAT);
    if (err != MPI_SUCCESS) {
      free(kept);
      return err;
    }
    kept->extension.destroy = destroy_kept;
    if (__atomic_compare_exchange_n(&group->team, &known, &kept->extension, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE))
      known = &kept->extension;
    else
      destroy_kept(&kept->extension);
  }
  *team = ((const kept_team *)known)->team;
  return MPI_SUCCESS;
}

void hy_team_init_remote(hy_team *team, const hy_group *group) {
  *team = (hy_team){.rank = MPI_UNDEFINED, .size = group->size, .peers = group->peers, .remote = true};
}

void hy_team_deinit(hy_team *team) {
  if (team->levels != NULL) hy_team_deinit(&team->levels->part);
  free(team->levels);
}
