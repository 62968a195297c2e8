#include "runtime/diagnosis/time/profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/time/numbering.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/job/job.h"

enum {
  MOST_PLACES = 4096,
  MOST_SITES = MOST_PLACES + 2048, /* the rest is for unknown places, and exceeds the number of functions */
  MOST_COLLECTIVES = 1024,
  MOST_DETOURS = 128
};

typedef struct site {
  const char *call;
  uintptr_t frame;
  hy_cost cost;
} site;

typedef struct peer_figures {
  int64_t bytes, waited_ns;
  bool compared, allowed;
  hy_nearness given, reordered;
} peer_figures;

/* The calls of one name among one set of processes. */
typedef struct collective {
  uint64_t key;
  const char *call;
  char comm[MPI_MAX_OBJECT_NAME];
  int size;
  int64_t arrivals, waited_ns;
  __int128 arrival_sum_ns;
} collective;

typedef struct detour {
  hy_path_id path;
  char reason[256];
  hy_cost cost;
} detour;

static struct {
  int64_t started_ns, other_waits_ns, nearness[HY_NEARNESSES];
  hy_cost paths[HY_PATH_COUNT];
  hy_numbering site_numbers, collective_numbers, detour_numbers;
  site sites[MOST_SITES];
  collective collectives[MOST_COLLECTIVES];
  detour detours[MOST_DETOURS];
  peer_figures peers[]; /* by world rank */
} * own;

void hy_profile_start(void) {
  own = hy_allocate_or_abort(sizeof *own + hy_job.size * sizeof *own->peers);
  hy_numbering_init(&own->site_numbers, MOST_SITES);
  hy_numbering_init(&own->collective_numbers, MOST_COLLECTIVES);
  hy_numbering_init(&own->detour_numbers, MOST_DETOURS);
  own->started_ns = hy_clock_ns();
}

int hy_profile_find_site(const char *call, uintptr_t frame) {
  uint64_t key = hy_hash(hy_hash(0, (uintptr_t)call), frame);
  int number = hy_numbering_find(&own->site_numbers, key, frame != 0 ? MOST_PLACES : MOST_SITES);
  if (number < 0) return hy_profile_find_site(call, 0);
  own->sites[number].call = call;
  own->sites[number].frame = frame;
  return number;
}

void hy_profile_count_call(int number, int64_t bytes, int64_t ns, hy_path_id path) {
  hy_cost *cost = &own->sites[number].cost;
  cost->count++;
  cost->bytes += bytes;
  cost->ns += ns;
  if (path != HY_PATH_COUNT) own->paths[path].ns += ns;
}

static uint64_t hash_text(uint64_t key, const char *text) {
  for (const char *at = text; *at != '\0'; at++) key = key * 131 + (unsigned char)*at;
  return hy_hash(0, key);
}

static void count_detour(hy_path_id path, int64_t bytes, const char *reason) {
  int number = hy_numbering_find(&own->detour_numbers, hash_text(path, reason), MOST_DETOURS);
  if (number < 0) return;
  detour *found = &own->detours[number];
  found->path = path;
  if (found->cost.count++ == 0) snprintf(found->reason, sizeof found->reason, "%s", reason);
  found->cost.bytes += bytes;
}

void hy_profile_count_traffic(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  own->paths[path].count++;
  own->paths[path].bytes += bytes;
  if (reason != NULL) count_detour(path, bytes, reason);
  /* The pieces of a staged message are counted too. */
  if (world_rank < 0 || world_rank >= hy_job.size || path == HY_PATH_PIPELINE) return;
  peer_figures *peer = &own->peers[world_rank];
  peer->bytes += bytes;
  if (!peer->compared) return;
  own->nearness[HY_IN_TOPOLOGY] += bytes;
  own->nearness[HY_IN_NODE] += bytes * peer->given.node;
  own->nearness[HY_IN_DOMAIN] += bytes * peer->given.domain;
  own->nearness[HY_IN_NODE_REORDERED] += bytes * peer->reordered.node;
  own->nearness[HY_IN_DOMAIN_REORDERED] += bytes * peer->reordered.domain;
}

void hy_profile_compare_orders(const hy_peer *peer, bool allowed, hy_nearness given, hy_nearness reordered) {
  if (peer->job != hy_job.id || peer == hy_peers.self) return;
  peer_figures *found = &own->peers[peer->world_rank];
  if (allowed || !found->allowed)
    *found = (peer_figures){found->bytes, found->waited_ns, true, allowed, given, reordered};
}

int64_t *hy_profile_wait_for_rank(int world_rank) {
  return world_rank >= 0 && world_rank != hy_job.rank ? &own->peers[world_rank].waited_ns
                                                      : &own->other_waits_ns;
}

/* A few members stand for the group, so that a program's many copies of a communicator count as one. Returns
 * NULL for an inter-communicator, and once the table is full. */
static collective *find_collective(const hy_comm *comm, int kind, const char *call) {
  if (comm->remote_group != NULL) return NULL;
  if (kind < 0) call = kind == HY_TIMED_PERSISTENT ? "persistent collectives" : "nonblocking collectives";
  uint64_t key = hash_text(comm->size, call);
  const int samples[] = {0, 1 % comm->size, comm->size / 2, comm->size - 1};
  for (size_t i = 0; i < HY_LENGTH(samples); i++)
    key = hy_hash(key ^ comm->peers[samples[i]]->job, comm->peers[samples[i]]->world_rank);
  int number = hy_numbering_find(&own->collective_numbers, key, MOST_COLLECTIVES);
  if (number < 0) return NULL;
  collective *found = &own->collectives[number];
  found->key = key;
  found->call = call;
  found->size = comm->size;
  if (found->comm[0] == '\0') memcpy(found->comm, comm->scope.name, sizeof found->comm);
  return found;
}

int64_t *hy_profile_wait_in_collective(const hy_comm *comm, int kind) {
  collective *found = find_collective(comm, kind, "");
  return found != NULL ? &found->waited_ns : &own->other_waits_ns;
}

int64_t *hy_profile_join(const hy_comm *comm, int kind, const char *call, int64_t arrived_ns) {
  collective *found = find_collective(comm, kind, call);
  if (found == NULL) return &own->other_waits_ns;
  if (kind != HY_TIMED_PERSISTENT) {
    found->arrivals++;
    found->arrival_sum_ns += arrived_ns;
  }
  return &found->waited_ns;
}

static void put_cost(hy_bytes *record, hy_cost cost) {
  hy_bytes_put_number(record, cost.count);
  hy_bytes_put_number(record, cost.bytes);
  hy_bytes_put_number(record, cost.ns);
}

static void put_sites(hy_bytes *record) {
  hy_bytes_put_number(record, own->site_numbers.count);
  for (const site *one = own->sites; one < own->sites + own->site_numbers.count; one++) {
    char location[HY_LOCATION_BYTES];
    hy_location_write(&(hy_stack){one->frame != 0, {one->frame}}, NULL, location);
    hy_bytes_put_text(record, one->call);
    hy_bytes_put_text(record, location);
    put_cost(record, one->cost);
  }
}

static bool has_figures(const peer_figures *peer) { return peer->bytes > 0 || peer->waited_ns > 0; }

static void put_peers(hy_bytes *record) {
  int count = 0;
  for (int rank = 0; rank < hy_job.size; rank++) count += has_figures(&own->peers[rank]);
  hy_bytes_put_number(record, count);
  for (int rank = 0; rank < hy_job.size; rank++) {
    if (!has_figures(&own->peers[rank])) continue;
    hy_bytes_put_number(record, rank);
    hy_bytes_put_number(record, own->peers[rank].bytes);
    hy_bytes_put_number(record, own->peers[rank].waited_ns);
  }
}

static void put_collectives(hy_bytes *record) {
  hy_bytes_put_number(record, own->collective_numbers.count);
  for (const collective *one = own->collectives; one < own->collectives + own->collective_numbers.count;
       one++) {
    hy_bytes_put_number(record, (int64_t)one->key);
    hy_bytes_put_text(record, one->call);
    hy_bytes_put_text(record, one->comm);
    hy_bytes_put_number(record, one->size);
    hy_bytes_put_number(record, one->arrivals);
    hy_bytes_put_number(record, (int64_t)(one->arrival_sum_ns / hy_max(one->arrivals, 1)));
    hy_bytes_put_number(record, one->waited_ns);
  }
}

static void put_detours(hy_bytes *record) {
  hy_bytes_put_number(record, own->detour_numbers.count);
  for (const detour *one = own->detours; one < own->detours + own->detour_numbers.count; one++) {
    hy_bytes_put_number(record, one->path);
    hy_bytes_put_text(record, one->reason);
    hy_bytes_put_number(record, one->cost.count);
    hy_bytes_put_number(record, one->cost.bytes);
  }
}

/* The tables stay, since a thread that is inside a call points into them. */
void hy_profile_finish(hy_bytes *record) {
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  hy_bytes_put_text(record, host);
  hy_bytes_put_number(record, hy_clock_ns() - own->started_ns);
  hy_bytes_put_number(record, own->other_waits_ns);
  for (int path = 0; path < HY_PATH_COUNT; path++) put_cost(record, own->paths[path]);
  for (int i = 0; i < HY_NEARNESSES; i++) hy_bytes_put_number(record, own->nearness[i]);
  put_sites(record);
  put_peers(record);
  put_collectives(record);
  put_detours(record);
}
