#include "coll/comm/dynamic/port.h"

#include <errno.h>
#include <limits.h>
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
#include "runtime/base/system/streams.h"
#include "runtime/engine/progress.h"
#include "transports/ip/choice.h"
#include "transports/ip/dial.h"
#include "transports/transports.h"

enum { MAX_CARD_BYTES = 1 << 20, CARD_MAGIC = 0x48594331 };
#define SECOND_NS INT64_C(1000000000)
/* A caller sends the secret as soon as it is connected, so a stranger can hold a port up only this long. */
#define SECRET_PATIENCE_NS (2 * SECOND_NS)
/* How long either side waits for the rest of the handshake, once the secret has been shown. */
#define PATIENCE_NS (10 * SECOND_NS)

typedef struct port {
  hy_link link;
  hy_port_name name;
  int fd;
} port;

static hy_link ports = HY_LIST_INIT(ports);

void hy_port_idle(void) {
  static hy_poller short_naps = {.poll = hy_poller_stay_awake, .arm = hy_poller_stay_awake};
  static HY_THREAD_LOCAL hy_waiter waiter;
  hy_worker_add_poller(hy_main_worker(), &short_naps);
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
static bool transfer_all(int fd, short direction, void *data, size_t bytes, int64_t deadline_ns) {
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

static bool exchange(int fd, void *out, size_t out_bytes, void *in, size_t in_bytes, int64_t deadline_ns) {
  return transfer_all(fd, POLLOUT, out, out_bytes, deadline_ns) &&
         transfer_all(fd, POLLIN, in, in_bytes, deadline_ns);
}

static int fail_handshake(void) {
  return hy_fail(MPI_ERR_PORT, "the other side did not complete the connection: %m");
}

/* The last byte tells each side that the other knows it, and so will not drop its messages as a stranger's.
 */
static int exchange_cards(int fd, const hy_bytes *card, int64_t deadline_ns, hy_meeting *out) {
  struct {
    uint64_t connection_id;
    uint32_t magic, bytes;
  } own = {hy_context_invent(), CARD_MAGIC, hy_bytes_size(card)}, theirs = {0};
  if (!exchange(fd, &own, sizeof own, &theirs, sizeof theirs, deadline_ns)) return fail_handshake();
  if (theirs.magic != CARD_MAGIC || theirs.bytes > MAX_CARD_BYTES)
    return hy_fail(MPI_ERR_PORT, "the other side is not a Halyard process that wants to connect");
  deadline_ns = hy_max(deadline_ns, hy_clock_ns() + PATIENCE_NS); /* both sides are here now */
  char *other = hy_allocate_or_abort(theirs.bytes), known = 0;
  int err = exchange(fd, hy_bytes_front(card), own.bytes, other, theirs.bytes, deadline_ns)
                ? MPI_SUCCESS
                : fail_handshake();
  if (err == MPI_SUCCESS) err = hy_transports_introduce(other, theirs.bytes, &out->peer);
  free(other);
  if (err == MPI_SUCCESS && !exchange(fd, &known, 1, &known, 1, deadline_ns)) err = fail_handshake();
  out->connection_id = own.connection_id + theirs.connection_id;
  return err;
}

int hy_port_meet(int fd, int64_t deadline_ns, hy_meeting *out) {
  hy_bytes card = {0};
  hy_choice_suggest(hy_ip_of_socket(fd));
  int err = hy_transports_card(&card);
  if (err == MPI_SUCCESS) err = exchange_cards(fd, &card, deadline_ns, out);
  hy_bytes_free(&card);
  return err;
}

/* A port stays on the interfaces that messages will use. */
static hy_contact own_contact(void) {
  hy_interfaces interfaces;
  hy_choice_interfaces(&interfaces);
  if (interfaces.count == 0) hy_interfaces_list(NULL, &interfaces);
  return hy_interfaces_contact(&interfaces);
}

int hy_open_port(char *port_name) {
  hy_port_name name = {.contact = own_contact()};
  int fd = getentropy(name.secret, sizeof name.secret) == 0 ? hy_listen(&name.contact) : -1;
  if (fd < 0) return hy_fail(MPI_ERR_PORT, "cannot open a TCP port: %m");
  port *made = hy_allocate_or_abort(sizeof *made);
  *made = (port){.name = name, .fd = fd};
  hy_list_append(&ports, &made->link);
  hy_port_name_format(&name, port_name);
  return MPI_SUCCESS;
}

/* The comparison takes constant time, so that timing does not reveal the secret. */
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

static void disable_nagle(int fd) { setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)); }

/* A caller without the secret learns nothing. MPI_ERR_PORT means such a caller, or one that has given up. */
static int admit(int fd, const hy_port_name *name, hy_meeting *out) {
  unsigned char secret[HY_PORT_SECRET_BYTES];
  disable_nagle(fd);
  bool knows_secret = transfer_all(fd, POLLIN, secret, sizeof secret, hy_clock_ns() + SECRET_PATIENCE_NS) &&
                      same_secret(secret, name->secret);
  int err = knows_secret ? hy_port_meet(fd, hy_clock_ns() + PATIENCE_NS, out) : MPI_ERR_PORT;
  close(fd);
  return err;
}

/* The port is looked up in each round, because another thread may close it. */
int hy_port_accept(const char *port_name, int64_t deadline_ns, hy_meeting *out) {
  hy_port_name name;
  int err = hy_port_name_parse(port_name, &name);
  for (port *found = NULL; err == MPI_SUCCESS && (err = find_port(&name, &found)) == MPI_SUCCESS;) {
    hy_reserve_standard_streams();
    int fd = accept4(found->fd, NULL, NULL, SOCK_CLOEXEC);
    int admitted = fd >= 0 ? admit(fd, &name, out) : MPI_ERR_PORT;
    if (admitted != MPI_ERR_PORT) return admitted;
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
      err = hy_fail(MPI_ERR_PORT, "cannot accept a connection: %m");
    else if (hy_clock_ns() >= deadline_ns)
      err = hy_fail(MPI_ERR_PORT, "nobody connected to the port in time");
    else if (fd < 0)
      hy_port_idle();
  }
  return err;
}

/* The other side will use the interface at which it is called, so the addresses that this side's interfaces
 * lead to come first. */
static hy_contact order_addresses(const hy_contact *all) {
  hy_interfaces own;
  hy_choice_interfaces(&own);
  hy_contact ordered = {.port = all->port};
  for (int i = 0; i < own.count; i++) {
    hy_contact routes = hy_interface_routes(&own.entries[i], all);
    for (int j = 0; j < routes.count; j++) hy_contact_add(&ordered, routes.addresses[j]);
  }
  for (int i = 0; i < all->count; i++) hy_contact_add(&ordered, all->addresses[i]);
  return ordered;
}

static int report_no_answer(const hy_dial *dial) {
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host);
  hy_bytes addresses = {0};
  hy_contact_format(&dial->contact, &addresses);
  errno = dial->error;
  int err = hy_fail(MPI_ERR_PORT,
                    "port %s is not open, or cannot be reached from %s: %m. " HY_CHOICE_VARIABLE
                    " chooses the interface.",
                    hy_bytes_front(&addresses), host);
  hy_bytes_free(&addresses);
  return err;
}

/* Removes the address that it called from `untried`, or all of them if none answers. */
static int call(hy_port_name *name, hy_contact *untried, int64_t deadline_ns, hy_meeting *out) {
  hy_dial dial;
  hy_dial_start(&dial, untried, hy_min(deadline_ns - hy_clock_ns(), hy_dial_patience_ns()));
  while (!hy_dial_step(&dial)) hy_port_idle();
  int fd = dial.fd;
  dial.fd = -1;
  hy_dial_stop(&dial);
  if (fd < 0) {
    untried->count = 0;
    return report_no_answer(&dial);
  }
  hy_contact_remove(untried, dial.index);
  disable_nagle(fd);
  int err = transfer_all(fd, POLLOUT, name->secret, sizeof name->secret, HY_FOREVER)
                ? hy_port_meet(fd, deadline_ns, out)
                : fail_handshake();
  close(fd);
  return err;
}

/* A private address may lead to some other host, so the rest are tried if the meeting fails. */
int hy_port_connect(const char *port_name, int64_t deadline_ns, hy_meeting *out) {
  hy_port_name name;
  int err = hy_port_name_parse(port_name, &name);
  if (err != MPI_SUCCESS) return err;
  hy_contact untried = order_addresses(&name.contact);
  do err = call(&name, &untried, deadline_ns, out);
  while (err == MPI_ERR_PORT && untried.count > 0 && hy_clock_ns() < deadline_ns);
  return err;
}
