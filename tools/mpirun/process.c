#include "tools/mpirun/process.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

static sigset_t original_mask;
static struct rlimit original_files; /* zero unless the limit has been raised */

/* Blocking SIGTTIN and SIGTTOU keeps a job in the background from being stopped for using the terminal. */
int hy_process_supervise(void) {
  static const int watched[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2,
                                SIGTSTP, SIGCONT, SIGPIPE, SIGTTIN, SIGTTOU};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < HY_LENGTH(watched); i++) sigaddset(&set, watched[i]);
  struct sigaction hangup;
  sigaction(SIGHUP, NULL, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP); /* as nohup asks */
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &set, &original_mask);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
  if (fd < 0) hy_fatal("mpirun cannot watch for signals: %m");
  return fd;
}

int hy_process_next_signal(int fd) {
  struct signalfd_siginfo info;
  return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

/* Unused entries count towards the limit on open files too. */
void hy_process_poll(struct pollfd *watches, int count, int timeout_ms) {
  if (poll(watches, count, timeout_ms) < 0 && errno == EINVAL)
    hy_fatal("mpirun needs a limit of more than %d open files (ulimit -n)", count);
}

int hy_process_file_limit(void) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < INT_MAX ? (int)limit.rlim_cur : INT_MAX;
}

void hy_process_raise_file_limit(void) {
  if (getrlimit(RLIMIT_NOFILE, &original_files) == 0)
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){original_files.rlim_max, original_files.rlim_max});
}

void hy_process_restore_file_limit(void) {
  if (original_files.rlim_max != 0) setrlimit(RLIMIT_NOFILE, &original_files);
}

pid_t hy_process_fork(const int streams[3], int death_signal) {
  pid_t parent = getpid(), child = fork();
  if (child >= 0) setpgid(child, child); /* on both sides, so that neither can be too early */
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, death_signal);
  if (getppid() != parent) _exit(1);
  for (int fd = 0; fd < 3; fd++)
    if (streams[fd] >= 0) dup2(streams[fd], fd);
  sigprocmask(SIG_SETMASK, &original_mask, NULL);
  return 0;
}

static bool is_child(pid_t pid) {
  siginfo_t info;
  return waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Each child that dies hands its own children to us, so this goes down one generation a round. */
void hy_process_kill_descendants(void) {
  for (bool found = true; found && waitpid(-1, NULL, WNOHANG) >= 0;) {
    found = false;
    DIR *processes = opendir("/proc");
    if (processes == NULL) return;
    for (const struct dirent *entry = NULL; (entry = readdir(processes)) != NULL;) {
      int pid = 0;
      if (hy_wire_number(entry->d_name, 1, INT_MAX, &pid) && is_child(pid) && getpgid(pid) != getpgrp() &&
          kill(pid, SIGKILL) == 0)
        found |= waitpid(pid, NULL, 0) == pid;
    }
    closedir(processes);
  }
}

const char *hy_process_describe(int wait_status) {
  static char text[96];
  if (WIFSIGNALED(wait_status))
    snprintf(text, sizeof text, "was killed by signal %d (%s)", WTERMSIG(wait_status),
             strsignal(WTERMSIG(wait_status)));
  else
    snprintf(text, sizeof text, "exited with status %d", WEXITSTATUS(wait_status));
  return text;
}

void hy_process_close(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}
