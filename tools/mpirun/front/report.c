#include "tools/mpirun/front/report.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/where/describe.h"
#include "runtime/job/pmi/wire.h"

enum { MISMATCH_SECONDS = 2, MOST_STACKS_FOUND = 256 };

static const char *name_job(const hy_run *run) {
  return run->number > 0 ? hy_arena_format(&hy_front.arena, " of spawned job %d", run->number) : "";
}

/* `locations` is by rank, and may be NULL or have gaps. With `frames` false it gives only the processes. */
static void put_locations(hy_bytes *out, const hy_run *run, const char *const *locations, const int *ranks,
                          int count, bool frames) {
  hy_located *all = hy_allocate_or_abort(count * sizeof *all);
  hy_arena arena = {0};
  int known = 0;
  for (int i = 0; i < count && locations != NULL; i++) {
    const char *location = locations[ranks[i]];
    if (location == NULL) continue;
    all[known++] = (hy_located){ranks[i], run->plan.hosts.items[run->plan.host_of[ranks[i]]],
                                frames ? location : hy_arena_copy(&arena, location, strcspn(location, "\n"))};
  }
  hy_describe_locations(out, all, known);
  hy_arena_free(&arena);
  free(all);
}

static void put_others(hy_bytes *out, const hy_run *run) {
  static const char *const doings[] = {[HY_RANK_STARTED] = "has not called MPI_Init",
                                       [HY_RANK_INITIALIZED] = "not waiting in MPI",
                                       [HY_RANK_FINALIZED] = "past MPI_Finalize",
                                       [HY_RANK_IDLE] = "no session is open"};
  int *ranks = hy_allocate_or_abort(run->plan.size * sizeof *ranks);
  for (size_t state = 0; state < HY_LENGTH(doings); state++) {
    int count = 0;
    for (int rank = 0; rank < run->plan.size; rank++)
      if (run->states[rank] == state && !hy_hang_is_waiting(&run->hang, rank)) ranks[count++] = rank;
    if (count == 0) continue;
    hy_bytes_format(out, "  ");
    hy_describe_ranks(out, ranks, count);
    hy_bytes_format(out, ": %s\n", doings[state]);
    if (state == HY_RANK_INITIALIZED) put_locations(out, run, run->started_at, ranks, count, false);
  }
  free(ranks);
}

static void report(hy_run *run, const char *headline) {
  hy_bytes out = {0};
  hy_hang_put_waits(&out, &run->hang, headline, name_job(run));
  put_others(&out, run);
  hy_hang_put_causes(&out, &run->hang);
  hy_output_note(STDERR_FILENO, hy_bytes_front(&out));
  hy_bytes_free(&out);
}

void hy_report_print(void) {
  for (hy_run *run = hy_front.runs; run != NULL; run = run->next) report(run, "");
}

static void find_stacks(hy_run *run) {
  hy_bytes requests = {0};
  hy_hang_all_have_waited(&run->hang, 0);
  for (int rank = 0; rank < run->plan.size && run->stacks_due < MOST_STACKS_FOUND; rank++) {
    if (run->has_exited[rank] || hy_hang_is_waiting(&run->hang, rank)) continue;
    const char *started_at = run->started_at != NULL ? run->started_at[rank] : NULL;
    hy_stack_request request = {rank, started_at != NULL ? (int32_t)strtol(started_at, NULL, 10) : 0};
    hy_bytes_append(&requests, &request, sizeof request);
    run->stacks_due++;
  }
  if (run->stacks_due == 0) return;
  run->found_at = hy_arena_allocate(&hy_front.arena, run->plan.size * sizeof *run->found_at);
  hy_channel_send(&run->channel, (hy_frame){HY_FRAME_FIND_STACKS, 0, 0, hy_bytes_size(&requests),
                                            hy_bytes_front(&requests)});
  hy_bytes_free(&requests);
}

void hy_report_find_stacks(void) {
  for (hy_run *run = hy_front.runs; run != NULL; run = run->next)
    if (run->stacks_due == 0 && !run->ending) find_stacks(run);
}

static void put_all_locations(hy_bytes *out, const hy_run *run, const char *const *locations) {
  int *ranks = hy_allocate_or_abort(run->plan.size * sizeof *ranks);
  for (int rank = 0; rank < run->plan.size; rank++) ranks[rank] = rank;
  put_locations(out, run, locations, ranks, run->plan.size, true);
  free(ranks);
}

static void print_stacks(hy_run *run) {
  hy_bytes stacks = {0};
  run->stacks_due = 0;
  put_all_locations(&stacks, run, run->found_at);
  if (hy_bytes_size(&stacks) > 0)
    hy_output_note(STDERR_FILENO,
                   hy_arena_format(&hy_front.arena, "halyard: the ranks%s that are not waiting are here:\n%s",
                                   name_job(run), hy_bytes_front(&stacks)));
  hy_bytes_free(&stacks);
}

void hy_report_hear_stack(hy_run *run, int rank, const char *location) {
  if (run->stacks_due == 0) return;
  if (strstr(location, "\nframe ") != NULL)
    run->found_at[rank] = hy_arena_copy(&hy_front.arena, location, strlen(location));
  if (--run->stacks_due == 0) print_stacks(run);
}

/* While any rank goes on, the call may yet end, and return an error that the program handles. */
static void end_if_sizes_differ(hy_run *run) {
  hy_bytes mismatch = {0};
  if (!run->ending && hy_hang_all_have_waited(&run->hang, MISMATCH_SECONDS) &&
      hy_hang_put_mismatch(&mismatch, &run->hang)) {
    report(run, "");
    hy_front_fail(MPI_ERR_NOT_SAME, SIGTERM, "the job hung because %s", hy_bytes_front(&mismatch));
  }
  hy_bytes_free(&mismatch);
}

void hy_report_hear(hy_run *run, int rank, const char *record) {
  hy_bytes decoded = {0};
  bool whole = hy_wire_decode(&decoded, record) && hy_hang_hear(&run->hang, rank, &decoded);
  hy_bytes_free(&decoded);
  /* Looking when rank 0 speaks keeps the work in proportion to the ranks. */
  if (!whole || rank != 0 || hy_settings.stall_seconds == 0) return;
  end_if_sizes_differ(run);
  if (run->reported || run->ending || !hy_hang_all_have_waited(&run->hang, hy_settings.stall_seconds)) return;
  run->reported = true;
  report(run, HY_HANG_HEADLINE);
}

void hy_report_hear_location(hy_run *run, int rank, bool failed, const char *location) {
  const char ***locations = failed ? &run->failed_at : &run->started_at;
  hy_bytes text = {0};
  if (*locations == NULL)
    *locations = hy_arena_allocate(&hy_front.arena, run->plan.size * sizeof **locations);
  if (hy_wire_decode(&text, location))
    (*locations)[rank] = hy_arena_copy(&hy_front.arena, hy_bytes_front(&text), hy_bytes_size(&text));
  hy_bytes_free(&text);
}

void hy_report_end(hy_run *run, hy_bytes *failures) {
  hy_hang_clear(&run->hang);
  if (run->stacks_due > 0) print_stacks(run);
  if (run->failed_at == NULL || run->abandoned) return;
  if (run->number > 0) hy_bytes_format(failures, "  the ranks%s:\n", name_job(run));
  put_all_locations(failures, run, run->failed_at);
}
