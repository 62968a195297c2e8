/* The work of halyard-bench's cases, without MPI. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../program/app/work.h"
#include "floor.h"

enum { MOST_IN_FLIGHT = 64 };

static floor_counter *balls; /* one for each pair */
static int file;

void floor_patterns_prepare(void) {
  balls = floor_map(FLOOR_MOST_RANKS * sizeof *balls, MAP_SHARED);
  file = open(".", O_TMPFILE | O_RDWR, 0600); /* only two patterns need it, and they report a failure */
}

static void write_data(const floor_job *job, size_t bytes) {
  static int turn;
  if (job->touches) memset(team.send, (turn ^= 1) ? 0x3f : 0x40, bytes);
}

static void read_data(const floor_job *job, size_t bytes) {
  for (size_t i = 0; job->touches && i < bytes; i += FLOOR_LINE) (void)((volatile char *)team.receive)[i];
}

static void move_part(const floor_job *job, bool sends, bool receives, floor_move step) {
  step.from = sends ? team.send + step.send_offset : NULL;
  step.to = receives ? team.receive + step.receive_offset : NULL;
  step.own_bytes = job->keeps_own && sends ? step.bytes : 0;
  job->way->move(&step, job->way->piece_bytes);
}

static void move(const floor_job *job, bool sends, bool receives, size_t receive_offset) {
  move_part(job, sends, receives, (floor_move){.receive_offset = receive_offset, .bytes = job->bytes});
}

static int line(const floor_job *job) {
  static uint64_t turn;
  floor_counter *ball = &balls[team.leads ? team.rank : team.partner];
  (void)job;
  (team.leads ? floor_set : floor_await)(ball, ++turn);
  (team.leads ? floor_await : floor_set)(ball, ++turn);
  return 2;
}

static int meeting(const floor_job *job) {
  (void)job;
  floor_meet();
  return 1;
}

static int one_way(const floor_job *job) {
  write_data(job, job->bytes);
  move(job, team.leads, !team.leads, 0);
  move(job, !team.leads, team.leads, 0);
  read_data(job, job->bytes);
  return 2;
}

static int exchange(const floor_job *job) {
  write_data(job, job->bytes * (1 + job->keeps_own));
  move(job, true, true, 0);
  read_data(job, job->bytes * (1 + job->keeps_own));
  return 1;
}

/* Each message in flight has its own place to land. */
static int send_window(const floor_job *job, bool sends, bool receives) {
  size_t count = FLOOR_BYTES_IN_FLIGHT / (job->bytes + 1);
  count = count < 1 ? 1 : count > MOST_IN_FLIGHT ? MOST_IN_FLIGHT : count;
  if (sends) write_data(job, job->bytes);
  for (size_t i = 0; i < count; i++) move(job, sends, receives, i * job->bytes);
  if (receives) read_data(job, count * job->bytes);
  return (int)count;
}

static int stream(const floor_job *job) {
  int count = send_window(job, team.leads, !team.leads);
  floor_meet();
  return count;
}

static int two_streams(const floor_job *job) { return 2 * send_window(job, true, true); }

static int copy(const floor_job *job) {
  if (team.leads) memcpy(team.window, team.send, job->bytes);
  atomic_thread_fence(memory_order_seq_cst);
  return 1;
}

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
add(double *restrict sums, const double *restrict terms, size_t count) {
  for (size_t i = 0; i < count; i++) sums[i] += terms[i];
}

static int sum(const floor_job *job) {
  if (team.leads) add((void *)team.window, (void *)team.send, job->bytes / sizeof(double));
  atomic_thread_fence(memory_order_seq_cst);
  return 1;
}

/* Each process has its share of a file in the working directory. */
static int write_file(const floor_job *job) {
  size_t share = job->bytes / team.ranks;
  floor_check(pwrite(file, team.send, share, (off_t)share * team.rank) == (ssize_t)share,
              "writing a file here");
  floor_meet();
  return 1;
}

static int read_file(const floor_job *job) {
  static size_t written;
  size_t share = job->bytes / team.ranks;
  if (written != job->bytes) write_file(job);
  written = job->bytes;
  floor_check(pread(file, team.receive, share, (off_t)share * team.rank) == (ssize_t)share, "pread");
  return 1;
}

static int mean_count(const floor_job *job) {
  return (int)((job->bytes + sizeof(double) - 1) / sizeof(double));
}
static size_t slot_room(const floor_job *job) { return 2 * (size_t)work_most(mean_count(job)); }

size_t floor_largest_move(const floor_pattern *pattern, const floor_job *job) {
  return pattern->draws ? work_most(mean_count(job)) * sizeof(double) : job->bytes;
}

size_t floor_buffer_bytes(const floor_pattern *pattern, const floor_job *job) {
  return pattern->draws ? WORK_SLOTS * (slot_room(job) + WORK_SHIFT) * sizeof(double)
                        : job->bytes * (1 + job->keeps_own);
}

typedef enum direction { BOTH, IN_TURN, DRAWN } direction;

/* A round of an application pattern: its own filling and checking, around the bare transfer. */
static int fresh_steps(const floor_job *job, direction way) {
  static uint64_t step;
  for (int i = 0; i < WORK_STEPS; i++, step++) {
    uint64_t draw = work_draw(1, step);
    int count = work_count(0, step, mean_count(job)), total = count * (1 + job->keeps_own);
    bool sends = way == BOTH || team.leads == (way == IN_TURN ? i % 2 : work_below(draw, 2));
    bool receives = way == BOTH || !sends;
    floor_move part = {.send_offset = work_place(draw << 8, step, slot_room(job)) * sizeof(double),
                       .receive_offset = work_place(draw << 16, step, slot_room(job)) * sizeof(double),
                       .bytes = count * sizeof(double)};
    double first = (double)(draw >> 44);
    if (sends) work_fill((void *)(team.send + part.send_offset), total, first, 1);
    move_part(job, sends, receives, part);
    if (receives && !work_matches((void *)(team.receive + part.receive_offset), total, first, 1))
      floor_ways_reject();
  }
  return WORK_STEPS;
}

static int fresh_exchange(const floor_job *job) { return fresh_steps(job, BOTH); }
static int fresh_relay(const floor_job *job) { return fresh_steps(job, IN_TURN); }
static int fresh_broadcast(const floor_job *job) { return fresh_steps(job, DRAWN); }

const floor_pattern floor_patterns[] = {{"line", line, false, 0},
                                        {"meeting", meeting, false, 0},
                                        {"one-way", one_way, false, FLOOR_ONE_WAY},
                                        {"exchange", exchange, false, FLOOR_BOTH_WAYS},
                                        {"stream", stream, false, FLOOR_ONE_WAY},
                                        {"two-streams", two_streams, false, FLOOR_BOTH_WAYS},
                                        {"copy", copy, false, 0},
                                        {"sum", sum, false, 0},
                                        {"write", write_file, false, 0},
                                        {"read", read_file, false, 0},
                                        {"fresh-exchange", fresh_exchange, true, FLOOR_BOTH_WAYS},
                                        {"fresh-relay", fresh_relay, true, FLOOR_ONE_WAY},
                                        {"fresh-broadcast", fresh_broadcast, true, FLOOR_ONE_WAY},
                                        {NULL, NULL, false, 0}};
