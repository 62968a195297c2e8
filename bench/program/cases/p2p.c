/* Point-to-point cases. All pairs of ranks run at once. */
#include <pthread.h>
#include <stdlib.h>

#include "kinds.h"

enum { TAG = 1, SIGNAL_TAG = 30000, MOST_THREADS = 2, MOST_IN_FLIGHT = 256 };
/* Each message in flight has its own place to land. Long messages are fewer, so that the places stay in
 * cache. */
enum { BYTES_IN_FLIGHT = 2 << 20, MOST_QUEUED_BYTES = 1 << 30 };

static MPI_Request persistent_send, persistent_receive;
static MPI_Request *queued;
static int window;

static const char *ping_pong_open(bench *b) {
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  bench_use_buffers(b, b->bytes, b->bytes);
  b->operations = 2;
  if (b->row->variant != PERSISTENT) return NULL;
  MPI_Send_init(b->send, (int)b->bytes, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD, &persistent_send);
  MPI_Recv_init(b->receive, (int)b->bytes, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD, &persistent_receive);
  return NULL;
}

static void ping_pong_step(const bench *b, bool sends) {
  int count = (int)b->bytes;
  MPI_Request request = sends ? persistent_send : persistent_receive;
  if (b->row->variant == BLOCKING) {
    if (sends) MPI_Send(b->send, count, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD);
    if (!sends) MPI_Recv(b->receive, count, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return;
  }
  if (b->row->variant == PERSISTENT)
    MPI_Start(&request);
  else if (sends)
    MPI_Isend(b->send, count, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD, &request);
  else
    MPI_Irecv(b->receive, count, MPI_BYTE, b->partner, TAG, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void ping_pong_round(bench *b) {
  ping_pong_step(b, b->leads);
  ping_pong_step(b, !b->leads);
}

static void ping_pong_expect(bench *b) { bench_expect(b, 0, b->partner, 0, b->bytes); }

static void ping_pong_close(bench *b) {
  if (b->row->variant != PERSISTENT) return;
  MPI_Request_free(&persistent_send);
  MPI_Request_free(&persistent_receive);
}

const bench_kind bench_ping_pong = {
    .open = ping_pong_open, .round = ping_pong_round, .expect = ping_pong_expect, .close = ping_pong_close};

static void signal_partner(const bench *b, bool sends, int tag) {
  if (sends) MPI_Send(NULL, 0, MPI_BYTE, b->partner, tag, MPI_COMM_WORLD);
  if (!sends) MPI_Recv(NULL, 0, MPI_BYTE, b->partner, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static const char *open_lanes(bench *b, int lanes, bool both_ways) {
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  window = (int)bench_clamp(BYTES_IN_FLIGHT / (b->bytes + 1), 1, b->row->detail);
  bool sends = b->leads || both_ways, receives = !b->leads || both_ways;
  bench_use_buffers(b, sends ? b->bytes : 0, receives ? b->bytes * window * lanes : 0);
  b->operations = window * lanes * (both_ways ? 2 : 1);
  return NULL;
}

static void send_window(const bench *b, int lane, bool both_ways) {
  MPI_Request requests[2 * MOST_IN_FLIGHT];
  int used = 0, count = (int)b->bytes;
  for (int i = 0; (!b->leads || both_ways) && i < window; i++)
    MPI_Irecv(b->receive + (lane * window + i) * b->bytes, count, MPI_BYTE, b->partner, lane, MPI_COMM_WORLD,
              &requests[used++]);
  for (int i = 0; (b->leads || both_ways) && i < window; i++)
    MPI_Isend(b->send, count, MPI_BYTE, b->partner, lane, MPI_COMM_WORLD, &requests[used++]);
  bench_wait_all(used, requests);
  if (!both_ways) signal_partner(b, !b->leads, SIGNAL_TAG + lane);
}

static const char *stream_open(bench *b) { return open_lanes(b, 1, b->row->variant == BOTH_WAYS); }

static void stream_round(bench *b) { send_window(b, 0, b->row->variant == BOTH_WAYS); }

static void stream_expect(bench *b) {
  for (int64_t offset = 0; offset < b->receive_bytes; offset += b->bytes)
    bench_expect(b, offset, b->partner, 0, b->bytes);
}

const bench_kind bench_stream = {.open = stream_open, .round = stream_round, .expect = stream_expect};

typedef struct lane {
  const bench *b;
  int number;
  int64_t rounds;
} lane;

static void *run_lane(void *argument) {
  const lane *mine = argument;
  for (int64_t i = 0; i < mine->rounds; i++) send_window(mine->b, mine->number, false);
  return NULL;
}

static const char *threads_open(bench *b) { return open_lanes(b, b->row->variant, false); }

static void threads_batch(bench *b, int64_t rounds) {
  lane lanes[MOST_THREADS] = {{b, 0, rounds}, {b, 1, rounds}};
  pthread_t other;
  bool two = b->row->variant > 1;
  if (two && pthread_create(&other, NULL, run_lane, &lanes[1]) != 0) abort();
  run_lane(&lanes[0]);
  if (two) pthread_join(other, NULL);
}

const bench_kind bench_threads = {.open = threads_open, .batch = threads_batch, .expect = stream_expect};

static const char *queue_open(bench *b) {
  int depth = b->row->detail;
  if (b->ranks < 2) return BENCH_NEEDS_PAIR;
  if (b->bytes * depth > MOST_QUEUED_BYTES) return "would queue over 1 GB";
  bench_use_buffers(b, b->leads ? b->bytes * depth : 0, b->leads ? 0 : b->bytes * depth);
  queued = bench_allocate(depth * sizeof *queued);
  b->operations = depth;
  return NULL;
}

/* One side fills the queue and signals. The other then goes through it backwards, the worst order for a list.
 */
static void queue_round(bench *b) {
  if (b->partner == MPI_PROC_NULL) return;
  int depth = b->row->detail, count = (int)b->bytes;
  int source = b->row->variant == POSTED_ANY_SOURCE ? MPI_ANY_SOURCE : b->partner;
  bool fills = b->leads == (b->row->variant == UNEXPECTED);
  if (!fills) signal_partner(b, false, SIGNAL_TAG);
  for (int i = 0; i < depth; i++) {
    int tag = fills ? i : depth - 1 - i;
    if (b->leads)
      MPI_Isend(b->send + tag * b->bytes, count, MPI_BYTE, b->partner, tag, MPI_COMM_WORLD, &queued[i]);
    else
      MPI_Irecv(b->receive + tag * b->bytes, count, MPI_BYTE, source, tag, MPI_COMM_WORLD, &queued[i]);
  }
  if (fills) signal_partner(b, true, SIGNAL_TAG);
  bench_wait_all(depth, queued);
  if (b->row->variant == UNEXPECTED) signal_partner(b, !b->leads, SIGNAL_TAG + 1);
}

static void queue_expect(bench *b) { bench_expect(b, 0, b->partner, 0, b->receive_bytes); }

static void queue_close(bench *b) {
  (void)b;
  free(queued);
}

const bench_kind bench_queue = {
    .open = queue_open, .round = queue_round, .expect = queue_expect, .close = queue_close};
