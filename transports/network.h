/* transports/network.h: what a transport between nodes provides, besides the packets and blocks of
 * hy_transport. UCX is the only one so far.
 * Threads: the caller holds all locks. */
#pragma once
#include "runtime/engine/endpoint.h"
#include "runtime/job/bytes.h"

/* The key under which each rank publishes its address through the launcher. */
#define HY_NETWORK_ADDRESS_KEY "net"

/* Who will read an address. Processes on this host may be told of shared memory too. */
enum { HY_FOR_THIS_HOST = 1, HY_FOR_OTHER_HOSTS = 2 };

/* Those bits for the ranks of this job. */
int hy_network_readers_in_job(void);

typedef struct hy_network {
  const hy_transport *transport;
  /* Involves no other process, and may be repeated. The calls below it need it first. */
  int (*start)(void);
  /* Whether the process has the means for only one worker on the network. */
  bool (*allows_one_worker)(void);
  /* Appends what others need to connect to this process. `readers` has one or both of the bits above. */
  int (*address)(int readers, hy_bytes *out);
  /* Makes a zeroed peer for a process of another job, which will be reached at the address. */
  hy_peer *(*create_foreign_peer)(const void *address, size_t bytes);

  /* These three do nothing before the start. */
  /* Waits until nothing that has been sent needs this process any more. */
  void (*flush)(void);
  /* Tells the peers of other jobs that this process will exit, so that they do not take that for a failure.
   */
  void (*leave)(void);
  /* The peers are now free to exit, so nothing more is awaited from them. */
  void (*finish)(void);
} hy_network;

extern const hy_network hy_ucx_network;
