/* tools/mpirun/agent/exec.h: turns a freshly forked process into a rank. */
#pragma once
#include "topo/placement.h"

/* All of the job's ranks on this host, whichever agent runs them. */
typedef struct hy_host_ranks {
  int count;
  int *ranks; /* in the job, by local rank */
  hy_placement *placement;
  const char *socket; /* the name of this agent's */
} hy_host_ranks;

/* Sets the environment, binding and directory, and runs the program. A failure is reported over `pmi`. */
__attribute__((noreturn)) void hy_exec_rank(const hy_host_ranks *host, int local_rank, int pmi);
