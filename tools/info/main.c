/* halyard-info: describes this installation, or the machine. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "tools/info/info.h"
#include "topo/picture.h"

static const char USAGE[] =
    "usage: halyard-info [OPTION...]\n"
    "With no option: the version, libraries, transports, GPUs and settings.\n\n"
    "  --json         the same, for programs\n"
    "  --topology     the machine, with its resource keys, GPUs and links\n"
    "  --svg FILE     draw the machine\n"
    "  --record FILE  save the machine, to use elsewhere as HWLOC_XMLFILE\n"
    "  --markdown     the settings, as a page of the manual\n"
    "  --version\n"
    "  --help\n";

typedef struct request {
  bool json, topology;
  const char *svg, *recording;
} request;

static int show_machine(request asked) {
  hy_machine *machine = NULL;
  int err = hy_machine_load(true, &machine);
  if (err != MPI_SUCCESS) return err;
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  const char *name = hy_machine_name(machine, host);
  if (asked.topology) hy_print_topology(machine, name);
  if (asked.svg != NULL) err = hy_picture_write(machine, name, NULL, 0, asked.svg);
  if (asked.recording != NULL && err == MPI_SUCCESS) err = hy_machine_record(machine, asked.recording);
  hy_machine_destroy(machine);
  return err;
}

static void print_json(void) {
  hy_json_open(NULL, '{');
  hy_json_software();
  hy_json_gpus();
  hy_json_settings();
  hy_json_close('}');
}

static int run(request asked) {
  hy_settings_warn_unknown();
  int err = hy_settings_load();
  bool about_machine = asked.topology || asked.svg != NULL || asked.recording != NULL;
  if (about_machine && asked.json) return hy_fail(MPI_ERR_ARG, "--json goes with no other option");
  if (about_machine) return err == MPI_SUCCESS ? show_machine(asked) : err;
  if (asked.json && err == MPI_SUCCESS) print_json();
  if (asked.json) return err;
  /* The list helps most when a setting is bad. */
  if (err == MPI_SUCCESS) hy_print_software();
  if (err == MPI_SUCCESS) hy_print_gpus();
  hy_print_settings();
  return err;
}

int main(int argc, char **argv) {
  static const struct option known[] = {
      {"json", no_argument, NULL, 'j'},      {"topology", no_argument, NULL, 't'},
      {"svg", required_argument, NULL, 's'}, {"record", required_argument, NULL, 'r'},
      {"markdown", no_argument, NULL, 'm'},  {"version", no_argument, NULL, 'V'},
      {"help", no_argument, NULL, 'h'},      {0}};
  request asked = {0};
  for (int letter; (letter = getopt_long(argc, argv, "hV", known, NULL)) != -1;) {
    asked.json |= letter == 'j';
    asked.topology |= letter == 't';
    if (letter == 's') asked.svg = optarg;
    if (letter == 'r') asked.recording = optarg;
    if (letter == 'm') hy_print_settings_page();
    if (letter == 'V') puts("Halyard " HY_VERSION);
    if (letter == 'h' || letter == '?') fputs(USAGE, letter == 'h' ? stdout : stderr);
    if (strchr("mVh?", letter) != NULL) return letter == '?' ? 2 : EXIT_SUCCESS;
  }
  int err = optind < argc ? hy_fail(MPI_ERR_ARG, "\"%s\" is not an option; --help lists them", argv[optind])
                          : run(asked);
  if (err == MPI_SUCCESS) return EXIT_SUCCESS;
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  fflush(stdout);
  fprintf(stderr, "halyard-info: %s\n", cause);
  return EXIT_FAILURE;
}
