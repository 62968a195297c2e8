/* tests/compat/programs/check.h: for programs that are built with another library's mpi.h. */
#pragma once
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                   \
  do {                                                                     \
    if (condition) break;                                                  \
    fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #condition); \
    exit(1);                                                               \
  } while (0)

static inline int class_of(int code) {
  MPI_Error_class(code, &code);
  return code;
}
