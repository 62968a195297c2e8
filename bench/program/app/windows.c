/* Patterns with one-sided communication. */
#include "patterns.h"

enum { WINDOW_USES = 4 };

/* Each rank's window holds a counter, of which rank 0's is used, a tile to read and a tile to add to. */
static struct {
  MPI_Win window;
  double *base, added;
  int64_t last_ticket;
} tasks;

static void counter_open(app *a) {
  MPI_Win_allocate((MPI_Aint)sizeof(double) * (1 + 2 * a->most), sizeof(double), MPI_INFO_NULL, a->all.comm,
                   (void *)&tasks.base, &tasks.window);
  tasks.added = 0;
  tasks.last_ticket = -1;
  MPI_Win_lock_all(0, tasks.window);
  work_fill(tasks.base, 1 + 2 * a->most, 0, 0);
  work_fill(tasks.base + 1, a->most, a->all.rank, 1);
  MPI_Win_sync(tasks.window);
}

/* Takes the next task's number, reads a tile, and adds a result to another. */
static void counter_step(app *a) {
  int64_t one = 1, ticket = -1;
  MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, 0, MPI_SUM, tasks.window);
  MPI_Win_flush(0, tasks.window);
  a->wrong |= ticket <= tasks.last_ticket;
  tasks.last_ticket = ticket;
  int owner = app_dest(&a->all, (int)(ticket & 0xffff)), term = 1 + app_draw(a, 0, 7);
  MPI_Get(a->receive, a->count, MPI_DOUBLE, owner, 1, a->count, MPI_DOUBLE, tasks.window);
  MPI_Win_flush_local(owner, tasks.window);
  a->wrong |= !work_matches(a->receive, a->count, owner, 1);
  work_fill(a->send, a->count, term, 0);
  MPI_Accumulate(a->send, a->count, MPI_DOUBLE, owner, 1 + a->most, a->count, MPI_DOUBLE, MPI_SUM,
                 tasks.window);
  MPI_Win_flush(owner, tasks.window);
  tasks.added += (double)term * a->count;
}

static void counter_verify(app *a) {
  double missing = tasks.added;
  int64_t last = -1;
  MPI_Win_sync(tasks.window);
  for (int i = 0; i < a->most; i++) missing -= tasks.base[1 + a->most + i];
  MPI_Allreduce(MPI_IN_PLACE, &missing, 1, MPI_DOUBLE, MPI_SUM, a->all.comm);
  MPI_Allreduce(&tasks.last_ticket, &last, 1, MPI_INT64_T, MPI_MAX, a->all.comm);
  a->wrong |= missing != 0 || last + 1 != (int64_t)a->step * a->all.size;
}

static void counter_close(app *a) {
  (void)a;
  MPI_Win_unlock_all(tasks.window);
  MPI_Win_free(&tasks.window);
}
const app_pattern app_counter = {APP_KIND, .open = counter_open, .step = counter_step,
                                 .verify = counter_verify, .close = counter_close};

/* The receive buffer is `start` doubles into the window. */
static void put_ghosts(app *a, MPI_Win window, MPI_Aint start) {
  int half = 1 + a->count / 2;
  for (int i = 0; i < 2; i++) app_fill(a, a->send + i * half, half, a->all.rank, i);
  MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
  for (int i = 0; i < 2; i++)
    MPI_Put(a->send + i * half, half, MPI_DOUBLE, app_dest(&a->all, i), start + i * half, half, MPI_DOUBLE,
            window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  for (int i = 0; i < 2; i++) app_check(a, a->receive + i * half, half, app_source(&a->all, i), i);
}

static MPI_Win expose(const app *a, double *data, size_t count) {
  MPI_Win window;
  MPI_Win_create(data, (MPI_Aint)(count * sizeof *data), sizeof *data, MPI_INFO_NULL, a->all.comm, &window);
  return window;
}

static MPI_Win ghosts;

static void puts_open(app *a) { ghosts = expose(a, a->receive_slots, WORK_SLOTS * (a->room + WORK_SHIFT)); }
static void puts_step(app *a) { put_ghosts(a, ghosts, a->receive - a->receive_slots); }

static void puts_close(app *a) {
  (void)a;
  MPI_Win_free(&ghosts);
}
const app_pattern app_fenced_puts = {APP_KIND, .open = puts_open, .step = puts_step, .close = puts_close};

static void once_step(app *a) {
  MPI_Win window = expose(a, a->receive, a->count + 2);
  for (int use = 0; use < WINDOW_USES; use++) {
    a->draw = work_draw(a->draw, 0);
    put_ghosts(a, window, 0);
  }
  MPI_Win_free(&window);
}
const app_pattern app_window_once = {APP_KIND, .step = once_step};
