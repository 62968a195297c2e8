/* runtime/base/system/memcheck.h: tells Valgrind's Memcheck about stores that it cannot see: those of other
 * processes and of network cards. Outside Valgrind a call costs a few instructions, and in a build that did
 * not find Valgrind's header, nothing.
 * Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_GET_VBITS(address, bits, bytes) ((void)(address), (void)(bits), 0)
#define VALGRIND_MAKE_MEM_DEFINED(address, bytes) ((void)(address), (bytes))
#endif

/* Valgrind's other tools, such as profilers, do not answer this request. */
static inline bool hy_memcheck_running(void) {
  char byte = 0, bits = 0;
  return VALGRIND_GET_VBITS(&byte, &bits, 1) == 1;
}

/* Declares that the bytes are initialised. */
static inline void hy_memcheck_define(const void *address, size_t bytes) {
  (void)VALGRIND_MAKE_MEM_DEFINED(address, bytes);
}
