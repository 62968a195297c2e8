#include "tools/mpirun/agent/stacks.h"

#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/diagnosis/where/stopped.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/ranks.h"

/* A process that is stuck in the kernel, as on a dead file server, does not stop. */
enum { PATIENCE_TICKS = 4 };

/* The processes that have been interrupted and have not stopped yet. */
static struct {
  hy_stack_request *requests;
  int count, ticks;
} due;

/* A rank in a container may give a number from another namespace, so it must be in the rank's process group.
 */
static bool interrupt(pid_t process, pid_t started) {
  return started > 0 && getpgid(process) == started && ptrace(PTRACE_SEIZE, process, NULL, NULL) == 0 &&
         ptrace(PTRACE_INTERRUPT, process, NULL, NULL) == 0;
}

/* Reading many stacks takes long, so each is written at once and stands for a beat. */
static void answer(hy_stack_request request, bool stopped) {
  hy_bytes location = {0};
  hy_bytes_format(&location, "%d %s\n", (int)request.process, hy_agent.host_name);
  if (stopped) hy_stopped_put_frames(&location, request.process);
  hy_channel_send_text(&hy_agent.parent, HY_FRAME_STACK, request.rank, 0, hy_bytes_front(&location));
  hy_bytes_write(&hy_agent.parent.unsent, hy_agent.parent.out);
  hy_bytes_free(&location);
}

void hy_stacks_find(const hy_frame *frame) {
  hy_stack_request request;
  for (size_t offset = 0; offset + sizeof request <= frame->bytes; offset += sizeof request) {
    memcpy(&request, frame->data + offset, sizeof request);
    pid_t started = hy_ranks_process_of(request.rank);
    if (request.process == 0) request.process = started;
    if (interrupt(request.process, started)) {
      due.requests = hy_arena_grow(&hy_agent.arena, due.requests, due.count, sizeof request);
      due.requests[due.count++] = request;
    } else if (started >= 0) {
      answer(request, false);
    }
  }
  due.ticks = 0;
}

void hy_stacks_notice(pid_t process, int wait_status) {
  for (int i = 0; i < due.count; i++) {
    if (due.requests[i].process != process) continue;
    answer(due.requests[i], WIFSTOPPED(wait_status));
    due.requests[i] = due.requests[--due.count];
  }
  if (!WIFSTOPPED(wait_status)) return;
  bool for_signal = wait_status >> 16 != PTRACE_EVENT_STOP;
  ptrace(PTRACE_DETACH, process, NULL, (void *)(intptr_t)(for_signal ? WSTOPSIG(wait_status) : 0));
}

void hy_stacks_tick(void) {
  if (due.count == 0 || ++due.ticks < PATIENCE_TICKS) return;
  while (due.count > 0) answer(due.requests[--due.count], false);
}

bool hy_stacks_are_due(void) { return due.count > 0; }
