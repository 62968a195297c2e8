#include "transports/ip/dial.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/base/system/streams.h"

enum {
  ATTEMPT_EVERY_MS = 250, /* RFC 8305's delay between connection attempts */
  /* A process that was away or stopped until its deadline has not yet given the network a fair chance. */
  FEWEST_ATTEMPTS = 4,
  DEFER_SECONDS = 10,
};

static int open_socket(const hy_socket_address *address) {
  hy_reserve_standard_streams();
  return socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* The only address, or else the wildcard that covers them all. */
static socklen_t address_to_bind(const hy_contact *contact, hy_socket_address *out) {
  if (contact->count == 1) return hy_ip_with_port(contact->addresses[0], 0, out);
  for (int i = 0; i < contact->count; i++)
    if (!hy_ip_is_v4(contact->addresses[i])) return hy_ip_with_port(in6addr_any, 0, out);
  out->v4 = (struct sockaddr_in){.sin_family = AF_INET};
  return sizeof out->v4;
}

int hy_listen(hy_contact *contact) {
  hy_socket_address address;
  socklen_t bytes = address_to_bind(contact, &address);
  int fd = open_socket(&address);
  if (fd < 0) return -1;
  if (address.any.sa_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
  setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFER_SECONDS}, sizeof(int));
  if (bind(fd, &address.any, bytes) != 0 || listen(fd, SOMAXCONN) != 0 ||
      getsockname(fd, &address.any, &bytes) != 0) {
    int error = errno;
    close(fd);
    errno = error;
    return -1;
  }
  contact->port = ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
  return fd;
}

/* A reset leaves nothing behind in either kernel. */
static void hang_up(int *fd) {
  if (*fd < 0) return;
  setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
  close(*fd);
  *fd = -1;
}

void hy_dial_start(hy_dial *dial, const hy_contact *contact, int64_t patience_ns) {
  int64_t now = hy_clock_ns();
  *dial = (hy_dial){.contact = *contact, .deadline_ns = now + hy_min(patience_ns, INT64_MAX - now), .fd = -1};
  for (int i = 0; i < HY_DIAL_ATTEMPTS; i++) dial->pending[i].fd = -1;
}

int64_t hy_dial_patience_ns(void) {
  int64_t seconds = hy_settings.network_timeout;
  return seconds > 0 && seconds < INT32_MAX ? seconds * 1000 * 1000 * 1000 : INT64_MAX;
}

void hy_dial_stop(hy_dial *dial) {
  for (int i = 0; i < HY_DIAL_ATTEMPTS; i++) hang_up(&dial->pending[i].fd);
  hang_up(&dial->fd);
}

/* In the first round, the next address need not wait for one that has failed. */
static void note_failure(hy_dial *dial, struct hy_dial_attempt *attempt, int error) {
  if (error == ECONNREFUSED) dial->refused |= 1U << attempt->index;
  if (dial->refused == (1U << dial->contact.count) - 1) dial->error = ECONNREFUSED;
  if (dial->attempts < dial->contact.count) dial->next_attempt_ns = 0;
  hang_up(&attempt->fd);
}

/* A new socket takes the place of the oldest, because TCP's own retries soon lie seconds apart. */
static void make_attempt(hy_dial *dial, int64_t now) {
  struct hy_dial_attempt *attempt = &dial->pending[dial->attempts % HY_DIAL_ATTEMPTS];
  hang_up(&attempt->fd);
  attempt->index = dial->attempts++ % dial->contact.count;
  dial->next_attempt_ns = now + (int64_t)ATTEMPT_EVERY_MS * 1000 * 1000;
  hy_socket_address address;
  socklen_t bytes = hy_ip_with_port(dial->contact.addresses[attempt->index], dial->contact.port, &address);
  attempt->fd = open_socket(&address);
  if (attempt->fd < 0 && errno != EAFNOSUPPORT)
    dial->error = errno;
  else if (attempt->fd < 0 || (connect(attempt->fd, &address.any, bytes) != 0 && errno != EINPROGRESS))
    note_failure(dial, attempt, errno);
}

static bool has_ended(const hy_dial *dial) { return dial->fd >= 0 || dial->error != 0; }

static void collect_answers(hy_dial *dial, int wait_ms) {
  struct pollfd sockets[HY_DIAL_ATTEMPTS];
  for (int i = 0; i < HY_DIAL_ATTEMPTS; i++) sockets[i] = (struct pollfd){dial->pending[i].fd, POLLOUT, 0};
  if (poll(sockets, HY_DIAL_ATTEMPTS, wait_ms) <= 0) return;
  for (int i = 0; i < HY_DIAL_ATTEMPTS && !has_ended(dial); i++) {
    struct hy_dial_attempt *attempt = &dial->pending[i];
    int error = 0;
    if (sockets[i].revents == 0) continue;
    getsockopt(attempt->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error != 0) {
      note_failure(dial, attempt, error);
    } else {
      dial->fd = attempt->fd;
      dial->index = attempt->index;
      attempt->fd = -1;
    }
  }
}

bool hy_dial_step(hy_dial *dial) {
  if (!has_ended(dial)) collect_answers(dial, 0);
  int64_t now = hy_clock_ns();
  if (has_ended(dial) || now < dial->next_attempt_ns) return has_ended(dial);
  if (now >= dial->deadline_ns && dial->attempts >= hy_max(FEWEST_ATTEMPTS, dial->contact.count))
    dial->error = ETIMEDOUT;
  else
    make_attempt(dial, now);
  return has_ended(dial);
}

void hy_dial_wait(hy_dial *dial) {
  while (!hy_dial_step(dial))
    collect_answers(dial, (int)hy_max((dial->next_attempt_ns - hy_clock_ns()) / (1000 * 1000) + 1, 0));
}
