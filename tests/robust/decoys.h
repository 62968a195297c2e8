/* tests/robust/decoys.h: wildcard receives on communicators that nobody sends on. One that completes has
 * caught a message of another communicator, or of the library's own. */
#pragma once
#include <mpi.h>

enum { DECOYS = 6 };

typedef struct decoys {
  MPI_Comm comms[DECOYS];
  MPI_Request requests[DECOYS];
  char room[DECOYS];
} decoys;

/* Collective. The receives are on `parent` itself, and on communicators that are made from it in several
 * ways. */
void decoys_post(decoys *d, MPI_Comm parent);
/* Ends the process if one has completed. */
void decoys_check(decoys *d, const char *round);
void decoys_withdraw(decoys *d);
