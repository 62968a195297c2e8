#include "tools/mpirun/agent/agent.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "runtime/base/system/clock.h"
#include "tools/mpirun/agent/branches.h"
#include "tools/mpirun/agent/foreign.h"
#include "tools/mpirun/agent/pmix.h"
#include "tools/mpirun/agent/ranks.h"
#include "tools/mpirun/agent/stacks.h"
#include "tools/mpirun/process.h"

enum {
  TICK_MS = 1000,
  GRACE_MS = 1500,         /* for ranks to act on a signal, and for their children to finish writing */
  BACKLOG_BYTES = 1 << 20, /* with this much waiting for the parent, nothing more is read from below */
  OWN_WATCHES = 3,
  SPARE_DESCRIPTORS = 32, /* for the agent itself, and as many again for a PMIx server */
};

hy_agent_state hy_agent;

static struct {
  int signals;
  bool killing;
  int held_signal;     /* that is to end the ranks, once their stacks have been read */
  bool patient;        /* the ranks have the time to checkpoint */
  int64_t deadline_ms; /* of the grace period, or 0 */
  int silent_ticks;    /* counted, not timed, so that a suspended job loses no host */
  bool remote;         /* the parent is on another host */
  struct pollfd *watches;
} self;

void hy_agent_fail(int status, const char *format, ...) {
  char reason[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  if (!hy_agent.ending) hy_channel_send_text(&hy_agent.parent, HY_FRAME_FAILURE, -1, status, reason);
}

static void hurry(void) {
  self.patient = false;
  self.deadline_ms = hy_min(self.deadline_ms, hy_clock_ms() + GRACE_MS);
  hy_branches_send((hy_frame){.type = HY_FRAME_END, .value = SIGKILL});
}

/* The grace period starts with the signal. */
static void pass_held_signal(void) {
  if (self.held_signal == 0 || hy_stacks_are_due()) return;
  self.deadline_ms = hy_clock_ms() + (self.patient ? 1000 * (int64_t)hy_agent.plan.grace_s : GRACE_MS);
  hy_ranks_signal(self.held_signal);
  hy_ranks_signal(SIGCONT);
  self.held_signal = 0;
}

static void end_job(int signal_number, bool patient) {
  if (self.patient && signal_number == SIGKILL) hurry();
  if (self.killing) return;
  hy_agent.ending = true;
  self.killing = signal_number != 0;
  self.patient = patient;
  self.held_signal = signal_number;
  self.deadline_ms = self.killing ? 0 : hy_clock_ms() + GRACE_MS;
  hy_branches_send((hy_frame){.type = HY_FRAME_END, .rank = patient, .value = signal_number});
  pass_held_signal();
}

static void lose_parent(void) {
  hy_channel_close(&hy_agent.parent);
  end_job(self.killing ? SIGKILL : SIGTERM, false);
}

/* How many ranks this agent has descriptors for. One PMIx server must hold a connection to each of a host's.
 */
static int find_capacity(int branches) {
  bool serves_pmix = hy_foreign_may_be_kept();
  if (serves_pmix) hy_process_raise_file_limit();
  int descriptors = hy_process_file_limit() - SPARE_DESCRIPTORS * (1 + serves_pmix);
  int each = HY_RANK_DESCRIPTORS + (strcmp(hy_agent.plan.readers, "0") != 0) + serves_pmix;
  return (int)hy_max(descriptors / each - branches, 1);
}

/* Other hosts come first, so that they start while this one does. */
static void start_job(const hy_frame *frame) {
  hy_bytes_append(&hy_agent.encoded_plan, frame->data, frame->bytes);
  hy_bytes reader = hy_agent.encoded_plan;
  if (!hy_plan_decode(&hy_agent.arena, &reader, &hy_agent.plan)) {
    lose_parent();
    return;
  }
  hy_agent.host = frame->rank;
  hy_agent.host_name = hy_agent.plan.hosts.items[hy_agent.host];
  int first = frame->value;
  self.remote = first == 0 && hy_agent.host > 0;
  int branches = first == 0 ? hy_branches_start_hosts() : 0;

  int capacity = find_capacity(branches);
  if (hy_ranks_prepare(first, capacity)) hy_branches_start_helper(first + capacity);
  self.watches = hy_arena_allocate(
      &hy_agent.arena, (OWN_WATCHES + hy_branches_watches() + hy_ranks_watches()) * sizeof *self.watches);
  hy_ranks_start();
}

static void obey(const hy_frame *frame) {
  if (frame->type == HY_FRAME_PLAN) {
    start_job(frame);
  } else if (frame->type == HY_FRAME_END) {
    end_job(frame->value, frame->rank != 0);
  } else if (frame->type != HY_FRAME_BEAT) {
    hy_branches_send(*frame);
    if (frame->type == HY_FRAME_FIND_STACKS) hy_stacks_find(frame);
    hy_ranks_obey(frame);
  }
}

static void hear_parent(void) {
  self.silent_ticks = 0;
  bool closed = hy_bytes_read(&hy_agent.parent.received, hy_agent.parent.in) < 0;
  for (hy_frame frame; hy_channel_take(&hy_agent.parent, &frame);) obey(&frame);
  if (closed) lose_parent();
}

static void take_signals(void) {
  for (int number = 0; (number = hy_process_next_signal(self.signals)) != 0;) {
    if (number != SIGINT && number != SIGTERM && number != SIGHUP) continue;
    hy_agent_fail(128 + number, "the job's agent on %s got signal %d (%s)", hy_agent.host_name, number,
                  strsignal(number));
    end_job(SIGTERM, number == SIGTERM);
  }
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    hy_stacks_notice(pid, status);
    if (WIFSTOPPED(status)) continue;
    hy_ranks_reap(pid, status);
    hy_branches_reap(pid, status);
  }
}

static void tick(bool reading) {
  if (hy_agent.host > 0) hy_channel_send(&hy_agent.parent, (hy_frame){.type = HY_FRAME_BEAT});
  hy_branches_tick(reading);
  hy_ranks_tick();
  hy_stacks_tick();
  if (self.remote && ++self.silent_ticks > hy_agent.plan.host_timeout_s) lose_parent();
}

/* After a clean end, whatever the ranks left running may stay; we only wait a little for its output. */
static bool finished(void) {
  if (!hy_agent.ending || self.held_signal != 0) return false;
  bool late = hy_clock_ms() >= self.deadline_ms;
  if (late && self.deadline_ms > 0 && self.killing) hy_ranks_signal(SIGKILL);
  if (late) self.deadline_ms = 0;
  if (hy_ranks_running() || (self.patient && !late && hy_ranks_have_survivors()) || !hy_branches_done())
    return false;
  if (self.killing) hy_process_kill_descendants();
  return hy_ranks_drain(late || self.killing);
}

int hy_agent_run(int in, int out, bool shares_input) {
  struct pollfd own_watches[OWN_WATCHES];
  self.watches = own_watches;
  self.signals = hy_process_supervise();
  hy_agent.shares_input = shares_input;
  hy_channel_open(&hy_agent.parent, in, out);
  for (int64_t tick_ms = hy_clock_ms() + TICK_MS;;) {
    struct pollfd *watches = self.watches, *below = watches + OWN_WATCHES;
    struct pollfd *ranks = below + hy_branches_watches();
    int count = OWN_WATCHES + hy_branches_watches() + hy_ranks_watches();
    bool done = finished();
    hy_channel_watch(&hy_agent.parent, true, watches);
    if (done && hy_bytes_size(&hy_agent.parent.unsent) == 0) break;
    bool reading = hy_bytes_size(&hy_agent.parent.unsent) < BACKLOG_BYTES;
    watches[2] = (struct pollfd){self.signals, POLLIN, 0};
    hy_branches_watch(below, reading);
    hy_ranks_watch(ranks, reading);
    int64_t wake_ms = self.deadline_ms > 0 ? hy_min(self.deadline_ms, tick_ms) : tick_ms;
    hy_process_poll(watches, count, (int)hy_max(wake_ms - hy_clock_ms(), 0));

    if (watches[2].revents != 0) take_signals();
    hy_ranks_serve(ranks);
    hy_branches_serve(below);
    if (watches[0].revents != 0) hear_parent();
    if (hy_clock_ms() >= tick_ms) {
      tick_ms = hy_clock_ms() + TICK_MS;
      tick(reading);
    }
    pass_held_signal();
  }
  self.watches = NULL;
  hy_pmix_stop();
  return 0;
}
