#include "tools/mpirun/front/events.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "tools/mpirun/front/debugger.h"
#include "tools/mpirun/front/report.h"
#include "tools/mpirun/front/services.h"
#include "tools/mpirun/process.h"

static void fail_job(hy_run *run, int status, int signal_number, const char *message) {
  if (hy_services_answer_spawn(run, message)) {
    run->abandoned = true;
    hy_front_end(run, SIGTERM);
  }
  if (!run->abandoned) hy_front_fail(status, signal_number, "%s", message);
}

static void fail_rank(hy_run *run, int rank, int status, int signal_number, const char *cause) {
  const char *job =
      run->number > 0 ? hy_arena_format(&hy_front.arena, " of spawned job %d", run->number) : "";
  const char *host = run->plan.hosts.items[run->plan.host_of[rank]];
  fail_job(run, status, signal_number,
           hy_arena_format(&hy_front.arena, "rank %d%s on %s %s", rank, job, host, cause));
}

/* A fence can never end once a rank has left. */
static void check_fence(hy_run *run) {
  if (run->fencing > 0 && run->exited > run->excused) {
    bool finalized = run->states[run->first_missed] != HY_RANK_STARTED;
    fail_rank(run, run->first_missed, 1, SIGTERM,
              finalized ? "exited while the other ranks wait for it"
                        : "exited without calling MPI_Init, and the other ranks wait for it");
  } else if (run->fencing > 0 && run->fencing + run->excused >= run->plan.size) {
    if (!run->met && run->number == 0) hy_debugger_announce(run);
    hy_channel_send_text(&run->channel, HY_FRAME_FENCE, -1, 0, hy_bytes_front(&run->puts));
    hy_bytes_free(&run->puts);
    run->fencing = 0;
    run->met = true;
    hy_services_answer_spawn(run, NULL);
  }
}

/* A rank that could not even be started gives a cause. */
static void abort_job(hy_run *run, int rank, const hy_wire_message *request) {
  int code = 1;
  hy_wire_number(hy_wire_field(request, "exitcode"), INT32_MIN, INT32_MAX, &code);
  hy_bytes cause = {0};
  if (!hy_wire_decode(&cause, hy_wire_field(request, "cause")) || hy_bytes_size(&cause) == 0)
    hy_bytes_format(&cause, "aborted the job with status %d", code);

  fail_rank(run, rank, (code & 0xff) != 0 ? code & 0xff : 1, SIGTERM, hy_bytes_front(&cause));
  hy_bytes_free(&cause);
  hy_channel_send_text(&run->channel, HY_FRAME_REPLY, rank, 0, "cmd=abort_ack");
}

static void serve(hy_run *run, int rank, char *line) {
  hy_wire_message request;
  hy_wire_split(line, &request);
  if (hy_wire_is(&request, "put")) {
    hy_bytes_format(&run->puts, "key=%s value=%s\n", hy_wire_field(&request, "key"),
                    hy_wire_field(&request, "value"));
  } else if (hy_wire_is(&request, "barrier_in")) {
    if (run->states[rank] == HY_RANK_IDLE) run->states[rank] = HY_RANK_FINALIZED; /* it is leaving */
    run->fencing++;
    check_fence(run);
  } else if (hy_wire_is(&request, "init")) {
    if (run->states[rank] == HY_RANK_INITIALIZED)
      fail_rank(run, rank, 1, SIGTERM,
                "started a second MPI program before the first had called MPI_Finalize");
    run->states[rank] = HY_RANK_INITIALIZED;
  } else if (hy_wire_is(&request, "finalize")) {
    if (run->states[rank] != HY_RANK_IDLE) run->states[rank] = HY_RANK_FINALIZED;
  } else if (hy_wire_is(&request, "idle")) {
    run->states[rank] = HY_RANK_IDLE;
  } else if (hy_wire_is(&request, "resume")) {
    run->states[rank] = HY_RANK_INITIALIZED;
  } else if (hy_wire_is(&request, "stall")) {
    hy_report_hear(run, rank, hy_wire_field(&request, "record"));
  } else if (hy_wire_is(&request, "started") || hy_wire_is(&request, "failed")) {
    hy_report_hear_location(run, rank, hy_wire_is(&request, "failed"), hy_wire_field(&request, "text"));
  } else if (hy_wire_is(&request, "abort")) {
    abort_job(run, rank, &request);
  } else if (!hy_services_serve((hy_caller){run, rank}, &request)) {
    fail_rank(run, rank, 1, SIGTERM,
              "sent a request that this mpirun does not know; was it built with another MPI?");
  }
}

/* Nobody depends on a rank that has finalized, so the others may finish what they are writing. One that
 * crashes while idle may have been due in another session. */
static void note_exit(hy_run *run, int rank, int wait_status) {
  int status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
  hy_rank_state state = run->states[rank];
  bool finished = state == HY_RANK_FINALIZED || (state == HY_RANK_IDLE && !WIFSIGNALED(wait_status));
  bool survived = hy_front.options.survives_failures;
  run->has_exited[rank] = true;
  run->statuses[rank] = status;
  if (status != 0)
    fail_rank(run, rank, status, finished || survived ? 0 : SIGTERM, hy_process_describe(wait_status));
  else if (state == HY_RANK_INITIALIZED)
    fail_rank(run, rank, 1, survived ? 0 : SIGTERM, "exited without calling MPI_Finalize");
  else if (run->spawner_waits)
    fail_rank(run, rank, 1, SIGTERM, "exited without calling MPI_Init");
  if (state == HY_RANK_IDLE || (survived && run->met && state == HY_RANK_INITIALIZED))
    run->excused++;
  else if (run->exited == run->excused)
    run->first_missed = rank;
  run->exited++;
  check_fence(run);
  if (run->exited == run->plan.size && !run->ending) hy_front_end(run, 0);
}

void hy_events_handle(hy_run *run, const hy_frame *frame) {
  bool of_rank = frame->rank >= 0 && frame->rank < run->plan.size;
  bool output = frame->type == HY_FRAME_OUTPUT && (frame->value == 1 || frame->value == 2);
  if (output && of_rank)
    hy_output_write(&run->streams[2 * frame->rank + (frame->value == 2 && !hy_front.options.output.merged)],
                    frame->data, frame->bytes);
  else if (output)
    hy_output_note(frame->value, frame->data);
  else if (frame->type == HY_FRAME_FAILURE)
    fail_job(run, frame->value, SIGTERM, frame->data);
  else if (frame->type == HY_FRAME_REQUEST && of_rank)
    serve(run, frame->rank, frame->data);
  else if (frame->type == HY_FRAME_STACK && of_rank)
    hy_report_hear_stack(run, frame->rank, frame->data);
  else if (frame->type == HY_FRAME_EXIT && of_rank)
    note_exit(run, frame->rank, frame->value);
  else
    hy_front_fail(1, SIGTERM, "a remote shell has damaged what an agent sent");
}
