#include "tools/mpirun/front/front.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/front/events.h"
#include "tools/mpirun/front/guest.h"
#include "tools/mpirun/front/report.h"
#include "tools/mpirun/process.h"

enum { TIMED_OUT = 124, STUCK_OUTPUT_MS = 2000, BACKGROUND_CHECK_MS = 250, OWN_WATCHES = 3 };

hy_front_state hy_front;

static struct {
  int signals;
  int status;
  char message[2304];
  hy_bytes failures; /* where they happened, to follow the message */
  bool killing;
  bool report_due;     /* signals are also taken in the middle of writing, where it cannot be printed */
  bool hurried;        /* by a signal or the time limit, so output that nobody takes is dropped */
  bool patient;        /* the ranks get the time to checkpoint */
  int readers;         /* that take the standard input */
  int busy_readers;    /* that are not ready for its next piece */
  bool agent_died;     /* and so may have left processes behind */
  int64_t deadline_ms; /* of --timeout, or 0 */
  int run_count;
  hy_run *first;
} self;

static void send_now(hy_run *run, hy_frame_type type, int value) {
  hy_channel_send(&run->channel, (hy_frame){.type = type, .rank = self.patient, .value = value});
  hy_bytes_write(&run->channel.unsent, run->channel.out);
}

void hy_front_end(hy_run *run, int signal_number) {
  run->ending = true;
  send_now(run, HY_FRAME_END, signal_number);
}

void hy_front_fail(int status, int signal_number, const char *format, ...) {
  if (self.status == 0) {
    self.status = status;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self.message, sizeof self.message, format, arguments);
    va_end(arguments);
  }
  if (signal_number == 0 || self.killing) return;
  self.killing = true;
  for (hy_run *run = hy_front.runs; run != NULL; run = run->next) hy_front_end(run, signal_number);
}

/* The agent needs no exec, but it must not hold other jobs' channels. A terminal is read by the front alone.
 */
static int start_agent(hy_run *run) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
      (run->agent = hy_process_fork((int[]){-1, -1, -1}, 0)) < 0)
    return hy_fail(MPI_ERR_OTHER, "cannot start a process: %m");
  if (run->agent == 0) {
    close(ends[0]);
    close(self.signals);
    if (hy_guest_socket() >= 0) close(hy_guest_socket());
    for (hy_run *other = hy_front.runs; other != NULL; other = other->next) hy_channel_close(&other->channel);
    _exit(hy_agent_run(ends[1], ends[1], run->number == 0 && self.readers == 1 && !isatty(STDIN_FILENO)));
  }
  close(ends[1]);
  hy_channel_open(&run->channel, ends[0], ends[0]);
  hy_bytes plan = {0};
  hy_plan_encode(&run->plan, &plan);
  hy_channel_send(&run->channel,
                  (hy_frame){HY_FRAME_PLAN, 0, 0, hy_bytes_size(&plan), hy_bytes_front(&plan)});
  hy_bytes_free(&plan);
  return MPI_SUCCESS;
}

int hy_front_start(const hy_options *options, hy_run **out) {
  hy_arena *arena = &hy_front.arena;
  hy_run *run = hy_arena_allocate(arena, sizeof *run);
  uint64_t random = 0;
  if (self.killing) return hy_fail(MPI_ERR_OTHER, "the job is ending");
  if (getentropy(&random, sizeof random) != 0) return hy_fail(MPI_ERR_OTHER, "getrandom failed: %m");
  int err = hy_plan_make(arena, options, &hy_front.site, &run->plan);
  if (err != MPI_SUCCESS) return err;
  run->number = self.run_count++;
  run->plan.name = hy_arena_format(arena, HY_WIRE_JOB_PREFIX "%016llx", (unsigned long long)random);
  run->plan.host_timeout_s = (int)hy_max(hy_min(hy_settings.host_timeout, INT32_MAX), 2);
  run->plan.grace_s = (int)hy_min(hy_settings.grace_seconds, INT32_MAX);
  if (run->number > 0) run->plan.readers = "none";
  for (int rank = 0; rank < run->plan.size; rank++) {
    int reads = hy_text_has_rank(run->plan.readers, rank);
    self.readers += reads;
    self.busy_readers += reads;
  }
  run->has_exited = hy_arena_allocate(arena, run->plan.size * sizeof *run->has_exited);
  run->statuses = hy_arena_allocate(arena, run->plan.size * sizeof *run->statuses);
  run->hang =
      (hy_hang){.size = run->plan.size, .host_names = run->plan.hosts.items, .host_of = run->plan.host_of};
  run->states = hy_arena_allocate(arena, run->plan.size * sizeof *run->states);
  err = hy_output_create(run->number, &run->plan, &run->streams);
  if (err == MPI_SUCCESS) err = start_agent(run);
  if (err != MPI_SUCCESS) return err;
  run->next = hy_front.runs;
  *out = hy_front.runs = run;
  return MPI_SUCCESS;
}

static void signal_ranks(int number) {
  for (hy_run *run = hy_front.runs; run != NULL; run = run->next) send_now(run, HY_FRAME_SIGNAL, number);
}

/* SIGTERM and the time limit leave the ranks the time to checkpoint. Ctrl-C cuts it short. */
static void prepare_to_end(int signal_number) {
  self.hurried = true;
  if (!self.killing) self.patient = signal_number == SIGTERM;
  for (hy_run *run = hy_front.runs; run != NULL && self.killing && signal_number == SIGINT; run = run->next)
    hy_front_end(run, SIGKILL);
}

/* The stacks are asked for at once, so that they are read before any signal ends the ranks. */
static void prepare_report(void) {
  self.report_due = true;
  hy_report_find_stacks();
}

static void take_signals(void) {
  for (int number = 0; (number = hy_process_next_signal(self.signals)) != 0;) {
    if (number == SIGUSR1 || number == SIGUSR2 || number == SIGCONT) {
      signal_ranks(number);
    } else if (number == SIGINT && hy_front.options.debugged != NULL && !self.killing) {
      send_now(self.first, HY_FRAME_SIGNAL, SIGINT);
    } else if (number == SIGQUIT) {
      prepare_report();
    } else if (number == SIGTSTP) {
      signal_ranks(SIGSTOP);
      raise(SIGSTOP);
    } else if (number == SIGINT || number == SIGTERM || number == SIGHUP) {
      prepare_to_end(number);
      hy_front_fail(128 + number, number, "the job was ended by signal %d (%s)", number, strsignal(number));
    }
  }
  if (self.deadline_ms > 0 && hy_clock_ms() >= self.deadline_ms) {
    self.deadline_ms = 0;
    prepare_report();
    prepare_to_end(SIGTERM);
    hy_front_fail(TIMED_OUT, SIGTERM, "the job was ended after its time limit of %d s",
                  hy_front.options.timeout_s);
  }
}

/* Shortens a timeout for poll, where -1 means none. */
static int sooner(int timeout_ms, int64_t other_ms) {
  return other_ms < 0 || (timeout_ms >= 0 && timeout_ms < other_ms) ? timeout_ms
                                                                    : (int)hy_min(other_ms, INT32_MAX);
}

static int until_deadline_ms(void) {
  return self.deadline_ms > 0 ? sooner(-1, hy_max(self.deadline_ms - hy_clock_ms(), 0)) : -1;
}

bool hy_front_await_writable(int fd) {
  for (;;) {
    struct pollfd watches[] = {{fd, POLLOUT, 0}, {self.signals, POLLIN, 0}};
    int ready = poll(watches, 2, self.hurried ? STUCK_OUTPUT_MS : until_deadline_ms());
    if (ready == 0 && self.hurried) return false;
    if (watches[0].revents == 0 || watches[1].revents != 0) take_signals();
    if (watches[0].revents != 0) return true;
  }
}

static bool in_background(void) {
  pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

static void pass_input(void) {
  char piece[65536];
  ssize_t bytes = read(STDIN_FILENO, piece, sizeof piece);
  if (bytes < 0 && (errno == EAGAIN || in_background())) return;
  hy_channel_send(&self.first->channel, (hy_frame){HY_FRAME_INPUT, 0, 0, hy_max(bytes, 0), piece});
  if (bytes <= 0) self.readers = 0;
  self.busy_readers = self.readers;
}

static void finish_run(hy_run *run) {
  int status = 0;
  hy_channel_close(&run->channel);
  waitpid(run->agent, &status, 0);
  run->agent = 0;
  hy_report_end(run, &self.failures);
  self.agent_died |= status != 0;
  if (!run->ending || status != 0)
    hy_front_fail(1, SIGTERM, "the job's agent on %s %s", run->plan.hosts.items[0],
                  hy_process_describe(status));
}

static void hear(hy_run *run) {
  bool closed = hy_bytes_read(&run->channel.received, run->channel.in) < 0;
  for (hy_frame frame; hy_channel_take(&run->channel, &frame);) {
    if (frame.type == HY_FRAME_INPUT_TAKEN) {
      self.busy_readers--;
      self.readers -= frame.value;
    } else {
      hy_events_handle(run, &frame);
    }
  }
  if (closed) finish_run(run);
}

/* One round of waiting and acting. Jobs that start meanwhile go to the head of the list and wait for the
 * next. */
static void step(void) {
  int timeout_ms = sooner(until_deadline_ms(), hy_output_flush(false));
  hy_run *runs = hy_front.runs;
  struct pollfd *watches = hy_allocate_or_abort((OWN_WATCHES + 2 * self.run_count) * sizeof *watches);
  int count = OWN_WATCHES;
  bool input_wanted = self.readers > 0 && self.busy_readers == 0;
  bool waits_for_terminal = input_wanted && in_background();
  if (waits_for_terminal) timeout_ms = sooner(timeout_ms, BACKGROUND_CHECK_MS);
  watches[0] = (struct pollfd){self.signals, POLLIN, 0};
  watches[1] = (struct pollfd){input_wanted && !waits_for_terminal ? STDIN_FILENO : -1, POLLIN, 0};
  watches[2] = (struct pollfd){hy_guest_socket(), POLLIN, 0};
  for (hy_run *run = runs; run != NULL; run = run->next, count += 2)
    hy_channel_watch(&run->channel, true, watches + count);
  hy_process_poll(watches, count, timeout_ms);

  take_signals();
  if (self.report_due) hy_report_print();
  self.report_due = false;
  if (watches[1].revents != 0) pass_input();
  if (watches[2].revents != 0) hy_guest_serve();
  count = OWN_WATCHES;
  for (hy_run *run = runs; run != NULL; run = run->next, count += 2)
    if (watches[count].revents != 0) hear(run);
  free(watches);
  for (hy_run **run = &hy_front.runs; *run != NULL;) {
    if ((*run)->agent == 0)
      *run = (*run)->next;
    else
      run = &(*run)->next;
  }
}

static void print_exit_codes(const hy_run *run) {
  hy_bytes text = {0};
  hy_bytes_format(&text, "Exit codes:");
  for (int rank = 0; rank < run->plan.size; rank++) {
    int host = run->plan.host_of[rank];
    if (rank > 0 && host == run->plan.host_of[rank - 1])
      hy_bytes_format(&text, ",%d", run->statuses[rank]);
    else
      hy_bytes_format(&text, " [%s] %d", run->plan.hosts.items[host], run->statuses[rank]);
  }
  hy_bytes_format(&text, "\n");
  hy_output_note(STDOUT_FILENO, hy_bytes_front(&text));
  hy_bytes_free(&text);
}

int hy_front_run(void) {
  self.signals = hy_process_supervise();
  if (hy_front.options.timeout_s > 0)
    self.deadline_ms = hy_clock_ms() + 1000 * (int64_t)hy_front.options.timeout_s;
  self.run_count = hy_guest_socket() >= 0;
  int err = self.run_count == 0 ? hy_front_start(&hy_front.options, &self.first) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) hy_front_fail(1, 0, "%s", hy_text_cause(&hy_front.arena, err));
  while (hy_front.runs != NULL || (hy_guest_socket() >= 0 && !self.killing)) step();
  if (self.agent_died) hy_process_kill_descendants();
  hy_output_flush(true);
  if (hy_front.options.shows_exit_codes && self.first != NULL) print_exit_codes(self.first);
  if (self.message[0] != '\0')
    hy_output_note(STDERR_FILENO, hy_arena_format(&hy_front.arena, "mpirun: %s\n%s", self.message,
                                                  hy_bytes_front(&self.failures)));
  if (!self.hurried) hy_guest_end();
  return self.status;
}
