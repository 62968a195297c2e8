/* coll/stream/staged.h: the requests of a stream that are matched anew each time. The engine runs an ordinary
 * persistent request inside each, on copies of the device data that the stream makes before and after.
 * The host may also start or complete one, and then the engine makes those copies.
 * Threads: the caller holds the process lock. */
#pragma once
#include "coll/calls/call.h"
#include "coll/stream/program.h"
#include "runtime/p2p/calls/p2p.h"

/* A `once` request stands for a queued call. To the user it is not persistent, and is active from that call
 * on. */
int hy_staged_p2p(hy_stream *stream, bool once, hy_mode mode, const hy_buffer *data, int rank, int tag,
                  hy_comm *comm, hy_request **out);
int hy_staged_collective(hy_stream *stream, bool once, const hy_coll_call *call, hy_request **out);

/* NULL for a request of another kind. */
hy_program *hy_staged_program(const hy_request *request);
bool hy_staged_is_once(const hy_request *request);

/* The stream has reached the start. A failure of the operation ends the request, and is not returned. */
int hy_staged_start(hy_request *request);
/* The request is done or inactive, and the stream that waits for it will make the last copies, if any are
 * due. */
void hy_staged_leave_to_stream(hy_request *request);
