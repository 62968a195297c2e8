/* compat/loader/bare.h: what the auditing library uses in the place of the C library.
 * It has a namespace of its own, so it would bring a second C library into every process. That takes time,
 * and Valgrind then mistakes one for the other. Threads: the loader holds its lock. */
#pragma once
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/base/compiler.h"

/* The result is negative after a failure. */
static inline long hy_system_call(long number, long a, long b, long c, long d) {
#if defined(__x86_64__)
  register long r10 __asm__("r10") = d;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10) : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                   x3 __asm__("x3") = d;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
#else
  return syscall(number, a, b, c, d);
#endif
}
#define HY_SYSTEM_CALL(name, a, b, c, d) \
  hy_system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d))

/* The rest of the text, or NULL if it starts otherwise. */
static inline const char *hy_after(const char *text, const char *start) {
  while (*start != '\0' && *text == *start) text++, start++;
  return *start == '\0' ? text : NULL;
}

/* The rest after the last `part`, or NULL. */
static inline const char *hy_after_last(const char *text, const char *part) {
  const char *rest = NULL;
  for (; *text != '\0'; text++)
    if (hy_after(text, part) != NULL) rest = hy_after(text, part);
  return rest;
}

/* `name` ends in "=". The value is empty if the variable is not set. */
static inline const char *hy_variable(char *const *environment, const char *name) {
  for (; *environment != NULL; environment++)
    if (hy_after(*environment, name) != NULL) return hy_after(*environment, name);
  return "";
}

/* Copies what fits before `limit`, ends it, and returns its end. */
static inline char *hy_append(char *to, const char *limit, const char *text) {
  while (*text != '\0' && to < limit - 1) *to++ = *text++;
  *to = '\0';
  return to;
}
