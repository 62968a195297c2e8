/* transports/ucx/connect/liveness.h: ends the job when the network no longer reaches a peer.
 * TCP would wait for minutes. Silence proves nothing, since a peer may compute or be stopped for any time.
 * So a silent peer is probed with a TCP connection, which its kernel answers.
 * Ownership: a route lasts as long as its peer.
 * Threads:   only the main worker has a monitor, and the caller holds the process lock. */
#pragma once
#include "transports/ip/dial.h"
#include "transports/ucx/connect/address.h"

/* How this process reaches one peer. */
typedef struct hy_ucx_route {
  hy_link link; /* in the monitor's list, if it has a probed address */
  const hy_peer *peer;
  char *host; /* NULL until it is known */
  hy_ip address;
  int port;
  bool listened; /* the first probe was accepted, so a later refusal means that the peer has exited */
  bool heard;    /* something has come from the peer since the monitor last looked */
} hy_ucx_route;

enum { HY_UCX_PROBES = 8 }; /* hosts that one process probes at a time */

typedef struct hy_ucx_monitor {
  hy_link routes; /* the one that was probed longest ago comes first */
  int64_t next_step_ns, next_round_ns;
  struct hy_ucx_probe {
    hy_ucx_route *route; /* NULL while unused */
    hy_dial dial;
  } probes[HY_UCX_PROBES];
} hy_ucx_monitor;

/* Call before making the peer's endpoint, because UCX's own connect would block for minutes. This one blocks
 * for a round trip. It returns only if the host answers, and from then on the monitor watches the route. */
void hy_ucx_route_open(hy_ucx_monitor *monitor, hy_ucx_route *route, const hy_ucx_address *address);
/* Call it from polls that moved nothing. */
void hy_ucx_monitor_step(hy_ucx_monitor *monitor);
/* Forgets all routes, when their peers are free to exit. */
void hy_ucx_monitor_stop(hy_ucx_monitor *monitor);

/* Ends the job with the latest cause of `err`, both hosts and the interface. */
HY_COLD __attribute__((noreturn)) void hy_ucx_route_fail(const hy_ucx_route *route, int err);
