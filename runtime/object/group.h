/* runtime/object/group.h: ordered sets of processes. A group never changes, so communicators share them.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/object/object.h"

typedef struct hy_group {
  hy_object object;
  hy_session *session;
  int size;
  int rank; /* of this process, or MPI_UNDEFINED */
  hy_peer **peers;
} hy_group;

/* Copies the array. */
int hy_group_create(hy_session *session, int size, hy_peer *const *peers, hy_group **out);
