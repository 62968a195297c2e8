/* The root has mpirun start a job and tells it a port, to which that job connects in MPI_Init. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "coll/calls/internal.h"
#include "coll/comm/dynamic/dynamic.h"
#include "coll/comm/dynamic/name.h"
#include "coll/comm/dynamic/port.h"
#include "runtime/job/job.h"
#include "runtime/job/pmi/wire.h"
#include "runtime/job/services.h"
#include "runtime/object/check.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/scope.h"
#include "transports/ip/choice.h"

#define PARENT_KEY "parent_port"

typedef struct programs {
  int count;
  char **commands, ***argvs;
  const int *maxprocs;
  const MPI_Info *infos;
} programs;

/* The info keys that are options of mpirun. */
static const struct {
  const char *key, *option;
  bool is_path; /* so it counts from the caller's directory */
} KEYS[] = {
    {"host", "-host", false},
    {"hostfile", "-hostfile", true},
    {"wdir", "-wdir", true},
    {"soft", "-soft", false},
    {"arch", "-arch", false},
    {"file", "-file", false},
    {"thread_level", "-thread-level", false},
    {"map_by", "-map-by", false},
    {"bind_to", "-bind-to", false},
    {"mpi_initial_errhandler", "-initial-errhandler", false},
    {"mpi_memory_alloc_kinds", "-memory-alloc-kinds", false},
};

/* Takes the value from `text`, which it leaves empty. */
static void put_option(hy_bytes *request, const char *option, hy_bytes *text) {
  hy_bytes_put_text(request, option);
  hy_bytes_put_text(request, hy_bytes_front(text));
  hy_bytes_free(text);
}

static void add_path(hy_bytes *text, const char *directory, const char *path, size_t length) {
  if (path[0] != '/') hy_bytes_format(text, "%s/", directory);
  hy_bytes_append(text, path, length);
}

/* "path" lists folders between colons, and "env" has a NAME=value on each line. */
static void put_lists(hy_bytes *request, const hy_info *info, const char *directory) {
  hy_bytes text = {0};
  for (const char *item = hy_info_find(info, "path"); item != NULL && *(item += strspn(item, ":")) != '\0';) {
    add_path(&text, directory, item, strcspn(item, ":"));
    hy_bytes_append(&text, ":", 1);
    item += strcspn(item, ":");
  }
  if (hy_bytes_size(&text) > 0) put_option(request, "-path", &text);
  for (const char *line = hy_info_find(info, "env");
       line != NULL && *(line += strspn(line, "\r\n")) != '\0';) {
    hy_bytes_append(&text, line, strcspn(line, "\r\n"));
    if (strchr(hy_bytes_front(&text), '=') == NULL) hy_bytes_append(&text, "=", 1);
    put_option(request, "-env", &text);
    line += strcspn(line, "\r\n");
  }
}

/* The children connect to the port, and choose a network that leads to it. */
static void put_port(hy_bytes *request, const char *port) {
  hy_bytes text = {0};
  hy_bytes_format(&text, HY_ASKED_PREFIX PARENT_KEY "=%s", port);
  put_option(request, "-env", &text);
  hy_port_name name = {0};
  hy_port_name_parse(port, &name);
  hy_bytes_format(&text, HY_ASKED_PREFIX HY_PARENT_CONTACT_KEY "=");
  hy_contact_format(&name.contact, &text);
  put_option(request, "-env", &text);
}

static int put_program(hy_bytes *request, const programs *all, int index, const char *directory,
                       const char *port) {
  MPI_Info handle = all->infos[index];
  hy_info *info = hy_object_from_handle(handle, HY_KIND_INFO);
  int err = hy_check_pointer("command", all->commands[index] != NULL);
  if (err == MPI_SUCCESS && all->maxprocs[index] < 1)
    err = hy_fail(MPI_ERR_ARG, "maxprocs is %d, and must be positive", all->maxprocs[index]);
  if (err == MPI_SUCCESS && handle != MPI_INFO_NULL)
    err = hy_check_object("info", handle, info, HY_KIND_INFO, MPI_ERR_INFO);
  if (err != MPI_SUCCESS) return err;

  hy_bytes text = {0};
  hy_bytes_format(&text, "%d", all->maxprocs[index]);
  put_option(request, "-n", &text);
  hy_bytes_format(&text, "%s", directory);
  put_option(request, "-wdir", &text);
  for (size_t i = 0; i < HY_LENGTH(KEYS); i++) {
    const char *value = hy_info_find(info, KEYS[i].key);
    if (value == NULL) continue;
    if (KEYS[i].is_path)
      add_path(&text, directory, value, strlen(value));
    else
      hy_bytes_format(&text, "%s", value);
    put_option(request, KEYS[i].option, &text);
  }
  put_lists(request, info, directory);
  put_port(request, port);
  hy_bytes_put_text(request, NULL);

  hy_bytes_put_text(request, all->commands[index]);
  char **argv = all->argvs != MPI_ARGVS_NULL ? all->argvs[index] : MPI_ARGV_NULL;
  for (; argv != MPI_ARGV_NULL && *argv != NULL; argv++) hy_bytes_put_text(request, *argv);
  hy_bytes_put_text(request, NULL);
  return MPI_SUCCESS;
}

static int make_request(const programs *all, const char *port, hy_bytes *request, int64_t *total) {
  if (all->count < 1) return hy_fail(MPI_ERR_ARG, "count is %d, and must be positive", all->count);
  int err =
      hy_check_pointer("an array", all->commands != NULL && all->maxprocs != NULL && all->infos != NULL);
  char directory[PATH_MAX];
  if (err == MPI_SUCCESS && getcwd(directory, sizeof directory) == NULL)
    err = hy_fail(MPI_ERR_SPAWN, "cannot name the current directory: %m");
  int64_t asked = 0;
  for (int i = 0; i < all->count && err == MPI_SUCCESS; i++) {
    err = put_program(request, all, i, directory, port);
    asked += all->maxprocs[i];
  }
  if (err == MPI_SUCCESS && asked > HY_MAX_RANKS)
    err = hy_fail(MPI_ERR_SPAWN, "a job has at most %d ranks", HY_MAX_RANKS);
  if (err == MPI_SUCCESS) *total = asked;
  return err;
}

/* The root's part. *codes gets one entry for each of the *total processes that were asked for. */
static int start_job(const programs *all, const char *port, int64_t *total, int **codes) {
  hy_bytes request = {0};
  int err = make_request(all, port, &request, total);
  if (err == MPI_SUCCESS) {
    int *started = hy_allocate_or_abort(all->count * sizeof *started);
    int *code = *codes = hy_allocate_or_abort(*total * sizeof *code);
    err = hy_job_spawn(&request, hy_port_idle, all->count, started);
    for (int i = 0; i < all->count; i++)
      for (int j = 0; j < all->maxprocs[i]; j++) *code++ = j < started[i] ? MPI_SUCCESS : MPI_ERR_SPAWN;
    free(started);
  }
  hy_bytes_free(&request);
  return err;
}

static int spawn(const programs *all, int root, hy_comm *comm, hy_comm **out, int *errcodes) {
  char port[MPI_MAX_PORT_NAME] = "";
  struct {
    int64_t err, total;
  } outcome = {MPI_SUCCESS, 0};
  int *codes = NULL;
  if (comm->rank == root) outcome.err = hy_open_port(port);
  if (port[0] != '\0') outcome.err = start_job(all, port, &outcome.total, &codes);
  int err = hy_coll_bcast(comm, &outcome, sizeof outcome, root);
  int64_t bytes = outcome.total * (int64_t)sizeof *codes;
  if (codes == NULL) codes = hy_allocate_or_abort(bytes);
  if (err == MPI_SUCCESS) err = hy_coll_bcast(comm, codes, bytes, root);
  if (err == MPI_SUCCESS && errcodes != MPI_ERRCODES_IGNORE) memcpy(errcodes, codes, bytes);
  free(codes);
  if (err == MPI_SUCCESS && outcome.err != MPI_SUCCESS)
    err = comm->rank == root ? (int)outcome.err
                             : hy_fail((int)outcome.err, "the call failed at the root, rank %d", root);
  if (err == MPI_SUCCESS) err = hy_comm_accept(port, MPI_INFO_NULL, root, comm, out);
  if (port[0] != '\0') hy_close_port(port);
  return err;
}

int hy_comm_spawn(const char *command, char **argv, int maxprocs, MPI_Info info, int root, hy_comm *comm,
                  hy_comm **out, int *errcodes) {
  return spawn(&(programs){1, (char **)&command, &argv, &maxprocs, &info}, root, comm, out, errcodes);
}

int hy_comm_spawn_multiple(int count, char **commands, char ***argvs, const int *maxprocs,
                           const MPI_Info *infos, int root, hy_comm *comm, hy_comm **out, int *errcodes) {
  return spawn(&(programs){count, commands, argvs, maxprocs, infos}, root, comm, out, errcodes);
}

bool hy_comm_is_spawned(void) { return hy_job_asked(PARENT_KEY) != NULL; }

int hy_comm_meet_parent(void) {
  const char *port = hy_job_asked(PARENT_KEY);
  if (port == NULL) return MPI_SUCCESS;
  int err = hy_comm_connect(port, MPI_INFO_NULL, 0, hy_comm_world, &hy_comm_parent);
  return err == MPI_SUCCESS ? hy_name_set(hy_comm_parent->scope.name, "MPI_COMM_PARENT") : err;
}

int hy_comm_get_parent(hy_comm **out) {
  *out = hy_comm_parent;
  return MPI_SUCCESS;
}
