/* bench/program/bench.h: what a benchmark case is, and what it may use. Only standard MPI is called, so the
 * same source builds against any MPI. Errors in MPI calls are fatal, by MPI's default. One case is open at a
 * time. */
#pragma once
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct bench bench;

typedef enum bench_form { BLOCKING, NONBLOCKING, PERSISTENT } bench_form;
typedef enum bench_unit { MICROSECONDS, MEGABYTES_PER_SECOND, MILLIONS_PER_SECOND } bench_unit;

/* The code behind some cases. Every rank makes each call. */
typedef struct bench_kind {
  const char *(*open)(bench *b); /* returns why the case cannot run, the same on all ranks, or NULL */
  void (*round)(bench *b);       /* what is timed */
  void (*batch)(bench *b, int64_t rounds); /* in place of `round`, for a case that loops by itself */
  void (*expect)(bench *b);                /* says what one round must leave in the receive buffer */
  void (*publish)(bench *b);               /* optional: orders our own loads and stores with MPI's */
  void (*close)(bench *b);                 /* optional */
  bool draws_sizes;                        /* the seed moves the sizes in its rows */
} bench_kind;

typedef struct bench_case {
  const char *name;
  const char *sizes; /* in bytes, as --sizes takes them */
  const bench_kind *kind;
  int variant; /* the kind gives the meaning of these two */
  int detail;
  bench_unit unit;
} bench_case;

extern const bench_case bench_cases[];
extern const int bench_case_count;

struct bench {
  const bench_case *row;
  int64_t bytes;
  uint64_t seed;
  MPI_Comm comm;   /* what the plain collectives run on; it has the ranks of MPI_COMM_WORLD */
  bool device;     /* this rank's buffers are in GPU memory */
  bool any_device; /* some rank's are */
  bool one_host;
  bool touch; /* each round also writes the send buffer and reads the receive buffer */
  int rank, ranks;
  int partner; /* the first half of the ranks pairs with the second; an odd one out has MPI_PROC_NULL */
  bool leads;  /* this rank is the first of its pair */

  /* Set by `open`. */
  char *send, *receive;
  int64_t send_bytes, receive_bytes;
  bool reals;     /* the data must be doubles that add up exactly */
  int operations; /* in one round; results are for one operation */
  bool wrong;     /* a case may also set it */
};

static inline int64_t bench_clamp(int64_t value, int64_t least, int64_t most) {
  return value < least ? least : value > most ? most : value;
}

/* data.c. Buffers are kept from case to case, so that they are mapped in once. */
void *bench_allocate(size_t bytes); /* zeroed host memory, or the job ends */
void bench_use_buffers(bench *b, int64_t send_bytes, int64_t receive_bytes);
void bench_release_buffers(bool device);
/* Gives the send buffer new contents and fills the receive buffer with BENCH_UNTOUCHED bytes. */
enum { BENCH_UNTOUCHED = 0xa5 };
void bench_reset_data(bench *b);
void bench_write_send_buffer(const bench *b);
void bench_read_receive_buffer(const bench *b);
/* For `expect`: at `offset` are the bytes at `source_offset` of a rank's send buffer, or their sum as doubles
 * over the ranks below `end_rank`. Any other byte must be untouched. */
void bench_expect(const bench *b, int64_t offset, int source, int64_t source_offset, int64_t bytes);
void bench_expect_sum(int64_t offset, int end_rank, int64_t source_offset, int64_t bytes);
/* The first 64-bit integer of a rank's send buffer was added to that of ours. */
void bench_expect_added(int source);
void bench_expect_anything(void);
bool bench_data_is_right(bench *b);

/* app/app.c. Frees the communicators that the application patterns share. */
void bench_release_teams(void);

/* device.c. Any failure ends the process with the driver's reason. */
void bench_device_start(void);
typedef struct bench_gpu {
  char uuid[16], bus_id[16];
  bool has_dma_buf;
} bench_gpu;
/* The same if there is a driver and a GPU, which it then describes. */
void bench_device_start_if_present(bench_gpu *out);
char *bench_device_allocate(size_t bytes);
void bench_device_free(char *address);
void bench_device_write(char *address, const void *data, size_t bytes);
void bench_device_read(void *data, const char *address, size_t bytes);
void bench_device_set(char *address, int byte, size_t bytes);
/* Seconds for one copy to or from pinned memory and the wait for it, which no message can beat with the GPU's
 * help. */
double bench_device_bare_copy(size_t bytes, double seconds);

/* distance.c. For a job of 2 ranks; both call. The result is in seconds, and 0 unless it was started. */
void bench_distance_start(const bench *b, const char *path);
double bench_distance(const bench *b);

/* measure.c */
typedef struct bench_result {
  const char *skipped; /* the reason, or NULL */
  bool wrong;
  double median, least, most; /* seconds for one operation, on the slowest rank */
  double distance[2];         /* before and after */
} bench_result;
double bench_now(void);
bench_result bench_measure(bench *b, double seconds);

/* calibrate.c. Prints the thresholds for NCCL, and returns whether it could find them. */
bool bench_calibrate(bench *b, double seconds, int64_t most_bytes);
