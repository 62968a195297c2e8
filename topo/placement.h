/* topo/placement.h: where mpirun puts the ranks of one host: their CPUs, GPU and network card.
 * Failures are MPI_ERR_ARG or MPI_ERR_OTHER, with a cause for the user (hy_error_cause).
 * The machine is looked at only when the rule and the rank count need it. Threads: one. */
#pragma once
#include <stdio.h>

#include "runtime/base/compiler.h"

typedef struct hy_resource hy_resource;
typedef struct hy_placement hy_placement;

/* How the ranks are numbered once their places are chosen. */
typedef enum hy_rank_order {
  HY_RANK_AS_MAPPED,
  HY_RANK_BY_SLOT, /* host after host, and on each as mapped */
  HY_RANK_BY_HOST, /* one from each host in turn */
  HY_RANK_BY_CPU,  /* host after host, and on each in the order of the CPUs */
  HY_RANK_BY_TYPE, /* host after host, and on each one from each instance of `rank_by` in turn */
  HY_RANK_SPANNING /* one from each instance of `rank_by` in turn, over all hosts */
} hy_rank_order;

/* Zeroed means the default: each rank gets an equal, compact share of the allowed cores. Its texts point into
 * the values that it was parsed from, and end at a colon. */
typedef struct hy_placement_rule {
  const hy_resource *map_by;  /* ranks go round its instances; NULL for the default */
  const hy_resource *bind_to; /* NULL for the default */
  const hy_resource *rank_by;
  hy_rank_order order;
  int ranks_per_instance;   /* the N of ppr:N:type, or 0 */
  int cores_per_rank;       /* the n of :PE=n, or 0 */
  int instances_per_rank;   /* the n of --bind-to type:n, for types wider than a core, or 0 */
  int gpus_per_rank;        /* the n of :GPUS=n, or 0 */
  bool unbound;             /* --bind-to none */
  bool hwthreads;           /* hardware threads count as cores */
  const char *core_list;    /* the logical cores that the job may use, such as 0,4-7; or NULL */
  bool ordered;             /* the ranks take those cores in turn */
  const char *cpu_lists;    /* the kernel's CPUs for each rank, such as 0+2,1+3; "" for one each; or NULL */
  const char *const *slots; /* by local rank, from a rank file: such as 1:0-2 for cores of package 1 */
  /* For mpirun, which deals the ranks to the hosts. */
  bool round_robin_hosts; /* --map-by node */
  bool spanning;          /* the ranks go round the instances of all hosts */
  bool sequential;        /* one rank for each entry of the host list */
  bool from_rank_file, within_slots, avoids_own_host;
  const char *file; /* of the last two kinds of mapping, or NULL */
} hy_placement_rule;

/* Takes the values of --map-by, --bind-to and --rank-by; each may be NULL. */
int hy_placement_parse(const char *map_by, const char *bind_to, const char *rank_by, hy_placement_rule *out);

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
