/* runtime/base/system/memcheck.h: tells Valgrind's Memcheck about stores that it cannot see: those of other
 * processes and of network cards. Outside Valgrind a call costs a few instructions, and in a build that did
 * not find Valgrind's header, nothing.
 * Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED(address, bytes) ((void)(address), (bytes))
#endif

static inline bool hy_memcheck_running(void) { return RUNNING_ON_VALGRIND != 0; }

/* Declares that the bytes are initialised. */
static inline void hy_memcheck_define(const void *address, size_t bytes) {
  (void)VALGRIND_MAKE_MEM_DEFINED(address, bytes);
}
