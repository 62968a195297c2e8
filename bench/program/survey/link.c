/* Measures one link by ping-pong. The first end leads: a message's tag gives the power of two of its size, or
 * tells the other end to check what it got last. */
#include <stdlib.h>
#include <string.h>

#include "survey.h"

enum { SHORT = 3, FIRST_LONG = 16, LONGEST_ON_HOST = 22, LONGEST_ON_DEVICE = 24, CHECK = 30, SKIP = 31 };
enum { LEAST_SAMPLES = 3, MOST_SAMPLES = 201 };
/* For each figure. The size grows only while a round trip is shorter, so a bad link takes little longer. */
static const double SECONDS = 0.004;

static struct {
  bool device;
  int longest;
  char *send, *receive;
  uint64_t *mirror; /* on the host */
} buffers;

/* Halyard's counters of the paths that are slow for device data. Another MPI lacks them, and they read 0. */
enum { STAGED, THROUGH_IPC, COUNTERS };
static MPI_T_pvar_session session;
static struct {
  const char *name;
  bool exists;
  MPI_T_pvar_handle handle;
} counters[COUNTERS] = {{.name = "halyard_pipeline_operations"}, {.name = "halyard_cuda_ipc_operations"}};

static void open_counters(void) {
  int level = 0, index = 0, count = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  MPI_T_pvar_session_create(&session);
  for (int i = 0; i < COUNTERS; i++) {
    counters[i].exists =
        MPI_T_pvar_get_index(counters[i].name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS;
    if (!counters[i].exists) continue;
    MPI_T_pvar_handle_alloc(session, index, NULL, &counters[i].handle, &count);
    MPI_T_pvar_start(session, counters[i].handle);
  }
}

static int64_t take_count(int counter) {
  unsigned long long value = 0;
  if (counters[counter].exists) MPI_T_pvar_readreset(session, counters[counter].handle, &value);
  return (int64_t)value;
}

static uint64_t word_of(int rank, size_t index) {
  return (index + ((uint64_t)rank << 32) + 1) * 0x9e3779b97f4a7c15U;
}

void survey_open_buffers(const survey *s, bool device) {
  buffers.device = device;
  buffers.longest = device ? LONGEST_ON_DEVICE : LONGEST_ON_HOST;
  size_t bytes = (size_t)1 << buffers.longest;
  buffers.mirror = bench_allocate(bytes);
  for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) buffers.mirror[i] = word_of(s->rank, i);
  buffers.send = device ? bench_device_allocate(bytes) : (char *)buffers.mirror;
  buffers.receive = device ? bench_device_allocate(bytes) : bench_allocate(bytes);
  if (!device) return;
  bench_device_write(buffers.send, buffers.mirror, bytes);
  bench_device_set(buffers.receive, 0, bytes);
  open_counters();
}

void survey_close_buffers(void) {
  free(buffers.mirror);
  if (!buffers.device) {
    free(buffers.receive);
    return;
  }
  bench_device_free(buffers.send);
  bench_device_free(buffers.receive);
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
}

/* Also clears it, so that the next check sees only new data. */
static bool received_wrongly(int peer, int power) {
  size_t bytes = (size_t)1 << power;
  const uint64_t *words = buffers.device ? buffers.mirror : (const uint64_t *)(void *)buffers.receive;
  if (buffers.device) bench_device_read(buffers.mirror, buffers.receive, bytes);
  bool wrong = false;
  for (size_t i = 0; i < bytes / sizeof *words; i++) wrong |= words[i] != word_of(peer, i);
  if (buffers.device)
    bench_device_set(buffers.receive, 0, bytes);
  else
    memset(buffers.receive, 0, bytes);
  return wrong;
}

/* After messages of one kind, short or long. */
static void note_paths(survey *s, int peer, int power, int round_trips) {
  if (!buffers.device) return;
  int64_t staged = take_count(STAGED), through_ipc = take_count(THROUGH_IPC);
  survey_flaw staging = s->ranks[peer].node == s->ranks[s->rank].node ? SURVEY_NO_IPC : SURVEY_UCX_LACKS_CUDA;
  if (power == SHORT && staged + through_ipc >= round_trips) s->flaws |= 1U << SURVEY_NO_GDRCOPY;
  if (power != SHORT && staged >= round_trips) s->flaws |= 1U << staging;
}

/* Returns false if the link is skipped. */
static bool follow(survey *s, int peer) {
  for (int power = 0, round_trips = 0;; round_trips++) {
    MPI_Status status;
    MPI_Recv(buffers.receive, 1 << buffers.longest, MPI_BYTE, peer, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (status.MPI_TAG == SKIP) return false;
    if (status.MPI_TAG == CHECK) {
      int wrong = received_wrongly(peer, power);
      note_paths(s, peer, power, round_trips);
      MPI_Send(&wrong, 1, MPI_INT, peer, CHECK, MPI_COMM_WORLD);
      return true;
    }
    power = status.MPI_TAG;
    MPI_Send(buffers.send, 1 << power, MPI_BYTE, peer, power, MPI_COMM_WORLD);
  }
}

static double time_round_trip(int peer, int power) {
  double start = bench_now();
  MPI_Send(buffers.send, 1 << power, MPI_BYTE, peer, power, MPI_COMM_WORLD);
  MPI_Recv(buffers.receive, 1 << power, MPI_BYTE, peer, power, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return bench_now() - start;
}

/* Returns the median time one way. The first round trip, which connects, maps or registers, does not count.
 */
static double lead(survey *s, survey_link *link, int *power) {
  int peer = link->ends[1], round_trips = 1, count = 0, wrong = 0;
  double samples[MOST_SAMPLES];
  time_round_trip(peer, *power);
  for (; *power != SHORT && *power < buffers.longest && time_round_trip(peer, *power) < SECONDS / 4;
       round_trips++)
    *power += 2;
  for (double start = bench_now();
       count < LEAST_SAMPLES || (count < MOST_SAMPLES && bench_now() - start < SECONDS);)
    samples[count++] = time_round_trip(peer, *power) / 2;
  MPI_Send(NULL, 0, MPI_BYTE, peer, CHECK, MPI_COMM_WORLD);
  link->wrong |= received_wrongly(peer, *power);
  note_paths(s, peer, *power, round_trips + count);
  MPI_Recv(&wrong, 1, MPI_INT, peer, CHECK, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  link->wrong |= wrong != 0;
  return survey_median(samples, count);
}

void survey_measure(survey *s, survey_link *link, double deadline) {
  if (s->rank == link->ends[1]) {
    if (follow(s, link->ends[0])) follow(s, link->ends[0]);
  } else if (bench_now() > deadline) {
    MPI_Send(NULL, 0, MPI_BYTE, link->ends[1], SKIP, MPI_COMM_WORLD);
  } else {
    int short_power = SHORT, power = FIRST_LONG;
    link->latency = lead(s, link, &short_power);
    double seconds = lead(s, link, &power);
    link->bandwidth = (double)(1 << power) / seconds;
  }
}
