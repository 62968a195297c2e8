#include "coll/comm/dynamic/port.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "coll/comm/dynamic/dynamic.h"
#include "coll/comm/dynamic/name.h"
#include "coll/comm/identity.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "transports/transports.h"

enum { MAX_CARD_BYTES = 1 << 20, CARD_MARK = 0x48594331 };
#define SECOND_NS INT64_C(1000000000)
/* A caller sends the secret as soon as it is connected, so a stranger can hold a port up only this long. */
#define SECRET_PATIENCE_NS (2 * SECOND_NS)
/* For an address to answer before the next is tried, and for a caller with the secret to go on. */
#define PATIENCE_NS (10 * SECOND_NS)

typedef struct port {
  hy_link link;
  hy_port_name name;
  int fd;
} port;

static hy_link ports = HY_LIST_INIT(ports);

static bool never(void) { return false; }

void hy_port_idle(void) {
  static hy_poller short_naps = {.poll = never, .arm = never};
  static HY_THREAD_LOCAL hy_waiter waiter;
  hy_poller_add(&short_naps);
  hy_progress_wait(&waiter);
  hy_poller_remove(&short_naps);
}

static bool await(int fd, short events, int64_t deadline_ns) {
  while (poll(&(struct pollfd){fd, events, 0}, 1, 0) <= 0) {
    if (hy_clock_ns() >= deadline_ns) {
      errno = ETIMEDOUT;
      return false;
    }
    hy_port_idle();
  }
  return true;
}

/* Sends (POLLOUT) or receives (POLLIN) all the bytes, or sets errno. */
static bool move(int fd, short direction, void *data, size_t bytes, int64_t deadline_ns) {
  for (size_t done = 0; done < bytes;) {
    if (!await(fd, direction, deadline_ns)) return false;
    ssize_t moved = direction == POLLOUT
                        ? send(fd, (char *)data + done, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL)
                        : recv(fd, (char *)data + done, bytes - done, MSG_DONTWAIT);
    if (moved == 0) errno = ECONNRESET;
    if (moved <= 0 && errno != EAGAIN && errno != EINTR) return false;
    done += hy_max(moved, 0);
  }
  return true;
}

static bool trade(int fd, void *out, size_t out_bytes, void *in, size_t in_bytes, int64_t deadline_ns) {
  return move(fd, POLLOUT, out, out_bytes, deadline_ns) && move(fd, POLLIN, in, in_bytes, deadline_ns);
}

static int broke_off(void) {
  return hy_fail(MPI_ERR_PORT, "the other side did not complete the connection: %m");
}

/* The last byte tells each side that the other knows it, and so will not drop its messages as a stranger's.
 */
static int trade_cards(int fd, const hy_bytes *card, int64_t deadline_ns, hy_meeting *out) {
  struct {
    uint64_t occasion;
    uint32_t mark, bytes;
  } own = {hy_context_invent(), CARD_MARK, hy_bytes_size(card)}, theirs = {0};
  if (!trade(fd, &own, sizeof own, &theirs, sizeof theirs, deadline_ns)) return broke_off();
  if (theirs.mark != CARD_MARK || theirs.bytes > MAX_CARD_BYTES)
    return hy_fail(MPI_ERR_PORT, "the other side is not a Halyard process that wants to connect");
  deadline_ns = hy_max(deadline_ns, hy_clock_ns() + PATIENCE_NS); /* both sides are here now */
  char *other = hy_allocate_or_abort(theirs.bytes), known = 0;
  int err = trade(fd, hy_bytes_front(card), own.bytes, other, theirs.bytes, deadline_ns) ? MPI_SUCCESS
                                                                                         : broke_off();
  if (err == MPI_SUCCESS) err = hy_transports_introduce(other, theirs.bytes, &out->peer);
  free(other);
  if (err == MPI_SUCCESS && !trade(fd, &known, 1, &known, 1, deadline_ns)) err = broke_off();
  out->occasion = own.occasion + theirs.occasion;
  return err;
}

int hy_port_meet(int fd, int64_t deadline_ns, hy_meeting *out) {
  hy_bytes card = {0};
  int err = hy_transports_card(&card);
  if (err == MPI_SUCCESS) err = trade_cards(fd, &card, deadline_ns, out);
  hy_bytes_free(&card);
  return err;
}

static bool is_listed(const char *list, const char *word) {
  size_t length = strlen(word);
  for (const char *item = list; item != NULL; item = strchr(item + 1, ',')) {
    const char *start = item + (*item == ',');
    if (strcspn(start, ",") == length && strncmp(start, word, length) == 0) return true;
    if (*item == '\0') break;
  }
  return false;
}

/* Lists the running interfaces named in `devices`, or else all but the loopback. */
static void add_addresses(const struct ifaddrs *interfaces, const char *devices, hy_port_name *name) {
  for (const struct ifaddrs *i = interfaces; i != NULL && name->address_count < HY_PORT_MAX_ADDRESSES;
       i = i->ifa_next)
    if (i->ifa_addr != NULL && i->ifa_addr->sa_family == AF_INET && (i->ifa_flags & IFF_RUNNING) != 0 &&
        (devices != NULL ? is_listed(devices, i->ifa_name) : (i->ifa_flags & IFF_LOOPBACK) == 0))
      name->addresses[name->address_count++] = ((const struct sockaddr_in *)(void *)i->ifa_addr)->sin_addr;
}

/* A port stays on the interfaces that the user has confined UCX to. */
static void choose_addresses(hy_port_name *name) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) == 0) {
    add_addresses(interfaces, getenv("UCX_NET_DEVICES"), name);
    if (name->address_count == 0) add_addresses(interfaces, NULL, name);
    freeifaddrs(interfaces);
  }
  if (name->address_count == 0) name->addresses[name->address_count++].s_addr = htonl(INADDR_LOOPBACK);
}

int hy_open_port(char *port_name) {
  hy_port_name name = {0};
  choose_addresses(&name);
  struct sockaddr_in address = {.sin_family = AF_INET};
  if (name.address_count == 1) address.sin_addr = name.addresses[0];
  socklen_t bytes = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0 || bind(fd, (struct sockaddr *)&address, bytes) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, (struct sockaddr *)&address, &bytes) != 0 ||
      getentropy(name.secret, sizeof name.secret) != 0) {
    int err = hy_fail(MPI_ERR_PORT, "cannot open a TCP port: %m");
    if (fd >= 0) close(fd);
    return err;
  }
  name.number = ntohs(address.sin_port);
  port *made = hy_allocate_or_abort(sizeof *made);
  *made = (port){.name = name, .fd = fd};
  hy_list_append(&ports, &made->link);
  hy_port_name_format(&name, port_name);
  return MPI_SUCCESS;
}

/* It takes the same time wherever they differ. */
static bool same_secret(const unsigned char *a, const unsigned char *b) {
  unsigned difference = 0;
  for (int i = 0; i < HY_PORT_SECRET_BYTES; i++) difference |= a[i] ^ b[i];
  return difference == 0;
}

static int find_port(const hy_port_name *name, port **out) {
  HY_LIST_EACH (link, &ports) {
    *out = HY_CONTAINER(link, port, link);
    if (same_secret((*out)->name.secret, name->secret)) return MPI_SUCCESS;
  }
  return hy_fail(MPI_ERR_PORT, "port_name is not a port that this process holds open");
}

int hy_close_port(const char *port_name) {
  hy_port_name name;
  port *found = NULL;
  int err = hy_port_name_parse(port_name, &name);
  if (err == MPI_SUCCESS) err = find_port(&name, &found);
  if (err != MPI_SUCCESS) return err;
  hy_list_remove(&found->link);
  close(found->fd);
  free(found);
  return MPI_SUCCESS;
}

static void send_at_once(int fd) { setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); }

/* A caller without the secret learns nothing. One that has given up is skipped. */
static bool admit(int fd, const hy_port_name *name, const hy_bytes *card, hy_meeting *out) {
  unsigned char secret[HY_PORT_SECRET_BYTES];
  send_at_once(fd);
  bool met = move(fd, POLLIN, secret, sizeof secret, hy_clock_ns() + SECRET_PATIENCE_NS) &&
             same_secret(secret, name->secret) &&
             trade_cards(fd, card, hy_clock_ns() + PATIENCE_NS, out) == MPI_SUCCESS;
  close(fd);
  return met;
}

/* The port is looked up in each round, because another thread may close it. */
int hy_port_accept(const char *port_name, int64_t deadline_ns, hy_meeting *out) {
  hy_port_name name;
  hy_bytes card = {0};
  int err = hy_port_name_parse(port_name, &name);
  if (err == MPI_SUCCESS) err = hy_transports_card(&card);
  for (port *found = NULL; err == MPI_SUCCESS && (err = find_port(&name, &found)) == MPI_SUCCESS;) {
    int fd = accept4(found->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && admit(fd, &name, &card, out)) break;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
      err = hy_fail(MPI_ERR_PORT, "cannot accept a connection: %m");
    else if (hy_clock_ns() >= deadline_ns)
      err = hy_fail(MPI_ERR_PORT, "nobody connected to the port in time");
    else if (fd < 0)
      hy_port_idle();
  }
  hy_bytes_free(&card);
  return err;
}

static int call(hy_port_name *name, int index, int64_t deadline_ns, hy_meeting *out) {
  struct sockaddr_in address = {AF_INET, htons(name->number), name->addresses[index], {0}};
  int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return hy_fail(MPI_ERR_PORT, "cannot make a socket: %m");
  send_at_once(fd);
  bool reached =
      (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS) &&
      move(fd, POLLOUT, name->secret, sizeof name->secret, hy_min(deadline_ns, hy_clock_ns() + PATIENCE_NS));
  int err = reached ? hy_port_meet(fd, deadline_ns, out)
                    : hy_fail(MPI_ERR_PORT, "the port is not open, or out of reach: %m");
  close(fd);
  return err;
}

int hy_port_connect(const char *port_name, int64_t deadline_ns, hy_meeting *out) {
  hy_port_name name;
  int err = hy_port_name_parse(port_name, &name);
  if (err != MPI_SUCCESS) return err;
  int index = 0;
  do err = call(&name, index, deadline_ns, out);
  while (err == MPI_ERR_PORT && ++index < name.address_count && hy_clock_ns() < deadline_ns);
  return err;
}
