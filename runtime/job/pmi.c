/* The client of PMI-1, which our mpirun, Hydra and Slurm's pmi2 plug-in serve. */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/launcher.h"
#include "runtime/job/wire.h"

/* Slurm reads a request in one piece of at most 1,024 bytes, so values go in parts. */
enum { PART_BYTES = 320, ABORT_PATIENCE_MS = 1000 };

static struct {
  int fd;
  char store[257];
  hy_bytes received, request;
  hy_wire_message reply; /* points into `received` */
  bool fenced;
} pmi = {.fd = -1};

static int lost(void) { return hy_fail(MPI_ERR_OTHER, "the launcher has closed its connection"); }

static bool ready(short events, int timeout_ms) {
  return poll(&(struct pollfd){pmi.fd, events, 0}, 1, timeout_ms) > 0;
}

/* Takes one line into pmi.reply. */
static int receive(void) {
  char *line = NULL;
  while ((line = hy_bytes_take_line(&pmi.received)) == NULL) {
    ssize_t moved = hy_bytes_read(&pmi.received, pmi.fd);
    if (moved < 0 || hy_bytes_size(&pmi.received) > HY_WIRE_MAX_LINE) return lost();
    if (moved == 0) ready(POLLIN, -1);
  }
  hy_wire_split(line, &pmi.reply);
  pmi.fenced |= hy_wire_is(&pmi.reply, "barrier_out");
  return MPI_SUCCESS;
}

static int send_request(void) {
  hy_bytes_append(&pmi.request, "\n", 1);
  while (hy_bytes_size(&pmi.request) > 0) {
    ssize_t moved = hy_bytes_write(&pmi.request, pmi.fd);
    if (moved < 0) return lost();
    if (moved == 0) ready(POLLOUT, -1);
  }
  return MPI_SUCCESS;
}

static const char *field(const char *key) { return hy_wire_field(&pmi.reply, key); }

/* Sends pmi.request, ended by `tail`, and waits for its reply. A fence may end meanwhile. */
static int ask(const char *tail) {
  hy_bytes_format(&pmi.request, "%s", tail);
  int err = send_request();
  while (err == MPI_SUCCESS && (err = receive()) == MPI_SUCCESS && hy_wire_is(&pmi.reply, "barrier_out")) {
  }
  if (err != MPI_SUCCESS || *field("rc") == '\0' || strcmp(field("rc"), "0") == 0) return err;
  return hy_fail(MPI_ERR_OTHER, "the launcher answered %s with error %s %s", field("cmd"), field("rc"),
                 field("msg"));
}

static int adopt_descriptor(void) {
  const char *number = getenv("PMI_FD");
  int fd = -1;
  struct stat status;
  if (!hy_wire_number(number, 0, INT_MAX, &fd) || fstat(fd, &status) != 0 || !S_ISSOCK(status.st_mode))
    return hy_fail(MPI_ERR_OTHER,
                   "PMI_FD is \"%.32s\", which is no open socket; a wrapper between the launcher and this "
                   "program must leave that descriptor open",
                   number);
  if (!hy_wire_number(getenv("PMI_SIZE"), 1, HY_MAX_RANKS, &hy_job.size) ||
      !hy_wire_number(getenv("PMI_RANK"), 0, hy_job.size - 1, &hy_job.rank))
    return hy_fail(MPI_ERR_OTHER, "PMI_FD is set, but PMI_RANK and PMI_SIZE do not name a rank of a job");
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  pmi.fd = fd;
  return MPI_SUCCESS;
}

static int start(hy_bytes *name) {
  int err = adopt_descriptor();
  if (err == MPI_SUCCESS) err = ask("cmd=init pmi_version=1 pmi_subversion=1");
  if (err == MPI_SUCCESS) err = ask("cmd=get_my_kvsname");
  if (err != MPI_SUCCESS) return err;
  snprintf(pmi.store, sizeof pmi.store, "%s", field("kvsname"));
  hy_bytes_format(name, "%s", pmi.store);
  if (ask("cmd=get_appnum") == MPI_SUCCESS) hy_wire_number(field("appnum"), 0, INT_MAX, &hy_job.appnum);
  if (ask("cmd=get_universe_size") == MPI_SUCCESS)
    hy_wire_number(field("size"), 1, INT_MAX, &hy_job.universe_size);
  return MPI_SUCCESS;
}

static bool locate(int *hosts) {
  hy_bytes_format(&pmi.request, "cmd=get kvsname=%s key=PMI_process_mapping", pmi.store);
  return ask("") == MPI_SUCCESS && hy_wire_parse_mapping(field("value"), hy_job.size, hosts);
}

/* Each part starts with '+' if another follows, and with '.' if it is the last. */
static int put(const char *key, const void *data, size_t bytes) {
  int err = MPI_SUCCESS;
  for (size_t done = 0; err == MPI_SUCCESS && (done == 0 || done < bytes); done += PART_BYTES) {
    hy_bytes_format(&pmi.request, "cmd=put kvsname=%s key=%s-%d-%zu value=%c", pmi.store, key, hy_job.rank,
                    done / PART_BYTES, bytes - done > PART_BYTES ? '+' : '.');
    if (bytes > 0) hy_wire_encode(&pmi.request, (const char *)data + done, hy_min(bytes - done, PART_BYTES));
    err = ask("");
  }
  return err;
}

static int get(int rank, const char *key, hy_bytes *value) {
  for (int part = 0; part == 0 || *field("value") == '+'; part++) {
    hy_bytes_format(&pmi.request, "cmd=get kvsname=%s key=%s-%d-%d", pmi.store, key, rank, part);
    if (ask("") != MPI_SUCCESS || *field("value") == '\0' || !hy_wire_decode(value, field("value") + 1))
      return hy_fail(MPI_ERR_OTHER, "the launcher did not give rank %d's \"%s\"", rank, key);
  }
  return MPI_SUCCESS;
}

static int fence(void (*idle)(void)) {
  pmi.fenced = false;
  hy_bytes_format(&pmi.request, "cmd=barrier_in");
  int err = send_request();
  while (err == MPI_SUCCESS && !pmi.fenced) {
    if (idle == NULL || hy_bytes_size(&pmi.received) > 0 || ready(POLLIN, 0))
      err = receive();
    else
      idle();
  }
  return err;
}

static void finish(void) { ask("cmd=finalize"); }

/* Any thread may come here at any time, so it shares no buffer. Hydra needs a moment to note the status. */
static void abort_job(int status) {
  hy_bytes line = {0};
  hy_bytes_format(&line, "cmd=abort exitcode=%d\n", status);
  if (pmi.fd >= 0 && hy_bytes_write(&line, pmi.fd) > 0) ready(POLLIN, ABORT_PATIENCE_MS);
  hy_bytes_free(&line);
}

const hy_launcher hy_launcher_pmi = {start, locate, put, fence, get, finish, abort_job};
