#include "runtime/diagnosis/time/gather.h"

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/engine/progress.h"
#include "runtime/job/job.h"
#include "runtime/p2p/awaited.h"

enum { ROUND_TRIPS = 12 };

/* One moment by two clocks. */
typedef struct reading {
  int64_t there_ns, here_ns;
} reading;

/* On rank 0, by host. Those of its own host stay zero. */
static struct { reading first, last; } * clocks;
static int64_t started_ns;
static hy_stall_kind purpose = HY_STALL_OTHER;

static void move(bool sending, int rank, void *data, int64_t bytes) {
  hy_awaited moving = {.transfer.done.run = hy_awaited_end};
  hy_buffer buffer = hy_buffer_of_bytes(data, bytes);
  hy_envelope envelope = {hy_context_derive(HY_DOMAIN_PROFILE, hy_job.id, 0) | HY_STREAM_INTERNAL,
                          sending ? hy_job.rank : rank, 0};
  moving.outcome = sending ? hy_transfer_send(&moving.transfer, &buffer, &hy_peers.world[rank], envelope, 0)
                           : hy_transfer_receive(&moving.transfer, &buffer, envelope);
  hy_stall about = {.kind = purpose};
  HY_WAIT_ABOUT(&about, moving.outcome != HY_PENDING);
  if (moving.outcome != MPI_SUCCESS) hy_fatal("cannot exchange the profile with rank %d", rank);
}

static void send_number(int rank, int64_t number) { move(true, rank, &number, sizeof number); }

static int64_t receive_number(int rank) {
  int64_t number = 0;
  move(false, rank, &number, sizeof number);
  return number;
}

/* Whether it is the first rank of a host other than rank 0's. */
static bool shows_clock(int rank) {
  for (int before = rank - 1; before >= 0; before--)
    if (hy_job.hosts[before] == hy_job.hosts[rank]) return false;
  return rank > 0;
}

static void show_clock(void) {
  for (int i = 0; i < ROUND_TRIPS; i++) {
    receive_number(0);
    send_number(0, hy_clock_ns());
  }
}

/* The error is at most half of the shortest round trip. */
static reading read_clock(int rank) {
  reading best = {0};
  for (int64_t i = 0, shortest_ns = INT64_MAX; i < ROUND_TRIPS; i++) {
    int64_t asked_ns = hy_clock_ns();
    send_number(rank, 0);
    int64_t there_ns = receive_number(rank), trip_ns = hy_clock_ns() - asked_ns;
    if (trip_ns < shortest_ns) best = (reading){there_ns, asked_ns + trip_ns / 2};
    shortest_ns = hy_min(shortest_ns, trip_ns);
  }
  return best;
}

/* Along a binary tree. */
static void start_together(void) {
  int parent = (hy_job.rank - 1) / 2, first = 2 * hy_job.rank + 1, end = (int)hy_min(first + 2, hy_job.size);
  for (int child = first; child < end; child++) receive_number(child);
  if (hy_job.rank > 0) {
    send_number(parent, 0);
    receive_number(parent);
  }
  started_ns = hy_clock_ns();
  for (int child = first; child < end; child++) send_number(child, 0);
}

void hy_gather_start(void) {
  if (hy_job.rank == 0) clocks = hy_allocate_or_abort(hy_job.size * sizeof *clocks);
  for (int rank = 0; hy_job.rank == 0 && rank < hy_job.size; rank++)
    if (shows_clock(rank)) clocks[hy_job.hosts[rank]].first = read_clock(rank);
  if (shows_clock(hy_job.rank)) show_clock();
  start_together();
  purpose = HY_STALL_FINALIZE;
}

/* A rank sends only when asked, so that rank 0 holds one record at a time. */
void hy_gather_give(const hy_bytes *record) {
  if (shows_clock(hy_job.rank)) show_clock();
  receive_number(0);
  send_number(0, (int64_t)hy_bytes_size(record));
  move(true, 0, hy_bytes_front(record), (int64_t)hy_bytes_size(record));
}

void hy_gather_take(int rank, hy_bytes *record) {
  if (shows_clock(rank)) clocks[hy_job.hosts[rank]].last = read_clock(rank);
  send_number(rank, 0);
  size_t bytes = receive_number(rank);
  hy_bytes_free(record);
  *record = (hy_bytes){.data = hy_allocate_or_abort(bytes + 1), .end = bytes, .capacity = bytes + 1};
  move(false, rank, record->data, (int64_t)bytes);
}

int64_t hy_gather_job_time(int rank, int64_t clock_ns) {
  reading first = clocks[hy_job.hosts[rank]].first, last = clocks[hy_job.hosts[rank]].last;
  int64_t span_ns = last.there_ns - first.there_ns, since_ns = clock_ns - first.there_ns;
  double drift = span_ns > 0 ? (double)(last.here_ns - first.here_ns - span_ns) / (double)span_ns : 0;
  return first.here_ns + since_ns + (int64_t)(drift * (double)since_ns) - started_ns;
}
