#include "tools/mpirun/agent/branches.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "config.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/plan/slurm.h"
#include "tools/mpirun/process.h"

enum { FAN_OUT = 16, WATCHES = 3, COMPLAINT_BYTES = 1024, ENDING_TICKS = 2 };

typedef struct branch {
  int host;
  pid_t pid; /* of the remote shell or helper; 0 once reaped */
  int wait_status;
  hy_channel channel;
  int errors;
  hy_bytes complaint; /* the end of its standard error */
  bool greeted, has_reader;
  int silent_ticks;
} branch;

static branch branches[FAN_OUT + 1];
static int count;

static const char *name_of(const branch *b) { return hy_agent.plan.hosts.items[b->host]; }

/* For any login shell: sh, csh and fish agree on single quotes, and on a backslash outside them. */
static const char *remote_command(void) {
  hy_bytes command = {0};
  hy_bytes_format(&command, "exec '");
  for (const char *letter = hy_agent.plan.executable; *letter != '\0'; letter++)
    hy_bytes_format(&command, strchr("'\\!", *letter) != NULL ? "'\\%c'" : "%c", *letter);
  hy_bytes_format(&command, "' " HY_AGENT_FLAG);
  return hy_bytes_front(&command);
}

static __attribute__((noreturn)) void run_agent(int host) {
  const hy_plan *plan = &hy_agent.plan;
  hy_arena *arena = &hy_agent.arena;
  hy_words command = {0};
  if (host != hy_agent.host && plan->remote_shell.count > 0) {
    for (int i = 0; i < plan->remote_shell.count; i++)
      hy_words_add(arena, &command, plan->remote_shell.items[i]);
    hy_words_add(arena, &command, plan->hosts.items[host]);
    hy_words_add(arena, &command, remote_command());
  } else {
    if (host != hy_agent.host) hy_slurm_add_srun(arena, plan, host, &command);
    hy_words_add(arena, &command, plan->executable);
    hy_words_add(arena, &command, HY_AGENT_FLAG);
  }
  hy_process_restore_file_limit();
  execvp(command.items[0], (char *const *)command.items);
  dprintf(STDERR_FILENO, "cannot run %s: %m\n", command.items[0]);
  _exit(127);
}

/* Whether a rank on this host, or on one below it, reads the standard input. */
static bool leads_to_reader(int host) {
  const hy_plan *plan = &hy_agent.plan;
  for (int rank = 0; rank < plan->size; rank++) {
    int above = plan->host_of[rank];
    while (above > host && host != hy_agent.host) above = (above - 1) / FAN_OUT;
    if (above == host && hy_text_has_rank(plan->readers, rank) == 1) return true;
  }
  return false;
}

static void start(int host, int first) {
  int ends[2] = {-1, -1}, errors[2] = {-1, -1};
  pid_t pid = -1;
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && pipe2(errors, O_CLOEXEC) == 0)
    pid = hy_process_fork((int[]){ends[1], ends[1], errors[1]}, SIGTERM);
  if (pid == 0) run_agent(host);
  if (pid < 0) {
    hy_agent_fail(1, "cannot start a process on %s: %m", hy_agent.host_name);
    return;
  }
  close(ends[1]);
  close(errors[1]);
  fcntl(errors[0], F_SETFL, O_NONBLOCK);
  branch *b = &branches[count++];
  *b = (branch){.host = host, .pid = pid, .errors = errors[0], .has_reader = leads_to_reader(host)};
  hy_channel_open(&b->channel, ends[0], ends[0]);
  const hy_bytes *plan = &hy_agent.encoded_plan;
  hy_channel_send(&b->channel,
                  (hy_frame){HY_FRAME_PLAN, host, first, hy_bytes_size(plan), hy_bytes_front(plan)});
  hy_bytes_write(&b->channel.unsent, b->channel.out);
}

int hy_branches_start_hosts(void) {
  int first = hy_agent.host * FAN_OUT + 1;
  for (int host = first; host < first + FAN_OUT && host < hy_agent.plan.hosts.count; host++) start(host, 0);
  return count;
}

void hy_branches_start_helper(int first) { start(hy_agent.host, first); }

static void cut(branch *b) {
  if (b->pid > 0) kill(-b->pid, SIGKILL);
  hy_channel_close(&b->channel);
}

void hy_branches_send(hy_frame frame) {
  for (branch *b = branches; b < branches + count; b++) {
    if (frame.type == HY_FRAME_INPUT && !b->has_reader) continue;
    hy_channel_send(&b->channel, frame);
    if (frame.type != HY_FRAME_END) continue;
    b->silent_ticks = 0;
    if (!b->greeted) cut(b);
  }
}

int hy_branches_watches(void) { return count * WATCHES; }

void hy_branches_watch(struct pollfd *entries, bool reading) {
  for (branch *b = branches; b < branches + count; b++, entries += WATCHES) {
    hy_channel_watch(&b->channel, reading, entries);
    entries[2] = (struct pollfd){b->errors, POLLIN, 0};
  }
}

static void read_complaint(branch *b) {
  if (hy_bytes_read(&b->complaint, b->errors) < 0) hy_process_close(&b->errors);
  hy_bytes_consume(&b->complaint, hy_max((int64_t)hy_bytes_size(&b->complaint) - COMPLAINT_BYTES, 0));
}

static void report_loss(branch *b, const char *cause) {
  read_complaint(b);
  hy_bytes said = {0};
  hy_bytes_append(&b->complaint, "\n", 1);
  for (char *line = NULL; (line = hy_bytes_take_line(&b->complaint)) != NULL;) {
    int length = (int)strcspn(line, "\r");
    if (length > 0) hy_bytes_format(&said, "%s%.*s", hy_bytes_size(&said) == 0 ? ": " : "; ", length, line);
  }
  hy_agent_fail(1, "%s host %s: %s%s", b->greeted ? "lost" : "cannot start ranks on", name_of(b), cause,
                hy_bytes_front(&said));
  hy_bytes_free(&said);
}

/* Both the channel and the process end, in either order. The later one has the whole story. */
static void notice_end(branch *b) {
  if (b->pid != 0 || b->channel.in >= 0) return;
  const hy_words *shell = &hy_agent.plan.remote_shell;
  const char *program = b->host == hy_agent.host ? "its agent" : shell->count > 0 ? shell->items[0] : "srun";
  report_loss(b, hy_arena_format(&hy_agent.arena, "%s %s", program, hy_process_describe(b->wait_status)));
}

static void await_greeting(branch *b) {
  for (char *line = NULL; !b->greeted && (line = hy_bytes_take_line(&b->channel.received)) != NULL;) {
    b->greeted = strcmp(line, HY_AGENT_GREETING) == 0;
    if (!b->greeted && hy_text_starts(line, "halyard-agent "))
      hy_agent_fail(1, "host %s has %.40s, and this host has version " HY_VERSION, name_of(b), line);
  }
}

static void hear(branch *b) {
  bool closed = hy_bytes_read(&b->channel.received, b->channel.in) < 0;
  await_greeting(b);
  if (b->greeted) b->silent_ticks = 0;
  for (hy_frame frame; b->greeted && hy_channel_take(&b->channel, &frame);)
    if (frame.type != HY_FRAME_BEAT) hy_channel_send(&hy_agent.parent, frame);
  if (!closed) return;
  hy_channel_close(&b->channel);
  notice_end(b);
}

void hy_branches_serve(const struct pollfd *entries) {
  for (branch *b = branches; b < branches + count; b++, entries += WATCHES) {
    if (entries[2].revents != 0) read_complaint(b);
    if (entries[0].revents != 0 && b->channel.in >= 0) hear(b);
  }
}

void hy_branches_reap(pid_t pid, int wait_status) {
  for (branch *b = branches; b < branches + count; b++) {
    if (b->pid != pid) continue;
    b->pid = 0;
    b->wait_status = wait_status;
    notice_end(b);
  }
}

static bool is_done(const branch *b) { return b->pid == 0 && b->channel.in < 0; }

/* Slurm may take any time to make a step, and srun fails by itself if it cannot. */
static void mention_slow_step(const branch *b) {
  hy_channel_send_text(
      &hy_agent.parent, HY_FRAME_OUTPUT, -1, STDERR_FILENO,
      hy_arena_format(&hy_agent.arena, "halyard: still waiting for Slurm to start a step on %s\n",
                      name_of(b)));
}

void hy_branches_tick(bool reading) {
  int patience = hy_agent.ending ? ENDING_TICKS : hy_agent.plan.host_timeout_s;
  for (branch *b = branches; b < branches + count; b++) {
    if (is_done(b) || b->host == hy_agent.host) continue;
    hy_channel_send(&b->channel, (hy_frame){.type = HY_FRAME_BEAT});
    if (!reading || ++b->silent_ticks <= patience) continue;
    if (!b->greeted && !hy_agent.ending && hy_agent.plan.remote_shell.count == 0) {
      if (b->silent_ticks == patience + 1) mention_slow_step(b);
      continue;
    }
    report_loss(b, hy_arena_format(&hy_agent.arena, "no answer for %d s", patience));
    cut(b);
  }
}

bool hy_branches_done(void) {
  for (const branch *b = branches; b < branches + count; b++)
    if (!is_done(b)) return false;
  return true;
}
