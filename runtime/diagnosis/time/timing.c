#include "runtime/diagnosis/time/timing.h"

#include <stdlib.h>

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/diagnosis/time/gather.h"
#include "runtime/diagnosis/time/profile.h"
#include "runtime/diagnosis/time/results.h"
#include "runtime/diagnosis/time/timeline.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/p2p/request.h"

bool hy_timing;

/* The call that this thread is in. */
static HY_THREAD_LOCAL struct {
  bool open;
  bool busy; /* it has sent, received or joined something, and so is more than a poll */
  int site;
  int64_t began_ns;
  hy_path_id latest_path;
  int64_t *collective_ns; /* the waiting in the blocking collective that it has joined, or NULL */
  int64_t *blamed_ns;     /* where its present wait counts, or NULL if it has not waited */
  int64_t unclaimed_ns;   /* of waiting that counts for the sender whose message ends it */
  int64_t counted_ns;     /* the time up to which this thread's waits have been counted */
} call;

/* Returns the world rank, or -1 for MPI_PROC_NULL, a wildcard or a process of another job. */
static int world_rank_of(const hy_comm *comm, int rank) {
  return rank >= 0 && comm->peers[rank]->job == hy_job.id ? comm->peers[rank]->world_rank : -1;
}

static void count_wait(int64_t now_ns) {
  if (call.blamed_ns == NULL) return;
  *call.blamed_ns += now_ns - call.counted_ns;
  call.counted_ns = now_ns;
}

static void enter(const void *caller) {
  call.open = hy_thread.call != NULL; /* the progress thread is in no call */
  if (!call.open) return;
  call.site = hy_profile_find_site(hy_thread.call, hy_call_site_of(NULL, hy_thread.call, caller).frame);
  call.busy = false;
  call.latest_path = HY_PATH_COUNT;
  call.collective_ns = call.blamed_ns = NULL;
  call.unclaimed_ns = 0;
  hy_thread.bytes = 0;
  call.began_ns = hy_clock_ns();
}

static void leave(void) {
  int64_t now_ns = hy_clock_ns();
  call.open = false;
  count_wait(now_ns);
  *hy_profile_wait_for_rank(-1) += call.unclaimed_ns;
  hy_profile_count_call(call.site, (int64_t)hy_thread.bytes, now_ns - call.began_ns, call.latest_path);
  if (hy_timeline_is_kept)
    hy_timeline_add_call(call.site, call.began_ns, now_ns, (int64_t)hy_thread.bytes, call.latest_path,
                         !call.busy && hy_thread.bytes == 0);
}

static void on_call(const void *caller) {
  if (caller != NULL)
    enter(caller);
  else if (call.open)
    leave();
}

static void on_traffic(hy_path_id path, int world_rank, int64_t bytes, const char *reason) {
  call.busy = true;
  call.latest_path = path;
  if (hy_timing) hy_profile_count_traffic(path, world_rank, bytes, reason);
}

static void note_message(bool sent, const hy_comm *comm, int peer, int tag, int64_t bytes) {
  call.busy = true;
  if (hy_timeline_is_kept) hy_timeline_add_message(sent, comm->context, peer, tag, bytes, call.open);
}

void hy_timing_note_send(const hy_comm *comm, int dest, int tag, int64_t bytes) {
  int peer = world_rank_of(comm, dest);
  if (peer >= 0) note_message(true, comm, peer, tag, bytes);
}

void hy_timing_note_receive(const hy_comm *comm, int source, int tag, int64_t bytes) {
  int peer = world_rank_of(comm, source);
  if (peer < 0) return;
  note_message(false, comm, peer, tag, bytes);
  if (!call.open || call.blamed_ns != &call.unclaimed_ns) return;
  count_wait(hy_clock_ns());
  *hy_profile_wait_for_rank(peer) += call.unclaimed_ns;
  call.unclaimed_ns = 0;
}

/* A call such as MPI_Comm_split makes several collectives, and its lateness shows in the first. */
void hy_timing_note_collective(const hy_comm *comm, int kind) {
  if (!call.open || call.collective_ns != NULL) return;
  call.busy = true;
  int64_t *waited_ns = hy_profile_join(comm, kind, hy_thread.call, call.began_ns);
  if (kind >= 0) call.collective_ns = waited_ns;
}

static int64_t *find_blame(const hy_stall *given) {
  hy_stall about = hy_stall_describe(given);
  if (call.collective_ns != NULL) return call.collective_ns;
  if (about.comm == NULL) return &call.unclaimed_ns;
  if (about.kind == HY_STALL_COLLECTIVE) {
    bool persistent = about.request != NULL && about.request->kind->start != NULL;
    return hy_profile_wait_in_collective(about.comm, persistent ? HY_TIMED_PERSISTENT : HY_TIMED_NONBLOCKING);
  }
  bool has_peer = (about.kind == HY_STALL_SEND || about.kind == HY_STALL_RECEIVE) && about.rank >= 0;
  return has_peer ? hy_profile_wait_for_rank(world_rank_of(about.comm, about.rank)) : &call.unclaimed_ns;
}

/* A run of tests is one wait, so it may have begun before this call. */
void hy_timing_note_wait(const hy_stall *about, int64_t since_ns) {
  if (!call.open) return;
  if (call.blamed_ns == NULL) call.counted_ns = hy_max(call.counted_ns, since_ns);
  count_wait(hy_clock_ns());
  call.blamed_ns = find_blame(about);
}

bool hy_timing_is_wanted(void) {
  return (hy_settings.profile | hy_settings.profile_page | hy_settings.trace) != 0;
}

int hy_timing_start(bool spawned) {
  int err = hy_job.rank == 0 ? hy_results_open(spawned) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  hy_lock_enable();
  hy_lock_merge_all();
  hy_gather_start();
  hy_profile_start();
  if (hy_settings.trace != 0) hy_timeline_start();
  hy_trace_add_profiler(on_traffic);
  hy_call_observer = on_call;
  hy_timing = true;
  return MPI_SUCCESS;
}

void hy_timing_finish(void) {
  hy_timing = false;
  hy_call_observer = NULL;
  hy_bytes record = {0};
  hy_profile_finish(&record);
  if (hy_timeline_is_kept) hy_timeline_finish(&record);
  if (hy_job.rank != 0) hy_gather_give(&record);
  for (int rank = 0; hy_job.rank == 0 && rank < hy_job.size; rank++) {
    if (rank > 0) hy_gather_take(rank, &record);
    hy_results_add(rank, &record);
  }
  hy_bytes_free(&record);
  if (hy_job.rank == 0) hy_results_close();
}
