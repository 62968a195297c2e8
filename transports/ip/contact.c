#include "transports/ip/contact.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "runtime/job/pmi/wire.h"

enum { V4_OFFSET = 12 }; /* of an IPv4 address in its mapped form */

static hy_ip mapped(const struct in_addr *v4) {
  hy_ip address = {.s6_addr = {[V4_OFFSET - 2] = 0xff, 0xff}};
  memcpy(address.s6_addr + V4_OFFSET, v4, sizeof *v4);
  return address;
}

hy_ip hy_ip_of(const struct sockaddr *address) {
  const void *any = address;
  if (address->sa_family == AF_INET) return mapped(&((const struct sockaddr_in *)any)->sin_addr);
  return address->sa_family == AF_INET6 ? ((const struct sockaddr_in6 *)any)->sin6_addr : in6addr_any;
}

hy_ip hy_ip_of_socket(int fd) {
  hy_socket_address own = {.v6 = {0}};
  return getsockname(fd, &own.any, &(socklen_t){sizeof own}) == 0 ? hy_ip_of(&own.any) : in6addr_any;
}

socklen_t hy_ip_with_port(hy_ip address, int port, hy_socket_address *out) {
  if (!hy_ip_is_v4(address)) {
    out->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = address};
    return sizeof out->v6;
  }
  out->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
  memcpy(&out->v4.sin_addr, address.s6_addr + V4_OFFSET, sizeof out->v4.sin_addr);
  return sizeof out->v4;
}

void hy_ip_format(hy_ip address, hy_bytes *text) {
  char word[INET6_ADDRSTRLEN];
  bool v4 = hy_ip_is_v4(address);
  inet_ntop(v4 ? AF_INET : AF_INET6, address.s6_addr + (v4 ? V4_OFFSET : 0), word, sizeof word);
  hy_bytes_format(text, "%s", word);
}

static bool parse_address(const char *word, hy_ip *out) {
  struct in_addr v4;
  if (inet_pton(AF_INET, word, &v4) != 1) return inet_pton(AF_INET6, word, out) == 1;
  *out = mapped(&v4);
  return true;
}

bool hy_contact_has(const hy_contact *contact, hy_ip address) {
  for (int i = 0; i < contact->count; i++)
    if (hy_ip_equal(contact->addresses[i], address)) return true;
  return false;
}

void hy_contact_add(hy_contact *contact, hy_ip address) {
  if (contact->count < HY_CONTACT_ADDRESSES && !hy_contact_has(contact, address))
    contact->addresses[contact->count++] = address;
}

void hy_contact_remove(hy_contact *contact, int index) {
  contact->count--;
  for (int i = index; i < contact->count; i++) contact->addresses[i] = contact->addresses[i + 1];
}

void hy_contact_format(const hy_contact *contact, hy_bytes *text) {
  hy_bytes_format(text, "%d:", contact->port);
  for (int i = 0; i < contact->count; i++) {
    if (i > 0) hy_bytes_format(text, ",");
    hy_ip_format(contact->addresses[i], text);
  }
}

bool hy_contact_parse(const char *text, hy_contact *out) {
  char copy[(HY_CONTACT_ADDRESSES + 1) * INET6_ADDRSTRLEN], *rest = NULL;
  if (text == NULL || snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy) return false;
  hy_contact contact = {0};
  if (!hy_wire_number(strtok_r(copy, ": \t\r\n", &rest), 1, UINT16_MAX, &contact.port)) return false;
  for (const char *word = NULL; (word = strtok_r(NULL, ", \t\r\n", &rest)) != NULL;)
    if (contact.count == HY_CONTACT_ADDRESSES || !parse_address(word, &contact.addresses[contact.count++]))
      return false;
  if (contact.count > 0) *out = contact;
  return contact.count > 0;
}
