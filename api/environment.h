/* api/environment.h: what a program can ask about its library, its machine and how it was launched.
 * Threads: the caller holds the process lock, except for the timers and hy_query_cuda_support. */
#pragma once
#include "runtime/object/object.h"

/* Sets the keys of MPI_INFO_ENV. Without argv it takes the process's own arguments. */
int hy_environment_describe(hy_info *info, int argc, char **argv);
int hy_info_create_env(int argc, char **argv, hy_info **out);

int hy_get_version(int *version, int *subversion);
int hy_get_library_version(char *version, int *resultlen);
int hy_get_processor_name(char *name, int *resultlen);
double hy_wtime(void);
double hy_wtick(void);

int hy_query_cuda_support(void);
int hy_gpu_query_support(int gpu_type, int *is_supported);
