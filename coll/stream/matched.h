/* coll/stream/matched.h: the persistent requests of a communicator with HY_MATCH_ONCE_HINT. Only a stream
 * starts and completes them, so `active` follows the calls that queue those steps. Threads: the caller holds
 * the process lock. */
#pragma once
#include "coll/calls/call.h"
#include "coll/stream/pairing.h"
#include "runtime/p2p/calls/p2p.h"

typedef struct hy_matched {
  hy_request request;
  hy_program *program;
  hy_status status;        /* of every round */
  hy_pairing *pairing;     /* of a send or a receive, or NULL */
  hy_request *partitioned; /* the ordinary request that stands behind a partitioned one, or NULL */
  struct hy_prequest *prequest;
  bool settled, started;
} hy_matched;

int hy_matched_p2p(hy_stream *stream, hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                   hy_request **out);
/* Takes over the reference on an ordinary partitioned request. */
int hy_matched_partitioned(hy_stream *stream, hy_request *ordinary, hy_request **out);
/* Leaves `*out` NULL if some rank's GPU cannot run it. */
int hy_matched_collective(hy_stream *stream, const hy_coll_call *call, hy_request **out);

/* NULL for a request of another kind. */
hy_matched *hy_matched_of(hy_request *request);
/* Completes the program. The first time, it waits until the other side has made its request. */
int hy_matched_settle(hy_matched *matched);
void hy_matched_set_started(hy_matched *matched, bool started);
