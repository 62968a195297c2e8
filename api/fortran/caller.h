/* api/fortran/caller.h: the procedure that called a binding.
 * Threads: any. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Its stack frame, with those of a profiling tool below it. All is 0 if the stack cannot be walked. */
typedef struct hy_caller {
  uintptr_t low, high, code;
} hy_caller;

/* `tool` is the routine that has replaced the binding's MPI_ name, or NULL. */
hy_caller hy_caller_find(const void *tool);

/* Whether the caller's code is in a shared object, and that or one that it needs defines the symbol. */
bool hy_caller_defines(const hy_caller *caller, const char *symbol);
