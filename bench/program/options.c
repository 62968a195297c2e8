#include "options.h"

#include <ctype.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "app/work.h"

enum { MOST_BYTES = 1 << 30, PATTERN_TEXT = 128 };

const char BENCH_USAGE[] =
    "usage: mpirun -n N halyard-bench [OPTION...] [CASE...]\n"
    "Times MPI operations and checks the data that they move.\n\n"
    "A CASE is a whole name (coll/allreduce), or parts of names (latency, rma, dynamic/put, 'coll/i*'),\n"
    "with @SIZES after it if wanted. The default is every case but threads, which must run by themselves.\n\n"
    "  -s, --sizes SIZES  sizes in bytes, such as 8,48K,4M; 8:64M doubles from one to the other\n"
    "  -t, --time S       seconds for each measurement (default 0.05)\n"
    "      --seed N       draw the app cases' sizes, buffers, roots and data from N (default 1)\n"
    "  -d, --device       put the buffers in GPU memory\n"
    "      --device=first the same on the first rank only, so that no other process uses its GPU\n"
    "      --touch        write the send buffer and read the receive buffer in each round\n"
    "      --startup      only start and end, and report MPI_Init's time and the resident memory\n"
    "      --survey       check all nodes and links in under a minute, and name what is slow or set up "
    "wrongly\n"
    "      --calibrate    time NCCL against Halyard's own collectives, and print the settings to use;\n"
    "                     --calibrate=SIZE sets the largest size (default 256M)\n"
    "      --distance F   with 2 ranks and --json, also time a cache line between them, through file F\n"
    "      --json         print one JSON object a line\n"
    "  -l, --list         list the cases and their sizes\n"
    "  -h, --help\n";

#define FAIL(options, ...) snprintf((options)->error, sizeof(options)->error, __VA_ARGS__)

/* Returns -1 for anything but a size up to MOST_BYTES. */
static int64_t read_size(const char **text) {
  static const char units[] = "KMG";
  if (!isdigit((unsigned char)**text)) return -1;
  char *rest = NULL;
  int64_t value = strtoll(*text, &rest, 10);
  const char *unit = *rest == '\0' ? NULL : strchr(units, toupper((unsigned char)*rest));
  int shift = unit == NULL ? 0 : 10 * (int)(unit - units + 1);
  rest += unit != NULL;
  *text = rest + (toupper((unsigned char)*rest) == 'B');
  return value > MOST_BYTES >> shift ? -1 : value << shift;
}

static void read_calibration(bench_options *options, const char *size) {
  const char *rest = size;
  options->calibrate = read_size(&rest);
  if (options->calibrate < 4096 || *rest != '\0')
    FAIL(options, "--calibrate is \"%.64s\"; it takes a size from 4K to 1G", size);
}

static void read_device(bench_options *options, const char *ranks) {
  options->first_only = strcasecmp(ranks, "first") == 0;
  if (!options->first_only) FAIL(options, "--device is \"%.64s\"; it takes no value, or first", ranks);
}

static void read_seed(bench_options *options, const char *text) {
  char *rest = NULL;
  options->seed = strtoull(text, &rest, 10);
  if (!isdigit((unsigned char)*text) || *rest != '\0' || options->seed > UINT32_MAX)
    FAIL(options, "--seed is \"%.64s\"; it takes a whole number from 0 to %u", text, UINT32_MAX);
}

/* Up to a fifth more or less, in whole doubles, so that no threshold can be fitted to the list. */
static int64_t draw_size(const bench_options *options, const bench_case *row, int64_t bytes) {
  uint64_t draw = work_draw(options->seed, (uint64_t)bytes);
  for (const char *letter = row->name; *letter != '\0'; letter++) draw = work_draw(draw, (uint64_t)*letter);
  return (bytes * (800 + work_below(draw, 401)) / 1000 + 7) / 8 * 8;
}

static void add_point(bench_options *options, const bench_case *row, int64_t bytes) {
  bench_point *grown = realloc(options->points, (options->point_count + 1) * sizeof *grown);
  if (grown == NULL) {
    FAIL(options, "out of memory");
    return;
  }
  options->points = grown;
  grown[options->point_count++] = (bench_point){row, bytes};
}

static void add_case(bench_options *options, const bench_case *row, const char *sizes) {
  if (sizes == NULL || strcmp(row->sizes, "0") == 0) sizes = row->sizes;
  bool drawn = sizes == row->sizes && row->kind->draws_sizes;
  for (const char *text = sizes;; text++) {
    int64_t first = read_size(&text), last = first;
    if (*text == ':') {
      text++;
      last = read_size(&text);
    }
    if (first < 0 || last < first || (*text != ',' && *text != '\0')) {
      FAIL(options, "\"%.64s\" is not a list of sizes up to 1G, such as 8,48K,4M or 8:64M", sizes);
      return;
    }
    for (int64_t bytes = first; bytes <= last; bytes += bytes > 0 ? bytes : 1)
      add_point(options, row, drawn ? draw_size(options, row, bytes) : bytes);
    if (*text == '\0') return;
  }
}

static bool has_part(const char *name, const char *pattern) {
  for (const char *part = name; part != NULL; part = strchr(part, '/')) {
    part += *part == '/';
    if (fnmatch(pattern, part, FNM_PATHNAME | FNM_LEADING_DIR | FNM_CASEFOLD) == 0) return true;
  }
  return false;
}

static void add_matches(bench_options *options, const char *argument, const char *sizes) {
  char pattern[PATTERN_TEXT];
  snprintf(pattern, sizeof pattern, "%.*s", (int)strcspn(argument, "@"), argument);
  if (strchr(argument, '@') != NULL) sizes = strchr(argument, '@') + 1;
  for (int i = 0; i < bench_case_count; i++) {
    if (strcasecmp(bench_cases[i].name, pattern) != 0) continue;
    add_case(options, &bench_cases[i], sizes);
    return;
  }
  bool found = false;
  for (int i = 0; i < bench_case_count; i++) {
    if (!has_part(bench_cases[i].name, pattern)) continue;
    add_case(options, &bench_cases[i], sizes);
    found = true;
  }
  if (!found) FAIL(options, "no case is called \"%.64s\"; --list shows them all", pattern);
}

void bench_parse_options(int argc, char **argv, bench_options *out) {
  static const struct option known[] = {{"sizes", required_argument, NULL, 's'},
                                        {"seed", required_argument, NULL, 'R'},
                                        {"time", required_argument, NULL, 't'},
                                        {"device", optional_argument, NULL, 'd'},
                                        {"touch", no_argument, NULL, 'T'},
                                        {"startup", no_argument, NULL, 'S'},
                                        {"survey", no_argument, NULL, 'V'},
                                        {"calibrate", optional_argument, NULL, 'C'},
                                        {"json", no_argument, NULL, 'j'},
                                        {"list", no_argument, NULL, 'l'},
                                        {"help", no_argument, NULL, 'h'},
                                        {"distance", required_argument, NULL, 'D'},
                                        {0}};
  *out = (bench_options){.seconds = 0.05, .seed = 1};
  const char *sizes = NULL;
  for (int letter; (letter = getopt_long(argc, argv, ":s:t:dlh", known, NULL)) != -1;) {
    if (letter == 'C') read_calibration(out, optarg != NULL ? optarg : "256M");
    out->device |= letter == 'd' || letter == 'C';
    if (letter == 'd' && optarg != NULL) read_device(out, optarg);
    out->touch |= letter == 'T';
    out->survey |= letter == 'V';
    out->startup |= letter == 'S';
    out->json |= letter == 'j';
    out->list |= letter == 'l';
    out->help |= letter == 'h';
    if (letter == 'R' && optarg != NULL) read_seed(out, optarg);
    if (letter == 's') sizes = optarg;
    if (letter == 'D') out->distance_file = optarg;
    if (letter == ':') FAIL(out, "%.64s needs a value", argv[optind - 1]);
    if (letter == '?') FAIL(out, "%.64s is not an option; --help lists them", argv[optind - 1]);
    if (letter != 't') continue;
    char *rest = NULL;
    out->seconds = strtod(optarg, &rest);
    if (*rest != '\0' || !(out->seconds > 0 && out->seconds <= 3600))
      FAIL(out, "--time is \"%.64s\"; it takes seconds, above 0 and up to 3600", optarg);
  }
  for (int i = optind; i < argc; i++) add_matches(out, argv[i], sizes);
  if (out->calibrate && (optind < argc || sizes != NULL || out->json))
    FAIL(out, "--calibrate takes no cases, --sizes or --json");
  if (out->survey && argc > 2) FAIL(out, "--survey takes no cases or other options");
  if (out->calibrate && out->first_only) FAIL(out, "--calibrate needs device memory on all ranks");
  if (optind == argc && !out->startup && !out->calibrate) add_matches(out, "*", sizes);
}
