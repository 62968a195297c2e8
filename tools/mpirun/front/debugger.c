#include "tools/mpirun/front/debugger.h"

#include <stdlib.h>
#include <string.h>

/* The names and types are the interface's. Debuggers read them from the symbols. */
typedef struct {
  char *host_name;
  char *executable_name;
  int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1 };

#define EXPORTED __attribute__((used, visibility("default")))
EXPORTED MPIR_PROCDESC *MPIR_proctable;
EXPORTED int MPIR_proctable_size;
EXPORTED volatile int MPIR_being_debugged;
EXPORTED volatile int MPIR_debug_state;
/* These two speak by existing: mpirun is no rank, and the ranks go on without being attached to. */
EXPORTED int MPIR_i_am_starter;
EXPORTED int MPIR_partial_attach_ok;

EXPORTED void MPIR_Breakpoint(void);
__attribute__((noinline)) void MPIR_Breakpoint(void) { __asm__ volatile("" ::: "memory"); }

/* A rank's first location has one frame, in its program's file. */
void hy_debugger_announce(const hy_run *run) {
  hy_arena *arena = &hy_front.arena;
  MPIR_PROCDESC *table = hy_arena_allocate(arena, run->plan.size * sizeof *table);
  for (int rank = 0; rank < run->plan.size; rank++) {
    const char *location = run->started_at != NULL ? run->started_at[rank] : NULL;
    if (location == NULL) return;
    const char *host = run->plan.hosts.items[run->plan.host_of[rank]], *user = strchr(host, '@');
    const char *path = strchrnul(location, '/');
    table[rank] =
        (MPIR_PROCDESC){(char *)(user != NULL ? user + 1 : host),
                        hy_arena_copy(arena, path, strcspn(path, "\n")), (int)strtol(location, NULL, 10)};
  }
  MPIR_proctable = table;
  MPIR_proctable_size = run->plan.size;
  MPIR_debug_state = MPIR_DEBUG_SPAWNED;
  MPIR_Breakpoint();
}
