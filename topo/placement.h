/* topo/placement.h: where mpirun puts the ranks of one host: their CPUs, GPU and network card.
 * Failures are MPI_ERR_ARG or MPI_ERR_OTHER, with a cause for the user (hy_error_cause).
 * The machine is looked at only when the rule and the rank count need it. Threads: one. */
#pragma once
#include <stdio.h>

#include "runtime/base/compiler.h"

typedef struct hy_resource hy_resource;
typedef struct hy_placement hy_placement;

/* Zeroed means the default: each rank gets an equal, compact share of the allowed cores. */
typedef struct hy_placement_rule {
  const hy_resource *map_by;  /* ranks go round its instances; NULL for the default */
  const hy_resource *bind_to; /* NULL for the default */
  int ranks_per_instance;     /* the N of ppr:N:type, or 0 */
  int cores_per_rank;         /* the n of :PE=n, or 0 */
  bool unbound;               /* --bind-to none */
  bool round_robin_hosts;     /* --map-by node: mpirun deals the ranks to the hosts in turn */
} hy_placement_rule;

/* Takes the values of --map-by and --bind-to; either may be NULL. */
int hy_placement_parse(const char *map_by, const char *bind_to, hy_placement_rule *out);

/* The ranks that this host takes when no count is given: one per core, one per GPU under --map-by gpu, and N
 * per instance under ppr:N. */
int hy_placement_slots(const hy_placement_rule *rule, int *out);

/* Plans for `ranks` ranks on this host, numbered from 0. */
int hy_placement_create(const hy_placement_rule *rule, int ranks, hy_placement **out);
void hy_placement_destroy(hy_placement *plan);

/* Call between fork and exec: binds the caller and sets its variables, such as CUDA_VISIBLE_DEVICES. */
int hy_placement_apply(const hy_placement *plan, int local_rank);

/* For --dry-run and --report-bindings: a heading, and a row for each rank. world_ranks is by local rank. */
int hy_placement_print(const hy_placement *plan, const char *host, const int *world_ranks, FILE *out);
/* For --dry-run --svg: draws this host with its ranks. */
int hy_placement_draw(const hy_placement *plan, const char *host, const int *world_ranks, const char *path);
