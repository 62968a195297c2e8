/* rma/window/directory.h: the regions that this process exposes through a window.
 * An origin gets a region's keys by asking, or on RDMA from this process's table. A detach takes them back
 * from the origins that hold them, and no others, so a key is never stale.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/window/window.h"
#include "runtime/engine/rma.h"

typedef struct hy_local_region {
  hy_win_region region;
  hy_shared_place place;
  hy_registration registration;
  bool is_published;           /* in the table */
  hy_remote_key *loopback_key; /* for this process's own accumulates through the network */
  int *holders;                /* the ranks that have its keys */
  int holder_count;
} hy_local_region;

/* Exposes bytes > 0 at `base`, under window addresses from `start`. */
int hy_directory_add(hy_win *win, int64_t start, void *base, int64_t bytes);
void hy_directory_deregister(const hy_win *win, hy_local_region *region);
void hy_directory_clear(hy_win *win);

/* Finds `bytes` of data in `layout` at a window address. They may lie in several regions of one kind of
 * memory. Fails with MPI_ERR_RMA_RANGE if any byte lies in none. */
int hy_directory_locate(hy_win *win, int64_t address, const hy_layout *layout, int64_t bytes, hy_span *out);
/* Sends the origin the keys to the region that holds the address, if there is one. */
void hy_directory_send_keys(hy_member *origin, int64_t address);
/* The origin reports that it has read the table, and has taken the keys to the region at `start` unless that
 * is 0. */
void hy_directory_take_report(hy_member *origin, int64_t start);

/* Waits for the application's earlier GPU work on the window's memory, which others may touch next. */
int hy_directory_await_gpu(const hy_win *win);
/* Tells Valgrind that the window's memory is initialised, since it cannot see which bytes others have
 * written. Call it under win->under_memcheck. */
void hy_directory_define(const hy_win *win);
