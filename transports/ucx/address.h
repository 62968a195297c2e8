/* transports/ucx/address.h: what a process publishes so that others can connect to it: its UCX address, and
 * where it is on the IP network.
 * Threads: the caller holds the engine lock. */
#pragma once
#include "transports/ip/contact.h"
#include "transports/ucx/ucx.h"

typedef enum hy_ucx_audience { HY_UCX_THIS_HOST = 1, HY_UCX_OTHER_HOSTS = 2 } hy_ucx_audience;

/* A published address, taken apart. Its pointers lead into the published bytes. */
typedef struct hy_ucx_address {
  const char *host;
  bool over_tcp;      /* the process has no RDMA device */
  hy_contact contact; /* of a socket that answers probes; it has no address if there is none */
  const ucp_address_t *worker;
} hy_ucx_address;

/* Appends this process's address. `audience` has a bit for each kind of process that will read it. */
int hy_ucx_address_pack(int audience, hy_bytes *out);
/* Padding after the address does no harm. */
int hy_ucx_address_unpack(const void *packed, size_t bytes, hy_ucx_address *out);
