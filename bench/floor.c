/* floor SIZE...: the least time that this machine needs to move SIZE bytes from one process to another, with
 * no MPI. It plays ping-pong on the first two allowed cores by several plain methods, and prints the best
 * one-way time. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { LINE = 64, APART = 128, SLOTS = 8, LARGEST_SLOT = 128 << 10, SAMPLES = 7, MOST_BYTES = 1 << 30 };
static const double SAMPLE_SECONDS = 0.002;

typedef struct counter {
  _Alignas(APART) _Atomic uint64_t value;
} counter;

typedef struct shared {
  counter posted[2], taken[2]; /* each written by one side */
  counter ball, meeting[2], verdict, refused;
  char ring[2][SLOTS][LARGEST_SLOT];
} shared;

static shared *page;
static int side;
static pid_t other;
static char *send_buffer, *receive_buffer; /* at the same addresses in both processes */

static void set(counter *c, uint64_t value) { atomic_store_explicit(&c->value, value, memory_order_release); }
static uint64_t get(counter *c) { return atomic_load_explicit(&c->value, memory_order_acquire); }

static void await(counter *c, uint64_t value) {
  while (get(c) < value) continue;
}

static void meet(void) {
  static uint64_t meetings;
  set(&page->meeting[side], ++meetings);
  await(&page->meeting[!side], meetings);
}

/* Each method moves one message; both sides call it, and `sends` says which this is. */
typedef void method(bool sends, size_t bytes, size_t slot_bytes);

static void by_one_line(bool sends, size_t bytes, size_t slot_bytes) {
  static uint64_t turn;
  (void)bytes, (void)slot_bytes;
  (sends ? set : await)(&page->ball, ++turn);
}

/* Stores that bypass the cache, which is quicker between cores that share none. `to` is aligned. */
static void *stream(void *to, const void *from, size_t bytes) {
  size_t done = 0;
#ifdef __SSE2__
  for (; done + sizeof(__m128i) <= bytes; done += sizeof(__m128i))
    _mm_stream_si128((void *)((char *)to + done), _mm_loadu_si128((const void *)((const char *)from + done)));
  _mm_sfence();
#endif
  return memcpy((char *)to + done, (const char *)from + done, bytes - done);
}

static void use_ring(bool sends, size_t bytes, size_t slot_bytes,
                     void *(*fill)(void *, const void *, size_t)) {
  static uint64_t pieces[2];
  int from = sends ? side : !side;
  for (size_t done = 0; done < bytes; done += slot_bytes) {
    size_t piece = bytes - done < slot_bytes ? bytes - done : slot_bytes;
    uint64_t number = ++pieces[from];
    char *slot = page->ring[from][0] + number % SLOTS * slot_bytes;
    if (sends && done >= SLOTS * slot_bytes) await(&page->taken[from], number - SLOTS);
    if (!sends) await(&page->posted[from], number);
    if (sends) fill(slot, send_buffer + done, piece);
    if (!sends) memcpy(receive_buffer + done, slot, piece);
    set(sends ? &page->posted[from] : &page->taken[from], number);
  }
}

static void by_ring(bool sends, size_t bytes, size_t slot_bytes) {
  use_ring(sends, bytes, slot_bytes, memcpy);
}
static void by_streaming(bool sends, size_t bytes, size_t slot_bytes) {
  use_ring(sends, bytes, slot_bytes, stream);
}

/* The sender writes the first half into the receiver while the receiver reads the second. */
static void by_halves(bool sends, size_t bytes, size_t slot_bytes) {
  (void)slot_bytes;
  size_t start = sends ? 0 : bytes / 2, length = sends ? bytes / 2 : bytes - start;
  struct iovec from = {send_buffer + start, length}, to = {receive_buffer + start, length};
  ssize_t moved =
      sends ? process_vm_writev(other, &from, 1, &to, 1, 0) : process_vm_readv(other, &to, 1, &from, 1, 0);
  if (moved != (ssize_t)length) set(&page->refused, 1);
  meet();
}

static const struct way {
  const char *name;
  method *move;
  size_t slot_bytes;
} WAYS[] = {{"one cache line", by_one_line, 0},
            {"ring of 2K", by_ring, 2 << 10},
            {"ring of 8K", by_ring, 8 << 10},
            {"ring of 32K", by_ring, 32 << 10},
            {"ring of 128K", by_ring, LARGEST_SLOT},
            {"streamed ring of 8K", by_streaming, 8 << 10},
            {"streamed ring of 32K", by_streaming, 32 << 10},
            {"streamed ring of 128K", by_streaming, LARGEST_SLOT},
            {"each side moves half", by_halves, 0}};

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double time_one_way(const struct way *way, size_t bytes, uint64_t rounds) {
  meet();
  double start = now();
  for (uint64_t i = 0; i < 2 * rounds; i++) way->move((int)(i % 2) == side, bytes, way->slot_bytes);
  return (now() - start) / (2.0 * (double)rounds);
}

static int compare_doubles(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_time(const struct way *way, size_t bytes) {
  time_one_way(way, bytes, 1);
  double pilot = time_one_way(way, bytes, 2), samples[SAMPLES];
  if (side == 0) set(&page->verdict, 1 + (uint64_t)(SAMPLE_SECONDS / (2 * pilot)));
  meet();
  uint64_t rounds = get(&page->verdict);
  for (int i = 0; i < SAMPLES; i++) samples[i] = time_one_way(way, bytes, rounds);
  qsort(samples, SAMPLES, sizeof *samples, compare_doubles);
  return samples[SAMPLES / 2];
}

static void measure(size_t bytes) {
  const struct way *best = NULL;
  double least = 0;
  for (const struct way *way = WAYS; way < WAYS + sizeof WAYS / sizeof *WAYS; way++) {
    if ((way->move == by_one_line) != (bytes < LINE)) continue;
    double seconds = median_time(way, bytes);
    if ((way->move == by_halves && get(&page->refused)) || (best != NULL && seconds >= least)) continue;
    best = way;
    least = seconds;
  }
  if (side == 0 && best != NULL)
    printf("{\"bytes\": %zu, \"us\": %.6g, \"method\": \"%s\"}\n", bytes, least * 1e6, best->name);
}

static void *map(size_t bytes, int sharing) {
  void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  if (address != MAP_FAILED) return address;
  perror("floor: mmap");
  exit(EXIT_FAILURE);
}

static void split_onto_two_cores(const cpu_set_t *allowed) {
  pid_t parent = getpid();
  other = fork();
  if (other < 0) {
    perror("floor: fork");
    exit(EXIT_FAILURE);
  }
  side = other == 0;
  if (side == 1) {
    other = parent;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  prctl(PR_SET_PTRACER, other);
  cpu_set_t mine;
  CPU_ZERO(&mine);
  for (int cpu = 0, seen = 0; seen <= side; cpu++)
    if (CPU_ISSET(cpu, allowed) && seen++ == side) CPU_SET(cpu, &mine);
  sched_setaffinity(0, sizeof mine, &mine);
}

int main(int argc, char **argv) {
  size_t largest = 1;
  for (int i = 1; i < argc; i++)
    largest = strtoul(argv[i], NULL, 10) > largest ? strtoul(argv[i], NULL, 10) : largest;
  cpu_set_t allowed;
  if (argc < 2 || largest > MOST_BYTES || sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
      CPU_COUNT(&allowed) < 2) {
    fputs("usage: floor SIZE... (bytes, up to 2^30); it needs two cores\n", stderr);
    return 2;
  }
  page = map(sizeof *page, MAP_SHARED);
  send_buffer = map(2 * largest, MAP_PRIVATE);
  receive_buffer = send_buffer + largest;
  split_onto_two_cores(&allowed);
  memset(send_buffer, 1, 2 * largest);
  for (int i = 1; i < argc; i++) measure(strtoul(argv[i], NULL, 10));
  meet();
  if (side == 0) waitpid(other, NULL, 0);
  return 0;
}
