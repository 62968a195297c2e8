#include "tools/mpirun/agent/stacks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/where/stopped.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/ranks.h"

/* A process that is stuck in the kernel, as on a dead file server, does not stop. */
enum { PATIENCE_MS = 5000, NAP_US = 1000 };

void hy_stacks_release(pid_t process, int wait_status) {
  bool for_signal = wait_status >> 16 != PTRACE_EVENT_STOP;
  ptrace(PTRACE_DETACH, process, NULL, (void *)(intptr_t)(for_signal ? WSTOPSIG(wait_status) : 0));
}

/* Leaves the news of an exit for the agent's own wait. */
static bool has_stopped(pid_t process, int64_t deadline_ms) {
  siginfo_t news = {0};
  while (waitid(P_PID, process, &news, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 && news.si_pid == 0 &&
         hy_clock_ms() < deadline_ms)
    usleep(NAP_US);
  return news.si_pid != 0 && news.si_code == CLD_TRAPPED;
}

/* A rank in a container may give a number from another namespace, so it must be in the rank's process group.
 */
static bool interrupt(pid_t process, pid_t started) {
  return started > 0 && getpgid(process) == started && ptrace(PTRACE_SEIZE, process, NULL, NULL) == 0 &&
         ptrace(PTRACE_INTERRUPT, process, NULL, NULL) == 0;
}

static void answer(int rank, pid_t process, bool stopped) {
  hy_bytes location = {0};
  hy_bytes_format(&location, "%d %s\n", (int)process, hy_agent.host_name);
  if (stopped) hy_stopped_put_frames(&location, process);
  hy_channel_send_text(&hy_agent.parent, HY_FRAME_STACK, rank, 0, hy_bytes_front(&location));
  hy_bytes_free(&location);
}

/* All are interrupted first, so that they share one deadline. The agent's own wait then releases them. */
void hy_stacks_find(const hy_frame *frame) {
  hy_stack_request *requests = hy_allocate_or_abort(frame->bytes),
                   *end = requests + frame->bytes / sizeof *end;
  memcpy(requests, frame->data, frame->bytes);
  for (hy_stack_request *one = requests; one < end; one++) {
    pid_t started = hy_ranks_process_of(one->rank);
    if (one->process == 0) one->process = started;
    if (interrupt(one->process, started)) continue;
    if (started >= 0) answer(one->rank, one->process, false);
    one->process = 0;
  }
  int64_t deadline_ms = hy_clock_ms() + PATIENCE_MS;
  for (const hy_stack_request *one = requests; one < end; one++)
    if (one->process != 0) answer(one->rank, one->process, has_stopped(one->process, deadline_ms));
  free(requests);
}
