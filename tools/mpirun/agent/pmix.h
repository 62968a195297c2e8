/* tools/mpirun/agent/pmix.h: serves PMIx to programs that keep their own MPI, since Open MPI speaks no PMI-1.
 * It turns what they ask into requests of PMI-1, so the front sees no difference.
 * Threads: the PMIx library has its own, which only pass events to the agent's loop. */
#pragma once
#include "tools/mpirun/plan/text.h"

/* `ranks` are all those of this host. On a host without libpmix it succeeds and serves nobody. */
int hy_pmix_start(const int *ranks, int count);
void hy_pmix_stop(void);
/* What leads a rank to the server, or NULL if none runs. */
const hy_words *hy_pmix_variables(int local_rank);

/* The descriptor that is readable when hy_pmix_serve has work, or -1. */
int hy_pmix_events(void);
void hy_pmix_serve(void);
void hy_pmix_note_exit(int local_rank);
/* To be called when all ranks have arrived at a fence. Returns whether it was one of PMIx. */
bool hy_pmix_end_fence(void);
