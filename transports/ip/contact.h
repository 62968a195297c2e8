/* transports/ip/contact.h: IP addresses, and the contact of a listening socket: its port and the addresses at
 * which callers may try it. Both are plain data, which can be sent to other processes.
 * Threads: any. */
#pragma once
#include <netinet/in.h>

#include "runtime/job/bytes.h"

/* An IPv4 address is kept in its IPv4-mapped form. All zeros means none. */
typedef struct in6_addr hy_ip;

enum { HY_CONTACT_ADDRESSES = 16 };
typedef struct hy_contact {
  int port, count;
  hy_ip addresses[HY_CONTACT_ADDRESSES]; /* best first */
} hy_contact;

typedef union hy_socket_address {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} hy_socket_address;

static inline bool hy_ip_equal(hy_ip a, hy_ip b) { return IN6_ARE_ADDR_EQUAL(&a, &b); }
static inline bool hy_ip_is_v4(hy_ip address) { return IN6_IS_ADDR_V4MAPPED(&address); }
/* None for other families than IPv4 and IPv6. */
hy_ip hy_ip_of(const struct sockaddr *address);
/* The address of this end of a connected socket, or none. */
hy_ip hy_ip_of_socket(int fd);
/* Returns the size of the socket address. */
socklen_t hy_ip_with_port(hy_ip address, int port, hy_socket_address *out);
void hy_ip_format(hy_ip address, hy_bytes *text);

/* How much of the contact is in use, for sending it. */
static inline size_t hy_contact_bytes(const hy_contact *contact) {
  return offsetof(hy_contact, addresses) + (unsigned)contact->count * sizeof(hy_ip);
}

bool hy_contact_has(const hy_contact *contact, hy_ip address);
/* Does nothing if the contact is full or has the address. */
void hy_contact_add(hy_contact *contact, hy_ip address);
void hy_contact_remove(hy_contact *contact, int index);

/* The text is "port:address,address". Parsing ignores blanks and line ends, and needs an address. */
void hy_contact_format(const hy_contact *contact, hy_bytes *text);
bool hy_contact_parse(const char *text, hy_contact *out);
