/* coll/stream/collective.h: the two ways to put a collective into a program. Both use its ordinary schedule.
 * Threads: the caller holds the process lock. */
#pragma once
#include "coll/collective.h"
#include "coll/stream/program.h"

/* Gives a collective pinned copies of its device buffers, which the program makes, so the engine runs it on
 * the host. */
typedef struct hy_collective_stager {
  hy_coll_adapter adapter;
  hy_program *program;
  const int64_t *limit; /* of the copies back to the device, or NULL */
} hy_collective_stager;
int hy_collective_stage(hy_coll_adapter *adapter, hy_collective *collective);

/* Turns the steps into phases, and matches their messages once. It waits for the other ranks, and all have
 * the same outcome. Unless `*done`, some rank has a step that its GPU cannot run, and the program has no use.
 */
int hy_collective_translate(hy_program *program, const hy_coll_call *call, bool *done);
