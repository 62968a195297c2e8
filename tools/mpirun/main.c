/* mpirun and mpiexec: reads the command line and the surroundings, and becomes the front or an agent. */
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/diagnosis/where/describe.h"
#include "runtime/diagnosis/where/failure.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/allocation.h"
#include "tools/mpirun/front/front.h"
#include "tools/mpirun/front/guest.h"
#include "tools/mpirun/preview.h"
#include "tools/mpirun/process.h"

/* Only numeric addresses are compared: a name lookup can take seconds. */
static void add_own_addresses(hy_arena *arena, hy_words *names) {
  struct ifaddrs *interfaces = NULL;
  if (getifaddrs(&interfaces) != 0) return;
  for (const struct ifaddrs *i = interfaces; i != NULL; i = i->ifa_next) {
    char text[NI_MAXHOST];
    if (i->ifa_addr != NULL && getnameinfo(i->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL,
                                           0, NI_NUMERICHOST) == 0)
      hy_words_add(arena, names, hy_arena_copy(arena, text, strlen(text)));
  }
  freeifaddrs(interfaces);
}

/* The first name is the one in messages. Slurm's name for this host need not be the kernel's. */
static void find_own_names(hy_arena *arena, hy_words *names) {
  char *own = hy_arena_allocate(arena, HOST_NAME_MAX + 1);
  gethostname(own, HOST_NAME_MAX);
  const char *const known[] = {own, hy_arena_copy(arena, own, strcspn(own, ".")), "localhost",
                               getenv("SLURMD_NODENAME")};
  for (size_t i = 0; i < HY_LENGTH(known); i++)
    if (known[i] != NULL) hy_words_add(arena, names, known[i]);
  add_own_addresses(arena, names);
}

/* A batch system may add a domain that the kernel's name for this host lacks. */
static void add_allocated_name(hy_arena *arena, hy_site *site) {
  const char *own = hy_arena_format(arena, "%s.", site->names.items[0]), *found = NULL;
  for (int i = 0; i < site->allocation.count; i++) {
    const char *name = site->allocation.items[i].name;
    if (!hy_text_starts(name, own)) continue;
    if (found != NULL && strcmp(found, name) != 0) return;
    found = name;
  }
  if (found != NULL) hy_words_add(arena, &site->names, found);
}

static int survey(hy_arena *arena, const hy_options *options, hy_site *site) {
  char *directory = hy_arena_allocate(arena, PATH_MAX), *executable = hy_arena_allocate(arena, PATH_MAX);
  if (getcwd(directory, PATH_MAX) == NULL)
    return hy_fail(MPI_ERR_OTHER, "cannot name the current directory: %m");
  if (readlink("/proc/self/exe", executable, PATH_MAX - 1) < 0)
    return hy_fail(MPI_ERR_OTHER, "cannot read /proc/self/exe: %m");
  *site = (hy_site){.directory = directory, .executable = executable, .count_slots = hy_placement_slots};
  find_own_names(arena, &site->names);
  for (char **variable = environ; *variable != NULL; variable++)
    hy_words_add(arena, &site->environment, *variable);
  const char *nodes = getenv("SLURM_JOB_NODELIST");
  site->under_slurm = nodes != NULL && *nodes != '\0';
  int err = options->ignores_allocation ? MPI_SUCCESS : hy_allocation_find(arena, &site->allocation);
  add_allocated_name(arena, site);
  if (err == MPI_SUCCESS && site->under_slurm && !options->dry_run)
    err = hy_allocation_find_slurm_gpus(arena, &site->slurm_gpus);
  return err;
}

static int default_count(const char *name, int *count) {
  const char *text = getenv(name);
  if (*count > 0 || text == NULL || *text == '\0' || hy_wire_number(text, 0, HY_MAX_RANKS, count))
    return MPI_SUCCESS;
  return hy_fail(MPI_ERR_ARG, "%s is \"%.32s\"; it takes a number up to %d", name, text, HY_MAX_RANKS);
}

/* The MPIEXEC_ variables are those that test scripts set for other MPIs. */
static int take_defaults(hy_options *options) {
  if (options->remote_shell == NULL && hy_settings.remote_shell)
    options->remote_shell = getenv("HALYARD_REMOTE_SHELL");
  int err = default_count("MPIEXEC_TIMEOUT", &options->timeout_s);
  return err != MPI_SUCCESS ? err : default_count("MPIEXEC_UNIVERSE_SIZE", &options->universe_size);
}

static int check_open_files(void) {
  enum { FEWEST = 32 }; /* enough for an agent with one rank and a helper for the rest */
  if (hy_process_file_limit() >= FEWEST) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "the limit on open files is %d, and a job needs %d (ulimit -n)",
                 hy_process_file_limit(), FEWEST);
}

/* Otherwise one of our own descriptors would take a closed stream's number. */
static void open_standard_streams(void) {
  int fd = 0;
  while ((fd = open("/dev/null", O_RDWR)) >= 0 && fd <= STDERR_FILENO) {
  }
  if (fd >= 0) close(fd);
}

static int describe_location(const char *location) {
  hy_bytes text = {0};
  hy_describe_locations(&text, &(hy_located){-1, NULL, location}, 1);
  fputs(hy_bytes_front(&text), stderr);
  hy_bytes_free(&text);
  return 0;
}

int main(int argc, char **argv) {
  open_standard_streams();
  if (argc == 2 && strcmp(argv[1], HY_AGENT_FLAG) == 0) {
    dprintf(STDOUT_FILENO, "\n" HY_AGENT_GREETING "\n");
    return hy_agent_run(STDIN_FILENO, STDOUT_FILENO, false);
  }
  if (argc == 3 && strcmp(argv[1], HY_DESCRIBE_FLAG) == 0) return describe_location(argv[2]);
  hy_arena *arena = &hy_front.arena;
  hy_options *options = &hy_front.options;
  int err = MPI_SUCCESS;
  if (argc == 2 && strcmp(argv[1], HY_WIRE_GUEST_FLAG) == 0)
    hy_guest_admit();
  else
    err =
        hy_options_parse(arena, &(hy_words){(const char **)argv + 1, argc - 1}, hy_text_read_lines, options);
  if (err == MPI_SUCCESS && (options->help || options->version))
    return fputs(options->help ? hy_options_help : "mpirun (Halyard) " HY_VERSION "\n", stdout) < 0;
  if (err == MPI_SUCCESS) err = check_open_files();
  if (err == MPI_SUCCESS) err = hy_settings_load();
  if (err == MPI_SUCCESS) err = take_defaults(options);
  if (err == MPI_SUCCESS) err = survey(arena, options, &hy_front.site);
  const char *notice = hy_options_notice(arena, options, &hy_front.site.environment);
  if (err == MPI_SUCCESS && notice != NULL && hy_guest_socket() < 0) fprintf(stderr, "mpirun: %s\n", notice);
  if (err == MPI_SUCCESS && (options->dry_run || options->shows_allocation))
    err = hy_preview(arena, options, &hy_front.site);
  if (err != MPI_SUCCESS) {
    fprintf(stderr, "mpirun: %s\n", hy_text_cause(arena, err));
    return 1;
  }
  return options->dry_run ? 0 : hy_front_run();
}
