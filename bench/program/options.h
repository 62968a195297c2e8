/* bench/program/options.h: halyard-bench's command line, turned into the list of things to measure. */
#pragma once
#include "bench.h"

typedef struct bench_point {
  const bench_case *row;
  int64_t bytes;
} bench_point;

typedef struct bench_options {
  bool help, list, startup, survey, json, device, touch;
  bool first_only; /* only rank 0 has its buffers on the device */
  double seconds;
  uint64_t seed;
  const char *distance_file;
  int64_t calibrate;   /* the largest size to calibrate with, or 0 */
  bench_point *points; /* the caller frees it */
  int point_count;
  char error[200]; /* empty if the command line is good */
} bench_options;

extern const char BENCH_USAGE[];

/* Makes no MPI call. */
void bench_parse_options(int argc, char **argv, bench_options *out);
