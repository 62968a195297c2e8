#include "tools/mpirun/agent/ranks.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/exec.h"
#include "tools/mpirun/agent/foreign.h"
#include "tools/mpirun/agent/pmix.h"
#include "tools/mpirun/agent/server.h"
#include "tools/mpirun/process.h"

enum { WATCHES = 4, HOST_WATCHES = HY_SERVER_WATCHES + 1 };

typedef struct rank_process {
  pid_t pid;             /* also its process group; 0 once reaped */
  pid_t signalled_group; /* once it has been signalled */
  hy_client *client;
  int input; /* -1 unless it reads from the front */
  hy_bytes unsent_input;
  int streams[2];
  int lifeline;
  int deserted_ticks; /* since its MPI program vanished */
} rank_process;

static struct {
  hy_host_ranks host;
  int first, count, running;
  rank_process *ranks;
  hy_client *clients;
  int lifeline[2]; /* a pipe that carries nothing, and closes when this agent dies */
} own;

bool hy_ranks_prepare(int first, int capacity) {
  const hy_plan *plan = &hy_agent.plan;
  hy_host_ranks *host = &own.host;
  for (int rank = 0; rank < plan->size; rank++) {
    if (plan->host_of[rank] != hy_agent.host) continue;
    host->ranks = hy_arena_grow(&hy_agent.arena, host->ranks, host->count, sizeof *host->ranks);
    host->ranks[host->count++] = rank;
  }
  own.first = first;
  own.count = (int)hy_min(host->count - first, capacity);
  own.ranks = hy_arena_allocate(&hy_agent.arena, own.count * sizeof *own.ranks);
  own.clients = hy_arena_allocate(&hy_agent.arena, own.count * sizeof *own.clients);
  for (int i = 0; i < own.count; i++) {
    own.clients[i] = (hy_client){.rank = host->ranks[first + i], .fd = -1};
    own.ranks[i] = (rank_process){.client = &own.clients[i], .input = -1, .streams = {-1, -1}};
  }
  return first + own.count < host->count;
}

static int report_placement(void) {
  const hy_plan *plan = &hy_agent.plan;
  int err = MPI_SUCCESS;
  if (plan->svg != NULL && own.host.ranks[0] == 0)
    err = hy_placement_draw(own.host.placement, hy_agent.host_name, own.host.ranks, plan->svg);
  if (err != MPI_SUCCESS || plan->bindings_stream == 0) return err;
  char *text = NULL;
  size_t length = 0;
  FILE *out = open_memstream(&text, &length);
  if (out == NULL) return hy_fail_memory("the report");
  err = hy_placement_print(own.host.placement, hy_agent.host_name, own.host.ranks, out);
  fclose(out);
  hy_channel_send_text(&hy_agent.parent, HY_FRAME_OUTPUT, -1, plan->bindings_stream, text);
  free(text);
  return err;
}

static int place(void) {
  int err =
      hy_plan_place(&hy_agent.arena, &hy_agent.plan, own.host.ranks, own.host.count, &own.host.placement);
  return err == MPI_SUCCESS && own.first == 0 ? report_placement() : err;
}

/* The child's end of its standard input: /dev/null, except for the readers. */
static int open_input(rank_process *r) {
  if (hy_text_has_rank(hy_agent.plan.readers, r->client->rank) != 1)
    return open("/dev/null", O_RDONLY | O_CLOEXEC);
  if (hy_agent.shares_input) return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return -1;
  r->input = ends[1];
  fcntl(r->input, F_SETFL, O_NONBLOCK);
  hy_channel_send(&hy_agent.parent, (hy_frame){.type = HY_FRAME_INPUT_TAKEN});
  return ends[0];
}

/* If the agent is killed, the parent-death signal reaches only the process that it started. A lifeline has
 * the kernel kill the whole process group, and so a program behind a wrapper. Each rank needs its own open
 * file. */
static int open_lifeline(void) {
  char path[32];
  snprintf(path, sizeof path, "/proc/self/fd/%d", own.lifeline[0]);
  return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void arm_lifeline(int fd) {
  fcntl(fd, F_SETFD, 0);
  fcntl(fd, F_SETOWN, -getpid());
  fcntl(fd, F_SETSIG, SIGKILL);
  fcntl(fd, F_SETFL, O_ASYNC | O_NONBLOCK);
}

static int start(int index) {
  rank_process *r = &own.ranks[index];
  int input = open_input(r), lifeline = open_lifeline(), pmi[2], out[2], err[2];
  pid_t pid = -1;
  if (input >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pmi) == 0 &&
      pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0)
    pid = hy_process_fork((int[]){input, out[1], err[1]}, SIGKILL);
  if (pid == 0) {
    arm_lifeline(lifeline);
    hy_exec_rank(&own.host, own.first + index, pmi[1]);
  }
  if (pid < 0) return hy_fail(MPI_ERR_OTHER, "cannot start rank %d: %m", r->client->rank);
  *r = (rank_process){
      .pid = pid, .client = r->client, .input = r->input, .streams = {out[0], err[0]}, .lifeline = lifeline};
  r->client->fd = pmi[0];
  own.running++;
  close(input);
  const int *pairs[] = {pmi, out, err};
  for (size_t i = 0; i < HY_LENGTH(pairs); i++) {
    fcntl(pairs[i][0], F_SETFL, O_NONBLOCK);
    close(pairs[i][1]);
  }
  return MPI_SUCCESS;
}

static void report_exit(const rank_process *r, int wait_status) {
  hy_channel_send(&hy_agent.parent,
                  (hy_frame){.type = HY_FRAME_EXIT, .rank = r->client->rank, .value = wait_status});
}

/* A kept MPICH needs no PMIx, so the job goes on without it. A program that needs it fails in MPI_Init. */
static int start_pmix(void) {
  if (own.count == own.host.count) return hy_pmix_start(own.host.ranks, own.count);
  hy_channel_send_text(
      &hy_agent.parent, HY_FRAME_OUTPUT, -1, STDERR_FILENO,
      hy_arena_format(
          &hy_agent.arena,
          "halyard: warning: a kept Open MPI cannot start %d ranks on %s, because the hard limit of %d "
          "open files is too low for PMIx (ulimit -n)\n",
          own.host.count, hy_agent.host_name, hy_process_file_limit()));
  return MPI_SUCCESS;
}

void hy_ranks_start(void) {
  if (own.count == 0) return;
  own.host.socket = hy_server_start(own.clients, own.count);
  bool opened = own.host.socket != NULL && pipe2(own.lifeline, O_CLOEXEC) == 0;
  int err = opened ? place() : hy_fail(MPI_ERR_OTHER, "cannot make a local socket or pipe: %m");
  if (err == MPI_SUCCESS && own.first == 0 && hy_foreign_may_be_kept()) err = start_pmix();
  for (int i = 0; i < own.count && err == MPI_SUCCESS; i++) err = start(i);
  if (err != MPI_SUCCESS)
    hy_agent_fail(1, "on %s: %s", hy_agent.host_name, hy_text_cause(&hy_agent.arena, err));
}

void hy_ranks_signal(int number) {
  /* Until the job ends, Ctrl-C is for the debuggers. */
  const char *ranks =
      number == SIGINT && !hy_agent.ending && hy_agent.plan.debugged != NULL ? hy_agent.plan.debugged : "all";
  for (int i = 0; i < own.count; i++) {
    pid_t pid = hy_text_has_rank(ranks, own.clients[i].rank) == 1 ? own.ranks[i].pid : 0;
    if (pid > 0 && kill(-pid, number) != 0) kill(pid, number);
    own.ranks[i].signalled_group = pid;
  }
}

pid_t hy_ranks_process_of(int rank) {
  for (const rank_process *r = own.ranks; r < own.ranks + own.count; r++)
    if (r->client->rank == rank) return r->pid;
  return -1;
}

bool hy_ranks_have_survivors(void) {
  for (const rank_process *r = own.ranks; r < own.ranks + own.count; r++)
    if (r->signalled_group > 0 && kill(-r->signalled_group, 0) == 0) return true;
  return false;
}

/* The front sends the next piece when all readers have taken this one, so one that does not read holds up
 * nothing but the input. */
static void feed_input(rank_process *r) {
  bool closed = hy_bytes_write(&r->unsent_input, r->input) < 0;
  if (closed) hy_process_close(&r->input);
  if (closed || hy_bytes_size(&r->unsent_input) == 0)
    hy_channel_send(&hy_agent.parent, (hy_frame){.type = HY_FRAME_INPUT_TAKEN, .value = closed});
}

void hy_ranks_obey(const hy_frame *frame) {
  if (frame->type == HY_FRAME_SIGNAL) hy_ranks_signal(frame->value);
  if (frame->type == HY_FRAME_FENCE) hy_server_learn(frame->data);
  if (frame->type == HY_FRAME_FENCE && hy_pmix_end_fence()) return;
  for (rank_process *r = own.ranks; r < own.ranks + own.count; r++) {
    if (frame->type == HY_FRAME_INPUT && r->input >= 0) {
      hy_bytes_append(&r->unsent_input, frame->data, frame->bytes);
      if (frame->bytes == 0) hy_process_close(&r->input);
    }
    if (frame->type == HY_FRAME_FENCE) hy_server_reply(r->client, "cmd=barrier_out rc=0");
    if (frame->type == HY_FRAME_REPLY && frame->rank == r->client->rank)
      hy_server_reply(r->client, frame->data);
  }
}

int hy_ranks_watches(void) { return own.count > 0 ? HOST_WATCHES + own.count * WATCHES : 0; }

void hy_ranks_watch(struct pollfd *entries, bool reading) {
  if (own.count == 0) return;
  hy_server_watch(entries);
  entries[HY_SERVER_WATCHES] = (struct pollfd){hy_pmix_events(), POLLIN, 0};
  entries += HOST_WATCHES;
  for (const rank_process *r = own.ranks; r < own.ranks + own.count; r++) {
    *entries++ = (struct pollfd){r->client->fd, hy_bytes_size(&r->client->unsent) > 0 ? POLLOUT : POLLIN, 0};
    for (int i = 0; i < 2; i++) *entries++ = (struct pollfd){reading ? r->streams[i] : -1, POLLIN, 0};
    *entries++ = (struct pollfd){hy_bytes_size(&r->unsent_input) > 0 ? r->input : -1, POLLOUT, 0};
  }
}

static ssize_t pass_output(rank_process *r, int stream) {
  static hy_bytes piece;
  ssize_t moved = hy_bytes_read(&piece, r->streams[stream]);
  if (moved < 0) hy_process_close(&r->streams[stream]);
  if (moved <= 0) return moved;
  hy_channel_send(&hy_agent.parent,
                  (hy_frame){HY_FRAME_OUTPUT, r->client->rank, stream + 1, moved, hy_bytes_front(&piece)});
  hy_bytes_consume(&piece, moved);
  return moved;
}

/* Passes on what the rank has written so far, and no more: a child of it may write without end. */
static void pass_all_output(rank_process *r) {
  for (int i = 0; i < 2; i++) {
    int waiting = 0;
    if (r->streams[i] < 0 || ioctl(r->streams[i], FIONREAD, &waiting) != 0) continue;
    for (ssize_t moved = 0; waiting >= 0 && (moved = pass_output(r, i)) > 0;) waiting -= (int)moved;
  }
}

void hy_ranks_serve(const struct pollfd *entries) {
  if (own.count == 0) return;
  hy_server_admit(entries);
  if (entries[HY_SERVER_WATCHES].revents != 0) hy_pmix_serve();
  entries += HOST_WATCHES;
  for (rank_process *r = own.ranks; r < own.ranks + own.count; r++, entries += WATCHES) {
    for (int i = 0; i < 2; i++)
      if (entries[1 + i].revents != 0 && r->streams[i] >= 0) pass_output(r, i);
    if (entries[3].revents != 0) feed_input(r);
    if (entries[0].revents != 0) hy_server_serve(r->client);
  }
}

/* What a rank said before it left goes up first, so the front knows whether it had finalized or aborted. */
void hy_ranks_reap(pid_t pid, int wait_status) {
  for (rank_process *r = own.ranks; r < own.ranks + own.count; r++) {
    if (r->pid != pid) continue;
    r->pid = 0;
    own.running--;
    fcntl(r->lifeline, F_SETFL, O_NONBLOCK); /* disarms it, for what the rank has left running */
    hy_process_close(&r->lifeline);
    pass_all_output(r);
    while (hy_server_serve(r->client)) {
    }
    report_exit(r, wait_status);
    hy_pmix_note_exit((int)(r - own.ranks));
  }
}

/* A wrapper may outlive its MPI program. If it exits soon, its status makes the better report. */
void hy_ranks_tick(void) {
  for (rank_process *r = own.ranks; r < own.ranks + own.count; r++)
    if (r->pid != 0 && r->client->initialized && !r->client->idle && r->client->fd < 0 &&
        ++r->deserted_ticks == 2)
      hy_agent_fail(1, "rank %d on %s ended without calling MPI_Finalize", r->client->rank,
                    hy_agent.host_name);
}

bool hy_ranks_running(void) { return own.running > 0; }

bool hy_ranks_drain(bool now) {
  for (rank_process *r = own.ranks; r < own.ranks + own.count; r++) {
    if (now) pass_all_output(r);
    for (int i = 0; i < 2; i++) {
      if (now) hy_process_close(&r->streams[i]);
      if (r->streams[i] >= 0) return false;
    }
  }
  return true;
}
