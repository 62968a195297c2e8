/* transports/ip/interface.h: this host's IP interfaces, and where the kernel's routes lead from them.
 * Threads: any. */
#pragma once
#include <net/if.h>

#include "transports/ip/contact.h"

/* An interface appears once for each address family, with its first address there, as UCX uses it. */
typedef struct hy_interface {
  char name[IF_NAMESIZE];
  hy_ip address, mask;
  bool is_loopback, is_bridge, has_default_route;
  int megabits; /* a second; 0 if the driver does not say */
} hy_interface;

typedef struct hy_interfaces {
  int count;
  hy_interface entries[HY_CONTACT_ADDRESSES];
} hy_interfaces;

/* The best of the running interfaces, best first: fast before slow, and bridges for containers last. With a
 * comma-separated list of names, it gives those. With NULL, it gives all but the loopback. */
void hy_interfaces_list(const char *names, hy_interfaces *out);
/* Their addresses, with no port. Without any, the loopback address. */
hy_contact hy_interfaces_contact(const hy_interfaces *interfaces);

/* Whether the address is in the interface's subnet. */
bool hy_interface_is_beside(const hy_interface *interface, hy_ip address);
/* The addresses of the contact to which the kernel would send through the interface. It asks the routing
 * table and sends nothing. */
hy_contact hy_interface_routes(const hy_interface *interface, const hy_contact *contact);
/* Whether all its addresses belong to this host. */
bool hy_contact_is_local(const hy_contact *contact);
