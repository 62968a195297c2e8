/* coll/stream/prequest.h: the host's half of the partitioned calls that kernels make, which are in mpi-ext.h.
 * The calling threads copy a partition themselves, so no kernel waits for other GPU work of its process. They
 * copy to and from the receiver's mailbox if the request has one. Otherwise they use pinned memory, or with
 * GPUDirect device memory, and the engine moves that with the ordinary partitioned request. Ownership: a
 * program owns it, and it lasts at most as long as its request. The user's handle holds the request. Threads:
 * the caller holds the process lock. */
#pragma once
#include "coll/stream/pairing.h"
#include "runtime/p2p/calls/partitioned.h"

typedef struct hy_prequest hy_prequest;

/* Prepares an inactive request for kernels, and adds a receive's last copy to the program unless there is a
 * mailbox. It waits until a receive has been paired. */
int hy_prequest_attach(hy_partitioned *request, hy_program *program, const hy_mailbox *mailbox,
                       hy_prequest **out);

/* That of an ordinary partitioned request which the engine runs, or NULL. */
hy_prequest *hy_prequest_of(hy_request *request);
hy_program *hy_prequest_program(const hy_prequest *prequest);

/* For a call that queues the start or the wait: returns what kernels have done wrong. */
int hy_prequest_check(hy_prequest *prequest, bool starting);
/* The request is done or inactive, and the stream that waits for it will make the last copy, if that is due.
 */
void hy_prequest_leave_to_stream(hy_prequest *prequest);
