/* coll/comm/dynamic/port.h: how two processes of unrelated jobs first meet.
 * A port is a TCP socket, over which they exchange their network addresses (the cards of transports.h) and
 * nothing else. All waiting keeps the engine running.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/engine/peer.h"

#define HY_FOREVER INT64_MAX

/* The result of the calls below: the process at the other end, ready for messages, and a new number that both
 * ends share, from which they derive contexts. */
typedef struct hy_meeting {
  hy_peer *peer;
  uint64_t connection_id;
} hy_meeting;

/* A deadline is a time of hy_clock_ns, or HY_FOREVER. Failures are MPI_ERR_PORT. */
int hy_port_accept(const char *port_name, int64_t deadline_ns, hy_meeting *out);
int hy_port_connect(const char *port_name, int64_t deadline_ns, hy_meeting *out);
/* Over any connected stream socket, which is left open, with nothing of ours in it. */
int hy_port_meet(int fd, int64_t deadline_ns, hy_meeting *out);

/* One step of waiting for something that rings no doorbell. */
void hy_port_idle(void);
