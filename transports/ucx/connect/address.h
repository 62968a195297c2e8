/* transports/ucx/connect/address.h: what a process publishes so that others can connect to it.
 * That is a worker's UCX address, and the process's place on the IP network.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "transports/ip/contact.h"
#include "transports/ucx/ucx.h"

struct hy_ucx_worker;

/* A published address, taken apart. Its pointers lead into the published bytes. */
typedef struct hy_ucx_address {
  const char *host;
  bool over_tcp;      /* the process has no RDMA device */
  hy_contact contact; /* of a socket that answers probes; it has no address if there is none */
  const ucp_address_t *worker;
} hy_ucx_address;

/* Appends the worker's address; see hy_network.address. */
int hy_ucx_address_pack(struct hy_ucx_worker *worker, int readers, hy_bytes *out);
/* Padding after the address does no harm. */
int hy_ucx_address_unpack(const void *packed, size_t bytes, hy_ucx_address *out);
