// Waiting for what the library does in passing, during any MPI call.
#pragma once
#include <unistd.h>

#include "tests/support/mpi_test.h"

// Whether the condition comes true on all ranks while they are in MPI.
template <typename Condition>
bool eventually(Condition condition) {
  int met = 0;
  for (int tries = 0; tries < 2000 && !met; tries++) {
    usleep(1000);
    int flag = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    met = condition();
    MPI_Allreduce(MPI_IN_PLACE, &met, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  }
  return met;
}
