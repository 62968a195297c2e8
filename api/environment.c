#include "api/environment.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "config.h"
#include "gpu/query.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/object/kinds/info.h"

static int own_argc;
static char **own_argv;

/* glibc hands main's arguments to constructors, also those of a library that is loaded later. */
__attribute__((constructor)) static void keep_arguments(int argc, char **argv) {
  own_argc = argc;
  own_argv = argv;
}

/* Joins the words with blanks. What an info value cannot hold is left off. */
static int set_words(hy_info *info, const char *key, int count, char *const *words) {
  char text[MPI_MAX_INFO_VAL] = "";
  size_t used = 0;
  for (int i = 0; i < count && words[i] != NULL && used < sizeof text; i++)
    used += snprintf(text + used, sizeof text - used, "%s%s", i > 0 ? " " : "", words[i]);
  return used > 0 ? hy_info_set(info, key, text) : MPI_SUCCESS;
}

int hy_environment_describe(hy_info *info, int argc, char **argv) {
  static const char *const asked_keys[] = {"maxprocs",
                                           "soft",
                                           "host",
                                           "arch",
                                           "wdir",
                                           "file",
                                           "thread_level",
                                           "mpi_initial_errhandler",
                                           "mpi_memory_alloc_kinds"};
  if (argc <= 0 || argv == NULL) {
    argc = own_argc;
    argv = own_argv;
  }
  int err = set_words(info, "command", (int)hy_min(argc, 1), argv);
  if (err == MPI_SUCCESS) err = set_words(info, "argv", argc - 1, argv + 1);
  for (size_t i = 0; err == MPI_SUCCESS && i < HY_LENGTH(asked_keys); i++) {
    char *value = (char *)hy_job_asked(asked_keys[i]);
    err = set_words(info, asked_keys[i], 1, &value);
  }
  return err;
}

int hy_info_create_env(int argc, char **argv, hy_info **out) {
  hy_info *info = NULL;
  int err = hy_info_create(&info);
  if (err == MPI_SUCCESS) err = hy_environment_describe(info, argc, argv);
  return hy_info_deliver(info, err, out);
}

int hy_get_version(int *version, int *subversion) {
  *version = MPI_VERSION;
  *subversion = MPI_SUBVERSION;
  return MPI_SUCCESS;
}

int hy_get_library_version(char *version, int *resultlen) {
  *resultlen =
      snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "Halyard %s (MPI %d.%d, standard ABI, %s)",
               HY_VERSION, MPI_VERSION, MPI_SUBVERSION, HALYARD_HAVE_GPU ? "with CUDA" : "host memory only");
  return MPI_SUCCESS;
}

int hy_get_processor_name(char *name, int *resultlen) {
  struct utsname system;
  if (uname(&system) != 0) return hy_fail(MPI_ERR_OTHER, "the host's name cannot be read: %m");
  *resultlen = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", system.nodename);
  return MPI_SUCCESS;
}

double hy_wtime(void) { return (double)hy_clock_ns() * 1e-9; }

double hy_wtick(void) {
  struct timespec step = {0, 1};
  clock_getres(CLOCK_MONOTONIC, &step);
  return (double)step.tv_sec + (double)step.tv_nsec * 1e-9;
}

int hy_query_cuda_support(void) {
  hy_enter_any_time("MPIX_Query_cuda_support", HY_LOCK_PROCESS);
  bool supported = hy_gpu_start() && hy_gpu_count() > 0;
  hy_leave();
  return supported;
}

int hy_gpu_query_support(int gpu_type, int *is_supported) {
  if (gpu_type < MPIX_GPU_SUPPORT_CUDA || gpu_type > MPIX_GPU_SUPPORT_HIP)
    return hy_fail(MPI_ERR_ARG, "gpu_type is %d, which is no MPIX_GPU_SUPPORT_ constant", gpu_type);
  *is_supported = gpu_type == MPIX_GPU_SUPPORT_CUDA && hy_query_cuda_support();
  return MPI_SUCCESS;
}
