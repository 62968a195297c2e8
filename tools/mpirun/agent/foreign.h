/* tools/mpirun/agent/foreign.h: ranks whose program was built for another MPI library (docs/migrating.md). */
#pragma once
#include "tools/mpirun/plan/text.h"

/* For a rank's process, just before it runs `command`. Sets the variables
 * that put Halyard in the place of the other library. A rank that `reports` says if that cannot work. */
void hy_foreign_prepare(const hy_words *command, bool reports);
