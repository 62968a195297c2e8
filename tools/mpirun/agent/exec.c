#include "tools/mpirun/agent/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/foreign.h"
#include "tools/mpirun/plan/slurm.h"
#include "tools/mpirun/process.h"

#define FORMAT(...) hy_arena_format(&hy_agent.arena, __VA_ARGS__)

static bool starts_with_any(const char *variable, const char *const *prefixes) {
  while (*prefixes != NULL && !hy_text_starts(variable, *prefixes)) prefixes++;
  return *prefixes != NULL;
}

/* Ranks see mpirun's environment, except where a variable describes a host or an enclosing job. */
static void inherit_environment(const hy_program *program) {
  static const char *const of_a_job[] = {"PMI_", "PMIX_", HY_ASKED_PREFIX, NULL};
  static const char *const of_a_host[] = {
      "HOSTNAME=",        "HOST=",        "DISPLAY=",    "XAUTHORITY=", "SSH_", "DBUS_",
      "XDG_RUNTIME_DIR=", "XDG_SESSION_", "KRB5CCNAME=", NULL};
  static const char *const of_a_user[] = {"HOME=", "USER=", "LOGNAME=", NULL};
  const hy_plan *plan = &hy_agent.plan;
  bool other_user = strchr(hy_agent.host_name, '@') != NULL;
  for (int i = 0; hy_agent.host > 0 && plan->remote_shell.count > 0 && i < plan->environment.count; i++) {
    const char *variable = plan->environment.items[i];
    if (program->bare && !hy_text_starts(variable, "HALYARD_")) continue;
    if (!starts_with_any(variable, of_a_host) && !(other_user && starts_with_any(variable, of_a_user)))
      putenv((char *)variable);
  }
  if (hy_agent.host > 0 && plan->remote_shell.count == 0) hy_slurm_restore_environment(plan);
  char **kept = environ;
  for (char **variable = environ; *variable != NULL; variable++)
    if (!starts_with_any(*variable, of_a_job)) *kept++ = *variable;
  *kept = NULL;
}

/* -iface is for TCP. Where there is an RDMA card, naming it to UCX would put TCP in that card's place. */
static void choose_interface(void) {
  glob_t cards;
  if (hy_agent.plan.interface != NULL && glob("/sys/class/infiniband/*", 0, NULL, &cards) != 0)
    setenv("UCX_NET_DEVICES", hy_agent.plan.interface, 1);
}

static void set_variables(const hy_words *variables) {
  for (int i = 0; i < variables->count; i++) putenv((char *)variables->items[i]);
}

static void describe_rank(const hy_host_ranks *host, int local_rank, int pmi) {
  const struct {
    int value;
    const char *names[3];
  } rows[] = {
      {pmi, {"PMI_FD"}},
      {host->ranks[local_rank], {"PMI_RANK", "OMPI_COMM_WORLD_RANK"}},
      {hy_agent.plan.size, {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}},
      {local_rank, {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK"}},
      {host->count, {"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"}},
  };
  for (size_t i = 0; i < HY_LENGTH(rows); i++)
    for (int j = 0; j < 3 && rows[i].names[j] != NULL; j++)
      putenv(FORMAT("%s=%d", rows[i].names[j], rows[i].value));
}

static const char *from_launch_directory(const char *path) {
  return path[0] == '/' ? path : FORMAT("%s/%s", hy_agent.plan.directory, path);
}

static int enter_directory(const hy_program *program) {
  if (program->directory == NULL && hy_agent.host == 0) return MPI_SUCCESS;
  const char *path =
      program->directory != NULL ? from_launch_directory(program->directory) : hy_agent.plan.directory;
  if (chdir(path) != 0)
    return hy_fail(MPI_ERR_OTHER, "cannot enter the directory %s: %m (-wdir chooses it)",
                   hy_text_shown(&hy_agent.arena, path));
  setenv("PWD", path, 1);
  return MPI_SUCCESS;
}

/* Returns unless it succeeds. A file that exists but cannot run makes the better message. */
static void try_program(const char *path, const hy_program *program, int *cause) {
  execvp(path, (char *const *)program->arguments.items);
  if (*cause == ENOENT && errno != ENOTDIR) *cause = errno;
}

/* Looks in -path, on PATH, in the working directory, and where mpirun was started. */
static int run(const hy_program *program, int *status) {
  const char *name = program->arguments.items[0];
  int cause = ENOENT;
  char *rest = NULL, *folders = FORMAT("%s", program->path != NULL && name[0] != '/' ? program->path : "");
  for (char *folder = strtok_r(folders, ":", &rest); folder != NULL; folder = strtok_r(NULL, ":", &rest))
    try_program(from_launch_directory(FORMAT("%s/%s", folder, name)), program, &cause);
  try_program(name, program, &cause);
  if (name[0] != '/' && name[0] != '\0') {
    try_program(FORMAT("./%s", name), program, &cause);
    try_program(from_launch_directory(name), program, &cause);
  }
  *status = cause == ENOENT ? 127 : 126;
  return hy_fail(MPI_ERR_OTHER, "cannot run \"%s\": %s", hy_text_shown(&hy_agent.arena, name),
                 strerror(cause));
}

/* The rank's program, behind the tools that are to run it. */
static const hy_program *program_of(int rank) {
  static hy_program program;
  const hy_plan *plan = &hy_agent.plan;
  hy_words words = {0};
  program = plan->programs[hy_plan_program_of(plan, rank)];
  for (int i = 0; i + 1 < plan->tools.count; i += 2)
    if (hy_text_has_rank(plan->tools.items[i], rank) == 1)
      hy_words_split(&hy_agent.arena, plan->tools.items[i + 1], &words);
  if (words.count == 0) return &program;
  for (int i = 0; i < program.arguments.count; i++)
    hy_words_add(&hy_agent.arena, &words, program.arguments.items[i]);
  program.arguments = words;
  return &program;
}

void hy_exec_rank(const hy_host_ranks *host, int local_rank, int pmi) {
  const hy_program *program = program_of(host->ranks[local_rank]);
  fcntl(pmi, F_SETFD, 0);
  inherit_environment(program);
  choose_interface();
  set_variables(&hy_agent.plan.variables);
  set_variables(&program->variables);
  describe_rank(host, local_rank, pmi);
  setenv(HY_WIRE_SOCKET, host->socket, 1);
  int status = 1, err = hy_placement_apply(host->placement, local_rank);
  if (err == MPI_SUCCESS) err = enter_directory(program);
  if (err == MPI_SUCCESS)
    hy_foreign_prepare(&program->arguments, local_rank, host->ranks[local_rank] == program->end_rank - 1);
  hy_process_restore_file_limit();
  if (err == MPI_SUCCESS) err = run(program, &status);

  const char *cause = hy_text_cause(&hy_agent.arena, err);
  hy_bytes line = {0};
  hy_wire_encode(&line, cause, strlen(cause));
  dprintf(pmi, "cmd=abort exitcode=%d cause=%s\n", status, hy_bytes_front(&line));
  _exit(status);
}
