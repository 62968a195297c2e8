/* halyard-bench: runs the chosen cases and prints their tables. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "options.h"
#include "survey/survey.h"

static const char *const UNIT_NAMES[] = {"us", "MB/s", "M/s"};
static const char *const UNIT_HEADINGS[] = {"Time (us)", "Bandwidth (MB/s)", "Rate (million/s)"};

static bool needs_threads(const bench_case *row) {
  return strncmp(row->name, "threads/", strlen("threads/")) == 0;
}

static double in_unit(const bench_point *point, double seconds) {
  if (point->row->unit == MICROSECONDS) return seconds * 1e6;
  return (point->row->unit == MEGABYTES_PER_SECOND ? (double)point->bytes : 1) / seconds / 1e6;
}

static void print_json(const bench_point *point, const bench_result *result) {
  printf("{\"case\": \"%s\", \"bytes\": %" PRId64, point->row->name, point->bytes);
  if (result != NULL && result->skipped != NULL)
    printf(", \"status\": \"skipped\", \"reason\": \"%s\"", result->skipped);
  else if (result != NULL)
    printf(
        ", \"status\": \"%s\", \"us\": %.6g, \"least_us\": %.6g, \"most_us\": %.6g, \"value\": %.6g, "
        "\"unit\": \"%s\"",
        result->wrong ? "wrong data" : "ok", result->median * 1e6, result->least * 1e6, result->most * 1e6,
        in_unit(point, result->median), UNIT_NAMES[point->row->unit]);
  if (result != NULL && result->distance[0] > 0)
    printf(", \"distance_us\": [%.3g, %.3g]", result->distance[0] * 1e6, result->distance[1] * 1e6);
  puts("}");
}

static void print_row(const bench_point *point, bool first, const bench_result *result) {
  if (first)
    printf("\n# %s\n# %-10s %18s %10s\n", point->row->name, "Size", UNIT_HEADINGS[point->row->unit],
           "Spread");
  if (result->skipped != NULL)
    printf("%-12" PRId64 " skipped: it %s\n", point->bytes, result->skipped);
  else
    printf("%-12" PRId64 " %18.3f %9.0f%%%s\n", point->bytes, in_unit(point, result->median),
           100 * (result->most - result->least) / result->median, result->wrong ? "  WRONG DATA" : "");
}

static bool starts_table(const bench_options *options, int i) {
  return i == 0 || options->points[i].row != options->points[i - 1].row;
}

static void list_points(const bench_options *options) {
  for (int i = 0; i < options->point_count; i++) {
    const bench_point *point = &options->points[i];
    if (options->json) {
      print_json(point, NULL);
      continue;
    }
    if (starts_table(options, i)) printf("%-36s", point->row->name);
    printf(" %" PRId64 "%s", point->bytes,
           i + 1 == options->point_count || starts_table(options, i + 1) ? "\n" : "");
  }
}

static double resident_megabytes(void) {
  char text[128] = "", *rest = text;
  FILE *file = fopen("/proc/self/statm", "r");
  if (file != NULL && fgets(text, sizeof text, file) != NULL) rest += strcspn(text, " ");
  if (file != NULL) fclose(file);
  return strtod(rest, NULL) * (double)sysconf(_SC_PAGESIZE) / 1e6;
}

static void print_start(const bench_options *options, int ranks, double init_seconds) {
  if (options->json) {
    printf("{\"ranks\": %d, \"init_us\": %.0f, \"resident_mb\": %.2f}\n", ranks, init_seconds * 1e6,
           resident_megabytes());
    return;
  }
  static char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length = 0;
  MPI_Get_library_version(version, &length);
  printf("# %.*s\n# %d ranks, %s memory. Rank 0 spent %.1f ms in MPI_Init and holds %.1f MB.\n",
         (int)strcspn(version, "\n"), version, ranks,
         options->first_only ? "device and host"
         : options->device   ? "device"
                             : "host",
         init_seconds * 1e3, resident_megabytes());
}

/* The floor for each size of a ping-pong between a device and the host. */
static void print_bare_copies(const bench_options *options) {
  for (const bench_point *point = options->points; point < options->points + options->point_count; point++)
    if (strcmp(point->row->name, "p2p/latency") == 0 && point->bytes > 0)
      printf("# A bare copy of %" PRId64 " bytes and its wait take %.2f us.\n", point->bytes,
             1e6 * bench_device_bare_copy(point->bytes, options->seconds));
}

static bool on_one_host(int ranks) {
  MPI_Comm host;
  int size = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_size(host, &size);
  MPI_Comm_free(&host);
  return size == ranks;
}

/* Returns how many points moved wrong data. */
static int run_points(const bench_options *options, bench *b, bool threads) {
  int half = b->ranks / 2, wrong = 0;
  if (options->distance_file != NULL && b->ranks == 2) bench_distance_start(b, options->distance_file);
  b->one_host = on_one_host(b->ranks);
  b->leads = b->rank < half;
  b->partner = b->leads ? b->rank + half : b->rank < 2 * half ? b->rank - half : MPI_PROC_NULL;
  for (int i = 0; i < options->point_count; i++) {
    const bench_point *point = &options->points[i];
    b->row = point->row;
    b->bytes = point->bytes;
    b->touch = options->touch || strstr(b->row->name, "/touch") != NULL;
    bench_result result = {.skipped = "needs MPI_THREAD_MULTIPLE; run threads cases by themselves"};
    if (threads || !needs_threads(b->row)) result = bench_measure(b, options->seconds);
    wrong += result.wrong;
    if (b->rank == 0 && options->json) print_json(point, &result);
    if (b->rank == 0 && !options->json) print_row(point, starts_table(options, i), &result);
  }
  bench_release_teams();
  bench_release_buffers(b->device);
  return wrong;
}

static int run(const bench_options *options) {
  /* MPI_THREAD_MULTIPLE would slow any other case down. */
  bool threads = options->point_count > 0, good = options->error[0] == '\0';
  for (int i = 0; i < options->point_count; i++) threads &= needs_threads(options->points[i].row);
  if (options->device && good) bench_device_start();

  int provided = 0, wrong = 0;
  double start = bench_now();
  MPI_Init_thread(NULL, NULL, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  double init_seconds = bench_now() - start;
  bench b = {.comm = MPI_COMM_WORLD, .any_device = options->device, .seed = options->seed};
  MPI_Comm_rank(MPI_COMM_WORLD, &b.rank);
  b.device = options->device && (b.rank == 0 || !options->first_only);
  MPI_Comm_size(MPI_COMM_WORLD, &b.ranks);
  setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
  if (b.rank == 0 && !good) fprintf(stderr, "halyard-bench: %s\n", options->error);
  if (b.rank == 0 && good) print_start(options, b.ranks, init_seconds);
  if (b.rank == 0 && good && options->first_only && !options->json) print_bare_copies(options);
  if (good) wrong = run_points(options, &b, threads && provided == MPI_THREAD_MULTIPLE);
  if (b.rank == 0 && wrong > 0) fprintf(stderr, "halyard-bench: %d measurements moved wrong data\n", wrong);
  bool failed = good && options->calibrate > 0 && !bench_calibrate(&b, options->seconds, options->calibrate);
  MPI_Finalize();
  return !good ? 2 : wrong > 0 || failed;
}

int main(int argc, char **argv) {
  bench_options options;
  bench_parse_options(argc, argv, &options);
  int status = EXIT_SUCCESS;
  if (options.help)
    fputs(BENCH_USAGE, stdout);
  else if (options.list && options.error[0] == '\0')
    list_points(&options);
  else if (options.survey && options.error[0] == '\0')
    status = survey_run();
  else
    status = run(&options);
  free(options.points);
  return status;
}
