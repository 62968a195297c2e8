/* runtime/base/system/library.h: fills a table of entry points from a shared library that is loaded on first
 * need. Ownership: a library is never unloaded; UCX and the CUDA driver leave hooks behind. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_symbol {
  const char *name;
  void *slot;    /* the address of a function pointer */
  bool optional; /* a missing one leaves its slot NULL */
} hy_symbol;

/* A library that the process already holds under this soname is the one used.
 * Fails with MPI_ERR_OTHER and the loader's reason, or with MPI_ERR_UNSUPPORTED_OPERATION if a symbol is
 * missing. */
int hy_library_load(const char *soname, const hy_symbol *symbols, size_t count);
