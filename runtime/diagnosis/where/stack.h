/* runtime/diagnosis/where/stack.h: says where this process is, as a "location": a text that another process,
 * even on another host, can turn into functions and lines (describe.h). Its lines are
 *   PID HOST
 *   frame OFFSET PATH    for each frame, innermost first; the offset is into that file, in hexadecimal
 *   NOUN:MPI_Xxx OFFSET PATH  the call that made the communicator or request in question
 * Threads: any. Nothing here allocates, so a signal handler may call it. */
#pragma once
#include "runtime/base/compiler.h"

enum { HY_STACK_FRAMES = 48, HY_LOCATION_BYTES = 8192 };

typedef struct hy_stack {
  int count;
  uintptr_t frames[HY_STACK_FRAMES]; /* each inside the instruction that was running */
} hy_stack;

/* The program's frames, from the one that called MPI on. It is empty if no MPI call is under way. */
void hy_stack_of_caller(hy_stack *out);
/* In a signal handler: all frames, from the one that was interrupted on. */
void hy_stack_of_signal(hy_stack *out);

/* Which MPI call made an object, and from where. */
typedef struct hy_call_site {
  const char *noun, *call; /* NULL if it is unknown */
  uintptr_t frame;
} hy_call_site;
/* Takes the entry point's return address. It unwinds only if that lies in a binding, as Fortran's calls do.
 */
hy_call_site hy_call_site_of(const char *noun, const char *call, const void *return_address);

/* `stack` and `made` may be NULL. Frames that do not fit are left out. */
void hy_location_write(const hy_stack *stack, const hy_call_site *made, char out[HY_LOCATION_BYTES]);
