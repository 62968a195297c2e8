#include "tests/robust/decoys.h"

#include "tests/robust/require.h"

void decoys_post(decoys *d, MPI_Comm parent) {
  MPI_Group group;
  MPI_Comm_group(parent, &group);
  d->comms[0] = parent;
  MPI_Comm_dup(parent, &d->comms[1]);
  MPI_Comm_dup(parent, &d->comms[2]);
  MPI_Comm_split(parent, 0, 0, &d->comms[3]);
  MPI_Comm_create_group(parent, group, 0, &d->comms[4]);
  MPI_Comm_dup(d->comms[1], &d->comms[5]);
  MPI_Group_free(&group);
  for (int i = 0; i < DECOYS; i++)
    MPI_Irecv(&d->room[i], 1, MPI_CHAR, MPI_ANY_SOURCE, MPI_ANY_TAG, d->comms[i], &d->requests[i]);
}

void decoys_check(decoys *d, const char *round) {
  int which = 0, caught = 0;
  MPI_Status status;
  MPI_Testany(DECOYS, d->requests, &which, &caught, &status);
  REQUIRE(!caught, "%s: idle communicator %d got a message from rank %d with tag %d", round, which,
          status.MPI_SOURCE, status.MPI_TAG);
}

void decoys_withdraw(decoys *d) {
  for (int i = 0; i < DECOYS; i++) {
    int cancelled = 0;
    MPI_Status status;
    MPI_Cancel(&d->requests[i]);
    MPI_Wait(&d->requests[i], &status);
    MPI_Test_cancelled(&status, &cancelled);
    REQUIRE(cancelled, "idle communicator %d got a message", i);
    if (i > 0) MPI_Comm_free(&d->comms[i]);
  }
}
