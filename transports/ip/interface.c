#include "transports/ip/interface.h"

#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_listed(const char *list, const char *name) {
  for (const char *item = list; *(item += strspn(item, ",")) != '\0'; item += strcspn(item, ","))
    if (strcspn(item, ",") == strlen(name) && strncmp(item, name, strlen(name)) == 0) return true;
  return false;
}

/* UCX skips link-local addresses. A name with a colon is the label of a further address. */
static bool is_usable(const struct ifaddrs *found) {
  const unsigned running = IFF_UP | IFF_RUNNING;
  if (found->ifa_addr == NULL || found->ifa_netmask == NULL || (found->ifa_flags & running) != running ||
      strchr(found->ifa_name, ':') != NULL)
    return false;
  hy_ip address = hy_ip_of(found->ifa_addr);
  if (hy_ip_is_v4(address)) return address.s6_addr[12] != 169 || address.s6_addr[13] != 254;
  return !IN6_IS_ADDR_UNSPECIFIED(&address) && !IN6_IS_ADDR_LINKLOCAL(&address) &&
         !IN6_IS_ADDR_LOOPBACK(&address);
}

static bool has_line(const char *path, const char *start, const char *end) {
  FILE *file = fopen(path, "re");
  if (file == NULL) return false;
  bool found = false;
  for (char line[256]; !found && fgets(line, sizeof line, file) != NULL;)
    found = strncmp(line, start, strlen(start)) == 0 && strstr(line, end) != NULL;
  fclose(file);
  return found;
}

static bool has_default_route(const hy_interface *interface) {
  char text[IF_NAMESIZE + 16];
  bool v4 = hy_ip_is_v4(interface->address);
  snprintf(text, sizeof text, v4 ? "%s\t00000000\t" : " %s\n", interface->name);
  return v4 ? has_line("/proc/net/route", text, "")
            : has_line("/proc/net/ipv6_route", "00000000000000000000000000000000 00 ", text);
}

static hy_interface describe(const struct ifaddrs *found) {
  hy_interface interface = {.address = hy_ip_of(found->ifa_addr),
                            .mask = hy_ip_of(found->ifa_netmask),
                            .is_loopback = (found->ifa_flags & IFF_LOOPBACK) != 0};
  snprintf(interface.name, sizeof interface.name, "%s", found->ifa_name);
  interface.has_default_route = has_default_route(&interface);
  char path[PATH_MAX], speed[16];
  snprintf(path, sizeof path, "/sys/class/net/%s/bridge", interface.name);
  interface.is_bridge = access(path, F_OK) == 0;
  snprintf(path, sizeof path, "/sys/class/net/%s/speed", interface.name);
  FILE *file = fopen(path, "re");
  if (file == NULL) return interface;
  if (fgets(speed, sizeof speed, file) != NULL) interface.megabits = (int)hy_max(strtol(speed, NULL, 10), 0);
  fclose(file);
  return interface;
}

static bool is_better(const hy_interface *a, const hy_interface *b) {
  bool a_inward = a->is_loopback || (a->is_bridge && !a->has_default_route);
  bool b_inward = b->is_loopback || (b->is_bridge && !b->has_default_route);
  if (a_inward != b_inward) return b_inward;
  if (a->megabits != b->megabits) return a->megabits > b->megabits;
  if (a->has_default_route != b->has_default_route) return a->has_default_route;
  return hy_ip_is_v4(a->address) && !hy_ip_is_v4(b->address);
}

/* A full list loses its worst entry. */
static void insert(hy_interfaces *list, const hy_interface *interface) {
  for (int i = 0; i < list->count; i++)
    if (strcmp(list->entries[i].name, interface->name) == 0 &&
        hy_ip_is_v4(list->entries[i].address) == hy_ip_is_v4(interface->address))
      return;
  int place = list->count;
  while (place > 0 && is_better(interface, &list->entries[place - 1])) place--;
  if (place == HY_CONTACT_ADDRESSES) return;
  if (list->count < HY_CONTACT_ADDRESSES) list->count++;
  for (int i = list->count - 1; i > place; i--) list->entries[i] = list->entries[i - 1];
  list->entries[place] = *interface;
}

void hy_interfaces_list(const char *names, hy_interfaces *out) {
  struct ifaddrs *all = NULL;
  out->count = 0;
  if (getifaddrs(&all) != 0) return;
  for (const struct ifaddrs *found = all; found != NULL; found = found->ifa_next) {
    bool wanted = names != NULL ? is_listed(names, found->ifa_name) : (found->ifa_flags & IFF_LOOPBACK) == 0;
    if (!wanted || !is_usable(found)) continue;
    hy_interface interface = describe(found);
    insert(out, &interface);
  }
  freeifaddrs(all);
}

hy_contact hy_interfaces_contact(const hy_interfaces *interfaces) {
  hy_contact contact = {0};
  for (int i = 0; i < interfaces->count; i++) hy_contact_add(&contact, interfaces->entries[i].address);
  hy_socket_address loopback = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
  if (contact.count == 0) hy_contact_add(&contact, hy_ip_of(&loopback.any));
  return contact;
}

bool hy_interface_is_beside(const hy_interface *interface, hy_ip address) {
  if (hy_ip_is_v4(address) != hy_ip_is_v4(interface->address)) return false;
  for (size_t i = 0; i < sizeof address.s6_addr; i++)
    if (((address.s6_addr[i] ^ interface->address.s6_addr[i]) & interface->mask.s6_addr[i]) != 0)
      return false;
  return true;
}

/* The address that this host would send from, or none. Connecting a datagram socket only looks the route up.
 */
static hy_ip source_toward(hy_ip address, int port) {
  hy_socket_address target;
  socklen_t bytes = hy_ip_with_port(address, port, &target);
  int fd = socket(target.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return in6addr_any;
  hy_ip source = connect(fd, &target.any, bytes) == 0 ? hy_ip_of_socket(fd) : in6addr_any;
  close(fd);
  return source;
}

bool hy_contact_is_local(const hy_contact *contact) {
  for (int i = 0; i < contact->count; i++)
    if (!hy_ip_equal(source_toward(contact->addresses[i], contact->port), contact->addresses[i]))
      return false;
  return true;
}

/* If another host has one of this host's addresses, as with docker0, packets to it would never leave. */
hy_contact hy_interface_routes(const hy_interface *interface, const hy_contact *contact) {
  hy_contact beside = {.port = contact->port}, beyond = beside;
  bool local = hy_contact_is_local(contact);
  for (int i = 0; i < contact->count; i++) {
    hy_ip address = contact->addresses[i], source = source_toward(address, contact->port);
    if (!hy_interface_is_beside(interface, source) || (hy_ip_equal(source, address) && !local)) continue;
    hy_contact_add(hy_interface_is_beside(interface, address) ? &beside : &beyond, address);
  }
  return beside.count > 0 ? beside : beyond;
}
