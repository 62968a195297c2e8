#include "runtime/diagnosis/time/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/time/numbering.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/job/job.h"

enum { FEWEST_EVENTS = 16, MOST_TRACKS = 4096, MOST_CHANNELS = 1 << 16, LONGEST_POLL_GAP_NS = 100 * 1000 };

bool hy_timeline_is_kept;
static bool paused; /* it orders no other memory */

static hy_event *ring;
static int64_t capacity, added;

static hy_bytes track_names;
static int track_count;

/* The messages so far for each communicator, pair of ranks and tag. They are received in the order sent. */
static hy_numbering channels;
static uint64_t *messages_of_channel;

static HY_THREAD_LOCAL struct {
  int track;
  int64_t idle_call; /* `added` after this thread's latest event, if that was an idle call */
} own;

void hy_timeline_start(void) {
  capacity = hy_max(hy_min(hy_settings.trace_events / hy_job.size, INT32_MAX), FEWEST_EVENTS);
  ring = hy_allocate_or_abort(capacity * sizeof *ring);
  hy_numbering_init(&channels, MOST_CHANNELS);
  messages_of_channel = hy_allocate_or_abort(MOST_CHANNELS * sizeof *messages_of_channel);
  hy_timeline_is_kept = true;
}

int hy_timeline_control(int level) {
  __atomic_store_n(&paused, level == 0, __ATOMIC_RELAXED);
  return MPI_SUCCESS;
}

static bool is_paused(void) { return __atomic_load_n(&paused, __ATOMIC_RELAXED); }

static void add(hy_event event) { ring[added++ % capacity] = event; }

/* Threads that come after the limit share the last track. */
static int add_track(const char *name) {
  if (track_count == MOST_TRACKS) return track_count;
  hy_bytes_put_text(&track_names, ++track_count < MOST_TRACKS ? name : "other threads and streams");
  return track_count;
}

static int own_track(void) {
  if (own.track != 0) return own.track;
  char name[32];
  snprintf(name, sizeof name, "thread %d", (int)gettid());
  return own.track = add_track(hy_progress_thread_is_caller() ? "progress thread"
                               : gettid() == getpid()         ? "main thread"
                                                              : name);
}

static bool extend_idle_call(int site, int64_t began_ns, int64_t ended_ns) {
  if (own.idle_call == 0 || added - own.idle_call >= capacity) return false;
  hy_event *earlier = &ring[(own.idle_call - 1) % capacity];
  if (earlier->call.site != site || began_ns - earlier->ended_ns > LONGEST_POLL_GAP_NS) return false;
  earlier->ended_ns = ended_ns;
  earlier->call.repeats++;
  return true;
}

void hy_timeline_add_call(int site, int64_t began_ns, int64_t ended_ns, int64_t bytes, int path, bool idle) {
  if (is_paused() || (idle && extend_idle_call(site, began_ns, ended_ns))) return;
  add((hy_event){began_ns, ended_ns, bytes, .call = {1, site, path}, .track = own_track(),
                 .kind = HY_EVENT_CALL});
  own.idle_call = idle ? added : 0;
}

/* Channels past the limit are not counted, which is right for a program that takes a new tag each time. */
void hy_timeline_add_message(bool sent, uint64_t context, int world_rank, int tag, int64_t bytes,
                             bool in_call) {
  int source = sent ? hy_job.rank : world_rank, dest = sent ? world_rank : hy_job.rank;
  uint64_t channel = hy_hash(hy_hash(hy_hash(context, source), dest), tag);
  int number = hy_numbering_find(&channels, hy_hash(channel, sent), MOST_CHANNELS);
  uint64_t id = hy_hash(channel, number >= 0 ? messages_of_channel[number]++ : 0);
  if (is_paused()) return;
  int64_t now_ns = hy_clock_ns();
  add((hy_event){now_ns, now_ns, bytes, .message = {id, world_rank, tag}, .track = own_track(),
                 .kind = sent ? HY_EVENT_SEND : HY_EVENT_RECEIVE, .in_call = in_call});
}

void hy_timeline_begin_gpu_work(hy_gpu_track *track) { track->busy_since_ns = hy_clock_ns(); }

void hy_timeline_end_gpu_work(hy_gpu_track *track) {
  int64_t began_ns = track->busy_since_ns, ended_ns = track->busy_since_ns = hy_clock_ns();
  if (began_ns == 0 || is_paused()) return;
  if (track->number == 0) {
    char name[96];
    snprintf(name, sizeof name, "GPU %d: %s", track->device, track->purpose);
    track->number = add_track(name);
  }
  add((hy_event){began_ns, ended_ns, .track = track->number, .kind = HY_EVENT_GPU});
}

void hy_timeline_finish(hy_bytes *record) {
  int64_t kept = hy_min(added, capacity), oldest = (added - kept) % capacity;
  hy_timeline_is_kept = false;
  hy_bytes_put_number(record, track_count);
  hy_bytes_append(record, hy_bytes_front(&track_names), hy_bytes_size(&track_names));
  hy_bytes_put_number(record, added - kept);
  hy_bytes_put_number(record, kept);
  hy_bytes_append(record, ring + oldest, (kept - oldest) * sizeof *ring);
  hy_bytes_append(record, ring, oldest * sizeof *ring);
  hy_bytes_free(&track_names);
  free(ring);
}
