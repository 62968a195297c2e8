#include "runtime/job/services.h"

#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/job/launcher.h"
#include "runtime/job/pmi/connection.h"

bool hy_job_find_mpirun(char *path) {
  static const char anchor = 0, from_library[] = "/../bin/mpirun";
  Dl_info library;
  if (dladdr(&anchor, &library) == 0 || realpath(library.dli_fname, path) == NULL ||
      strlen(path) + sizeof from_library > PATH_MAX)
    return false;
  memcpy(strrchr(path, '/'), from_library, sizeof from_library);
  return true;
}

static int start_mpirun(int error_class) {
  char path[PATH_MAX];
  if (!hy_job_find_mpirun(path))
    return hy_fail(error_class, "cannot find the folder of the MPI library, beside which mpirun lies");
  int ends[2];
  hy_reserve_standard_streams();
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return hy_fail(error_class, "cannot make a socket for mpirun: %m");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  int failure =
      posix_spawn(&(pid_t){0}, path, &actions, NULL, (char *[]){path, HY_WIRE_GUEST_FLAG, NULL}, environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (failure != 0) {
    close(ends[0]);
    return hy_fail(error_class, "cannot run %s: %s", path, strerror(failure));
  }
  hy_pmi_adopt(ends[0]);
  return MPI_SUCCESS;
}

void hy_job_tell_stall(const hy_bytes *record) {
  if (!hy_job_is_mpiruns() || !hy_pmi_connected()) return;
  hy_bytes line = {0};
  hy_bytes_format(&line, "cmd=stall record=");
  hy_wire_encode(&line, hy_bytes_front(record), hy_bytes_size(record));
  hy_pmi_tell(hy_bytes_front(&line));
  hy_bytes_free(&line);
}

bool hy_job_tell_location(const char *event, const char *location) {
  return hy_job_is_mpiruns() && hy_job_is_own() && hy_pmi_tell_at_once(event, location);
}

void hy_job_tell_idle(bool idle) {
  if (hy_job_is_mpiruns()) hy_pmi_tell(idle ? "cmd=idle" : "cmd=resume");
}

static int reach_mpirun(int error_class, const char *purpose) {
  if (hy_job_name() == NULL) return hy_pmi_connected() ? MPI_SUCCESS : start_mpirun(error_class);
  if (hy_job_is_mpiruns()) return MPI_SUCCESS;
  return hy_fail(error_class, "this job's launcher cannot %s; start the job with Halyard's mpirun", purpose);
}

static int reclassify(int err, int error_class, const char *subject) {
  if (err == MPI_SUCCESS) return err;
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  return hy_fail(error_class, "%.128s: %s", subject, cause);
}

int hy_job_spawn(const hy_bytes *request, void (*idle)(void), int program_count, int *ranks) {
  if (hy_bytes_size(request) > HY_WIRE_MAX_LINE / 4)
    return hy_fail(MPI_ERR_SPAWN, "the commands take more than %d MiB", HY_WIRE_MAX_LINE >> 22);
  int err = reach_mpirun(MPI_ERR_SPAWN, "spawn processes");
  if (err != MPI_SUCCESS) return err;
  hy_bytes line = {0};
  hy_bytes_format(&line, "cmd=spawn programs=");
  hy_wire_encode(&line, hy_bytes_front(request), hy_bytes_size(request));
  err = hy_pmi_await(HY_PMI_SPAWN, hy_bytes_front(&line), idle);
  hy_bytes_free(&line);
  const char *counts = hy_pmi_field("ranks");
  for (int i = 0; i < program_count && err == MPI_SUCCESS; i++) {
    ranks[i] = hy_wire_digits(&counts, HY_MAX_RANKS);
    counts += *counts == ',';
  }
  return reclassify(err, MPI_ERR_SPAWN, "the new job did not start");
}

static int ask_about_name(const char *command, const char *service, const char *port, int error_class) {
  if (strlen(service) >= MPI_MAX_PORT_NAME || strlen(port) >= MPI_MAX_PORT_NAME)
    return hy_fail(error_class, "a service or port name has at most %d characters", MPI_MAX_PORT_NAME - 1);
  int err = reach_mpirun(error_class, "keep published names");
  if (err != MPI_SUCCESS) return err;
  hy_bytes line = {0};
  hy_bytes_format(&line, "cmd=%s service=", command);
  hy_wire_encode(&line, service, strlen(service));
  hy_bytes_format(&line, " port=");
  hy_wire_encode(&line, port, strlen(port));
  err = hy_pmi_ask("%s", hy_bytes_front(&line));
  hy_bytes_free(&line);
  return reclassify(err, error_class, service);
}

int hy_job_publish(const char *service, const char *port) {
  return ask_about_name("publish_name", service, port, MPI_ERR_SERVICE);
}

int hy_job_unpublish(const char *service, const char *port) {
  return ask_about_name("unpublish_name", service, port, MPI_ERR_SERVICE);
}

int hy_job_lookup(const char *service, char *port) {
  int err = ask_about_name("lookup_name", service, "", MPI_ERR_NAME);
  if (err != MPI_SUCCESS) return err;
  hy_bytes text = {0};
  hy_wire_decode(&text, hy_pmi_field("port"));
  snprintf(port, MPI_MAX_PORT_NAME, "%s", hy_bytes_front(&text));
  hy_bytes_free(&text);
  return MPI_SUCCESS;
}
