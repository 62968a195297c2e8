/* bench/floor/floor.h: what the parts of the floor program share. A pattern is the work of a benchmark case,
 * and a way moves its bytes. Any failure ends the process. */
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { FLOOR_LINE = 64, FLOOR_MOST_RANKS = 32 };

typedef struct floor_counter {
  _Alignas(2 * FLOOR_LINE) _Atomic uint64_t value;
} floor_counter;

/* The first half of the processes has one core and leads. Each is paired with one of the second half. */
typedef struct floor_team {
  int rank, ranks, partner;
  bool leads;
  pid_t partner_pid;
  char *send, *receive; /* at the same addresses in all processes */
  char *window;         /* shared by all */
} floor_team;
extern floor_team team;

/* team.c */
void floor_team_start(int ranks, size_t buffer_bytes);
void floor_team_finish(void);
void *floor_map(size_t bytes, int sharing);
void floor_check(bool succeeded, const char *call);
void floor_await(floor_counter *counter, uint64_t value);
void floor_meet(void);
/* Returns the first process's value on all. */
uint64_t floor_broadcast(uint64_t value);

static inline void floor_set(floor_counter *counter, uint64_t value) {
  atomic_store_explicit(&counter->value, value, memory_order_release);
}

/* What a process and its partner move in one step. */
typedef struct floor_move {
  const char *from;                          /* NULL unless this one sends */
  char *to;                                  /* NULL unless it receives */
  size_t send_offset, receive_offset, bytes; /* both sides know these */
  size_t own_bytes;                          /* it also copies this much for itself, from beyond its data */
} floor_move;

enum { FLOOR_ONE_WAY = 1, FLOOR_BOTH_WAYS = 2, FLOOR_UCX = 4 };

typedef struct floor_way {
  const char *name;
  void (*move)(const floor_move *move, size_t piece_bytes);
  size_t piece_bytes, least_bytes, most_bytes;
  int serves; /* the flags above */
} floor_way;

/* ways.c. The list ends with an empty name. Prepare before the team starts. */
extern const floor_way floor_ways[];
void floor_ways_prepare(int ranks);
/* A way does not count if the kernel refuses its copies, or if it delivers wrong data. */
void floor_ways_reject(void);
/* Whether any process has called floor_ways_reject since the last call. All must call it. */
bool floor_ways_refused(void);

void floor_copy_own(const floor_move *move, size_t done, size_t bytes);

/* ucx.c. A send may end only after its receiver has polled again. */
void floor_by_ucx(const floor_move *move, size_t piece_bytes);
void floor_ucx_poll(void);

typedef struct floor_job {
  const floor_way *way; /* NULL for a pattern that needs none */
  size_t bytes;
  bool touches, keeps_own;
} floor_job;

typedef struct floor_pattern {
  const char *name;
  int (*round)(const floor_job *job); /* returns its number of operations */
  bool draws;                         /* its sizes and buffers change, as an application pattern's do */
  int needs;                          /* FLOOR_ONE_WAY, FLOOR_BOTH_WAYS, or 0 for no way */
} floor_pattern;

/* patterns.c. This list ends likewise. */
extern const floor_pattern floor_patterns[];
/* The most bytes that one step moves, and the bytes that each buffer must have. */
size_t floor_largest_move(const floor_pattern *pattern, const floor_job *job);
size_t floor_buffer_bytes(const floor_pattern *pattern, const floor_job *job);
enum { FLOOR_BYTES_IN_FLIGHT = 2 << 20 };
void floor_patterns_prepare(void);
