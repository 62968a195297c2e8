/* tools/mpirun/plan/plan.h: a job as every agent sees it: what runs, and on which host. Pure functions.
 * Ownership: a plan borrows from its arena, and from the options or bytes that it was made from. */
#pragma once
#include "runtime/job/bytes.h"
#include "tools/mpirun/options/options.h"
#include "topo/placement.h"

typedef struct hy_program {
  int end_rank; /* one past its last */
  const char *directory, *path;
  hy_words arguments;
  hy_words variables; /* NAME=value sets and NAME removes; later ones win */
  int bare;           /* on other hosts it gets only Halyard's settings of mpirun's environment */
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
  hy_words step_resources; /* for each host, what srun is to ask for with --gres, or ""; or empty */
  const char *map_by, *bind_to, *rank_by, *svg, *interface; /* each may be NULL */
  hy_words slots;       /* for each rank its cores, from a rank file; or empty */
  hy_words tools;       /* pairs: a set of ranks, and a command that runs their program */
  const char *readers;  /* the set of ranks that get the standard input */
  const char *debugged; /* the set of ranks that run under gdb, or NULL */
  int bindings_stream;  /* where the bindings are reported, or 0 */
  int host_timeout_s, grace_s;
  hy_hosts offered; /* the hosts of the programs that name none; known to the front alone */
} hy_plan;

/* What mpirun finds around itself. */
typedef struct hy_site {
  hy_words names;       /* of this host: first its own, then others that mean it */
  hy_words environment; /* NAME=value */
  const char *directory, *executable;
  hy_hosts allocation; /* from a batch system, or empty */
  bool under_slurm;
  hy_hosts slurm_gpus; /* as slots; empty unless the steps must name them */
  int (*count_slots)(const hy_placement_rule *rule, int *slots); /* of this host */
  int first_slot;                                                /* slots that running jobs have taken */
} hy_site;

/* Leaves `name`, `host_timeout_s` and `grace_s` to the caller. Fails with MPI_ERR_ARG. */
int hy_plan_make(hy_arena *arena, const hy_options *options, const hy_site *site, hy_plan *out);
int hy_plan_program_of(const hy_plan *plan, int rank);

/* Places the `count` ranks of one host on this machine. */
int hy_plan_place(hy_arena *arena, const hy_plan *plan, const int *ranks, int count, hy_placement **out);

void hy_plan_encode(const hy_plan *plan, hy_bytes *out);
bool hy_plan_decode(hy_arena *arena, hy_bytes *in, hy_plan *out);
