#include "runtime/job/pmi/connection.h"

#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/job.h"

enum { ABORT_PATIENCE_MS = 1000 };

static const char *const WAIT_REPLIES[HY_PMI_WAITS] = {"cmd=barrier_out", "cmd=spawn_result"};

static struct {
  int fd;
  hy_bytes received;
  hy_bytes line;         /* the latest reply */
  hy_wire_message reply; /* points into `line` */
  struct {
    bool busy;
    hy_bytes reply; /* empty until it has come */
  } waits[HY_PMI_WAITS];
} pmi = {.fd = -1};

void hy_pmi_adopt(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  pmi.fd = fd;
}

bool hy_pmi_connected(void) { return pmi.fd >= 0; }

const char *hy_pmi_field(const char *key) { return hy_wire_field(&pmi.reply, key); }

static int lost(void) { return hy_fail(MPI_ERR_OTHER, "the launcher has closed its connection"); }

static bool ready(short events, int timeout_ms) {
  return poll(&(struct pollfd){pmi.fd, events, 0}, 1, timeout_ms) > 0;
}

int hy_pmi_tell(const char *line) {
  hy_bytes unsent = {0};
  hy_bytes_format(&unsent, "%s\n", line);
  for (ssize_t moved = 0; hy_bytes_size(&unsent) > 0 && (moved = hy_bytes_write(&unsent, pmi.fd)) >= 0;)
    if (moved == 0) ready(POLLOUT, -1);
  int err = hy_bytes_size(&unsent) > 0 ? lost() : MPI_SUCCESS;
  hy_bytes_free(&unsent);
  return err;
}

/* Reads one line. If it ends a wait it is kept for the waiter, and *out is NULL. */
static int receive_line(char **out) {
  while ((*out = hy_bytes_take_line(&pmi.received)) == NULL) {
    ssize_t moved = hy_bytes_read(&pmi.received, pmi.fd);
    if (moved < 0 || hy_bytes_size(&pmi.received) > HY_WIRE_MAX_LINE) return lost();
    if (moved == 0) ready(POLLIN, -1);
  }
  for (int kind = 0; kind < HY_PMI_WAITS && *out != NULL; kind++) {
    if (strncmp(*out, WAIT_REPLIES[kind], strlen(WAIT_REPLIES[kind])) != 0) continue;
    hy_bytes_format(&pmi.waits[kind].reply, "%s", *out);
    *out = NULL;
  }
  return MPI_SUCCESS;
}

static int accept_reply(const char *line) {
  hy_bytes_clear(&pmi.line);
  hy_bytes_format(&pmi.line, "%s", line);
  hy_wire_split(hy_bytes_front(&pmi.line), &pmi.reply);
  const char *code = hy_pmi_field("rc");
  if (*code == '\0' || strcmp(code, "0") == 0) return MPI_SUCCESS;
  hy_bytes cause = {0};
  if (!hy_wire_decode(&cause, hy_pmi_field("cause")) || hy_bytes_size(&cause) == 0)
    hy_bytes_format(&cause, "the launcher answered %s with error %s %s", hy_pmi_field("cmd"), code,
                    hy_pmi_field("msg"));
  hy_error_record(MPI_ERR_OTHER, "%s", hy_bytes_front(&cause));
  hy_bytes_free(&cause);
  return MPI_ERR_OTHER;
}

static int receive_reply(void) {
  char *line = NULL;
  int err = MPI_SUCCESS;
  while (err == MPI_SUCCESS && line == NULL) err = receive_line(&line);
  return err != MPI_SUCCESS ? err : accept_reply(line);
}

int hy_pmi_ask(const char *format, ...) {
  char *line = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&line, format, arguments);
  va_end(arguments);
  if (length < 0) return hy_fail_memory("a request to the launcher");
  int err = hy_pmi_tell(line);
  free(line);
  return err != MPI_SUCCESS ? err : receive_reply();
}

int hy_pmi_await(hy_pmi_wait kind, const char *line, void (*idle)(void)) {
  while (pmi.waits[kind].busy && idle != NULL) idle();
  pmi.waits[kind].busy = true;
  hy_bytes *reply = &pmi.waits[kind].reply;
  int err = hy_pmi_tell(line);
  for (char *other = NULL; err == MPI_SUCCESS && hy_bytes_size(reply) == 0;) {
    if (idle == NULL || hy_bytes_size(&pmi.received) > 0 || ready(POLLIN, 0))
      err = receive_line(&other);
    else
      idle();
  }
  if (err == MPI_SUCCESS) err = accept_reply(hy_bytes_front(reply));
  hy_bytes_free(reply);
  pmi.waits[kind].busy = false;
  return err;
}

bool hy_pmi_tell_at_once(const char *command, const char *text) {
  char line[16384];
  size_t length = (size_t)snprintf(line, sizeof line, "cmd=%s text=", command);
  for (; *text != '\0' && length + 4 < sizeof line; text++)
    length += (size_t)snprintf(line + length, 3, "%02x", (unsigned char)*text);
  line[length++] = '\n';
  return send(pmi.fd, line, length, MSG_NOSIGNAL) == (ssize_t)length;
}

/* It shares no buffer with the other calls. The launcher gets a moment to note the status before our exit. */
void hy_pmi_abort(int status) {
  char line[64];
  snprintf(line, sizeof line, "cmd=abort exitcode=%d", status);
  if (hy_pmi_tell(line) == MPI_SUCCESS) ready(POLLIN, ABORT_PATIENCE_MS);
}

/* Our mpirun also listens on a local socket, which a wrapper that closes descriptors cannot take away. A
 * container with its own network has only PMI_FD. */
static bool call_mpirun(const char *name, bool *taken) {
  struct sockaddr_un server;
  socklen_t server_bytes = hy_wire_address(name, &server);
  pmi.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  bool answered = connect(pmi.fd, (struct sockaddr *)&server, server_bytes) == 0 &&
                  hy_pmi_ask("cmd=claim rank=%d", hy_job.rank) == MPI_SUCCESS;
  *taken = answered && strcmp(hy_pmi_field("taken"), "1") == 0;
  if (answered && !*taken) return true;
  close(pmi.fd);
  pmi.fd = -1;
  return answered;
}

static int inherit(const char *number) {
  int fd = -1;
  struct stat status;
  if (!hy_wire_number(number, 0, INT_MAX, &fd) || fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode))
    return hy_fail(
        MPI_ERR_OTHER,
        "PMI_FD is \"%.32s\", which is no open socket; whatever stands between the launcher and this "
        "program must leave that descriptor open",
        number);
  hy_pmi_adopt(fd);
  return MPI_SUCCESS;
}

/* Hydra's -pmi-port: "host:port", where it greets us and then sets the size, the rank and a debug level. */
static int call_port(const char *place, const char *id) {
  const char *colon = strrchr(place, ':');
  char host[NI_MAXHOST];
  snprintf(host, sizeof host, "%.*s", colon != NULL ? (int)(colon - place) : 0, place);
  struct addrinfo *found = NULL, wanted = {.ai_socktype = SOCK_STREAM};
  if (colon == NULL || id == NULL || getaddrinfo(host, colon + 1, &wanted, &found) != 0)
    return hy_fail(MPI_ERR_OTHER, "PMI_PORT, \"%.64s\", and PMI_ID do not name a launcher", place);
  for (const struct addrinfo *address = found; address != NULL && pmi.fd < 0; address = address->ai_next) {
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0)
      pmi.fd = fd;
    else if (fd >= 0)
      close(fd);
  }
  freeaddrinfo(found);
  if (pmi.fd < 0) return hy_fail(MPI_ERR_OTHER, "cannot reach the launcher at %.64s", place);
  int err = hy_pmi_ask("cmd=initack pmiid=%s", id);
  for (int i = 0; i < 3 && err == MPI_SUCCESS; i++) {
    err = receive_reply();
    hy_wire_number(hy_pmi_field("size"), 1, HY_MAX_RANKS, &hy_job.size);
    hy_wire_number(hy_pmi_field("rank"), 0, hy_job.size - 1, &hy_job.rank);
  }
  return err;
}

int hy_pmi_connect(bool *taken) {
  const char *fd = getenv("PMI_FD"), *port = getenv("PMI_PORT"), *name = getenv(HY_WIRE_SOCKET);
  if (fd == NULL) return call_port(port != NULL ? port : "", getenv("PMI_ID"));
  if (!hy_wire_number(getenv("PMI_SIZE"), 1, HY_MAX_RANKS, &hy_job.size) ||
      !hy_wire_number(getenv("PMI_RANK"), 0, hy_job.size - 1, &hy_job.rank))
    return hy_fail(MPI_ERR_OTHER, "PMI_FD is set, but PMI_RANK and PMI_SIZE do not name a rank of a job");
  return name != NULL && call_mpirun(name, taken) ? MPI_SUCCESS : inherit(fd);
}
