/* runtime/diagnosis/check/signatures.h: under HALYARD_CHECK, finds a receive whose type is not the send's.
 * Messages carry no types. Instead a sender announces each kind of element that it uses with a peer,
 * communicator and tag, ahead of the first such message. A receive of a kind that was never announced must be
 * wrong. Threads: the caller holds the process lock, as every call does under that setting. */
#pragma once
#include "runtime/memory/buffer.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

void hy_signatures_start(void);
HY_COLD void hy_signatures_announce(const hy_buffer *data, int dest, int tag, const hy_comm *comm);
/* For a finished receive. Fails with MPI_ERR_TYPE. */
HY_COLD int hy_signatures_check(const hy_status *status, const hy_type *type, const hy_comm *comm);
