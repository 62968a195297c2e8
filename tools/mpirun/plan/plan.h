/* tools/mpirun/plan/plan.h: a job as every agent sees it: what runs, and on which host. Pure functions.
 * Ownership: a plan borrows from its arena, and from the options or bytes that it was made from. */
#pragma once
#include "runtime/job/bytes.h"
#include "tools/mpirun/plan/options.h"
#include "topo/placement.h"

typedef struct hy_program {
  int end_rank; /* one past its last */
  const char *directory, *path;
  hy_words arguments;
  hy_words variables; /* NAME=value sets and NAME removes; later ones win */
} hy_program;

typedef struct hy_plan {
  const char *name; /* differs between jobs */
  int size, universe_size, program_count;
  hy_program *programs;
  hy_words hosts; /* the first is where mpirun runs, and the only one that may have no rank */
  int *host_of;   /* for each rank */
  const char *directory, *executable; /* mpirun's own */
  hy_words environment;               /* mpirun's own */
  hy_words variables;                 /* for all programs, before their own */
  hy_words remote_shell;              /* empty for srun */
  const char *map_by, *bind_to, *svg; /* each may be NULL */
  int report_bindings, host_timeout_s;
} hy_plan;

/* What mpirun finds around itself. */
typedef struct hy_site {
  hy_words names;       /* of this host: first its own, then others that mean it */
  hy_words environment; /* NAME=value */
  const char *directory, *executable;
  hy_hosts allocation;                                           /* from Slurm, or empty */
  int (*count_slots)(const hy_placement_rule *rule, int *slots); /* of this host */
  int first_slot;                                                /* slots that running jobs have taken */
} hy_site;

/* Leaves `name` and `host_timeout_s` to the caller. Fails with MPI_ERR_ARG. */
int hy_plan_make(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *out);
int hy_plan_program_of(const hy_plan *plan, int rank);

void hy_plan_encode(const hy_plan *plan, hy_bytes *out);
bool hy_plan_decode(hy_arena *arena, hy_bytes *in, hy_plan *out);
