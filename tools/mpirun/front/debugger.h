/* tools/mpirun/front/debugger.h: the MPIR process acquisition interface, through which a parallel debugger
 * that runs mpirun, or attaches to it, finds the ranks. */
#pragma once
#include "tools/mpirun/front/front.h"

/* Call it while all ranks wait in MPI_Init. A debugger stops mpirun here, and so them, until it has attached.
 */
void hy_debugger_announce(const hy_run *run);
