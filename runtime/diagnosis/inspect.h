/* runtime/diagnosis/inspect.h: the one test behind which the checks, the profile and the timeline look at
 * the program's messages and collectives. Threads: the caller holds the process lock, as all calls then do.
 */
#pragma once
#include "runtime/memory/buffer.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

/* Whether any of them is on. It is set while MPI starts. */
extern bool hy_inspecting;

/* A call names a send. It `starts` it unless it makes a persistent request. */
HY_COLD void hy_inspect_send(const hy_buffer *data, int dest, int tag, const hy_comm *comm, bool starts);
/* A receive has ended well. Returns what the check of its type finds. `comm` may be NULL. */
int hy_inspect_receive(const hy_status *status, const hy_type *type, const hy_comm *comm);
