/* tools/mpirun/agent/foreign.h: ranks whose program was built for another MPI library (docs/migrating.md). */
#pragma once
#include "tools/mpirun/plan/text.h"

/* Whether the plan may leave some program on its own library. */
bool hy_foreign_may_be_kept(void);

/* For a rank's process, just before it runs `command`. Sets the variables that put Halyard in the place of
 * the other library, or that lead a kept one to the job. A rank that `reports` says if neither can work. */
void hy_foreign_prepare(const hy_words *command, int local_rank, bool reports);
