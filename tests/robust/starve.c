/* For LD_PRELOAD: fails one allocation or mapping that the MPI library asks for, and says so. STARVE_AT
 * counts them from 1. Only the first few from each call site count, so that a short sweep reaches every site.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#pragma GCC visibility push(default)

enum { MOST_SITES = 4096 };

/* Calls the function that this file hides. */
#define NEXT(name, ...)                               \
  ({                                                  \
    static __typeof__(name) *next;                    \
    if (next == NULL) next = dlsym(RTLD_NEXT, #name); \
    next(__VA_ARGS__);                                \
  })
#define REFUSED refused(__builtin_return_address(0))

static long left, calls_per_site;
static uintptr_t library;

__attribute__((constructor)) static void start(void) {
  const char *at = getenv("STARVE_AT"), *depth = getenv("STARVE_CALLS_PER_SITE");
  Dl_info info;
  if (at == NULL || dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &info) == 0) return;
  library = (uintptr_t)info.dli_fbase;
  calls_per_site = depth != NULL ? atol(depth) : 1;
  left = atol(at);
}

static bool counts(void *caller) {
  static struct {
    void *caller;
    long calls;
  } sites[MOST_SITES];
  size_t slot = (uintptr_t)caller % MOST_SITES;
  void *found = NULL;
  while (!__atomic_compare_exchange_n(&sites[slot].caller, &found, caller, false, __ATOMIC_RELAXED,
                                      __ATOMIC_RELAXED) &&
         found != caller) {
    slot = (slot + 1) % MOST_SITES;
    found = NULL;
  }
  Dl_info info;
  return __atomic_fetch_add(&sites[slot].calls, 1, __ATOMIC_RELAXED) < calls_per_site &&
         dladdr(caller, &info) != 0 && (uintptr_t)info.dli_fbase == library;
}

static bool refused(void *caller) {
  static const char line[] = "starved\n";
  if (library == 0 || !counts(caller) || __atomic_sub_fetch(&left, 1, __ATOMIC_RELAXED) != 0) return false;
  if (write(STDOUT_FILENO, line, sizeof line - 1) < 0) abort();
  errno = ENOMEM;
  return true;
}

void *malloc(size_t bytes) { return REFUSED ? NULL : NEXT(malloc, bytes); }
void *calloc(size_t count, size_t bytes) { return REFUSED ? NULL : NEXT(calloc, count, bytes); }
void *realloc(void *old, size_t bytes) { return REFUSED ? NULL : NEXT(realloc, old, bytes); }
void *aligned_alloc(size_t unit, size_t bytes) { return REFUSED ? NULL : NEXT(aligned_alloc, unit, bytes); }
char *strdup(const char *text) { return REFUSED ? NULL : NEXT(strdup, text); }

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset) {
  return REFUSED ? MAP_FAILED : NEXT(mmap, address, bytes, protection, flags, fd, offset);
}
