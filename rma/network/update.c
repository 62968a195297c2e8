/* Atomic updates of words at a target, without its CPU.
 * Only some cards have atomic operations that the transport can use. On the others an origin gets the words,
 * computes, and puts them back, under a mutex that itself needs only puts and gets. The target's table has a
 * flag for each member. An origin raises its flag and then reads them all, and it holds the mutex if no other
 * is raised. Of two that do so at once, at least one sees the other. */
#include <stdlib.h>

#include "rma/channel/channel.h"
#include "rma/network/table.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"

enum { MOST_LOOKS = 4, FIRST_PAUSE_NS = 4000, LONGEST_PAUSE_NS = 4 * 1000 * 1000 };

/* Operations of the network that the caller waits for together. */
typedef struct batch {
  hy_completion done;
  hy_member *target;
  int pending;
} batch;

static void end_operation(hy_completion *self, int err) {
  batch *b = HY_CONTAINER(self, batch, done);
  /* Nobody can know any more whether a lock is held or an update was applied. */
  if (err != MPI_SUCCESS) hy_fatal("lost the connection to rank %d of a window", b->target->rank);
  b->pending--;
}

static void add(batch *b, int started) {
  b->pending++;
  hy_completion_follow(&b->done, started);
}

static void await(const batch *b) { HY_WAIT_UNTIL(b->pending == 0); }

static void get(batch *b, hy_remote_key *key, uint64_t address, void *to, int64_t bytes) {
  hy_span span = hy_span_of_host(to);
  add(b, b->target->win->network->get(key, address, &span, NULL, bytes, &b->done));
}

static void put(batch *b, hy_remote_key *key, uint64_t address, const void *from, int64_t bytes) {
  hy_span span = hy_span_of_host(from);
  add(b, b->target->win->network->put(key, address, &span, NULL, bytes, &b->done));
}

static void flush(batch *b) {
  add(b, b->target->win->network->flush(hy_channel_of(b->target)->endpoint, &b->done));
  await(b);
  __atomic_thread_fence(__ATOMIC_SEQ_CST); /* on its own table, this process's CPU makes the puts and gets */
}

static uint64_t flags_address(const hy_member *target) {
  return target->table_address + hy_table_flags_offset(target->win->table);
}

static void set_flag(batch *b, uint8_t raised) {
  put(b, b->target->table_key, flags_address(b->target) + b->target->win->self->rank, &raised, 1);
  flush(b);
}

static bool is_alone(batch *b, uint8_t *flags) {
  const hy_win *win = b->target->win;
  get(b, b->target->table_key, flags_address(b->target), flags, win->size);
  await(b);
  flags[win->self->rank] = 0;
  return memchr(flags, 1, win->size) == NULL;
}

/* Rivals look a random number of times before they withdraw, so each has the same chance to be the last. */
static void acquire_mutex(batch *b) {
  uint8_t *flags = hy_allocate_or_abort(b->target->win->size);
  bool held = false;
  for (int64_t pause_ns = FIRST_PAUSE_NS;; pause_ns = hy_min(2 * pause_ns, LONGEST_PAUSE_NS)) {
    uint64_t random = hy_hash(b->target->win->self->rank, hy_clock_ns());
    set_flag(b, 1);
    for (uint64_t looks = 0; !held && looks <= random % MOST_LOOKS; looks++) held = is_alone(b, flags);
    if (held) break;
    set_flag(b, 0);
    hy_network_pause((int64_t)(random / MOST_LOOKS % pause_ns));
  }
  free(flags);
}

static uint64_t value_of(const hy_atomic *atomic, hy_atomic_word word) {
  return atomic->bytes == sizeof word.narrow ? word.narrow : word.wide;
}

static uint64_t new_value(const hy_atomic *atomic) {
  uint64_t old = value_of(atomic, atomic->old), operand = value_of(atomic, atomic->operand);
  switch (atomic->op) {
    case HY_ATOMIC_ADD:
      return old + operand;
    case HY_ATOMIC_AND:
      return old & operand;
    case HY_ATOMIC_OR:
      return old | operand;
    case HY_ATOMIC_XOR:
      return old ^ operand;
    case HY_ATOMIC_SWAP:
      return operand;
    default:
      return old == value_of(atomic, atomic->compare) ? operand : old;
  }
}

static void update_under_mutex(batch *b, hy_update *updates, int count) {
  hy_channel *channel = hy_channel_of(b->target);
  HY_WAIT_UNTIL(!channel->uses_flag); /* a process has one flag, whatever its threads */
  channel->uses_flag = true;
  hy_table_reach(b->target);
  acquire_mutex(b);
  for (hy_update *u = updates; u < updates + count; u++)
    get(b, u->key, u->address, &u->atomic.old, u->atomic.bytes);
  await(b);
  for (hy_update *u = updates; u < updates + count; u++) {
    hy_atomic *atomic = &u->atomic;
    uint64_t value = new_value(atomic);
    atomic->operand = atomic->bytes == sizeof(uint32_t) ? (hy_atomic_word){.narrow = (uint32_t)value}
                                                        : (hy_atomic_word){.wide = value};
    if (value != value_of(atomic, atomic->old)) put(b, u->key, u->address, &atomic->operand, atomic->bytes);
  }
  flush(b);
  set_flag(b, 0);
  channel->uses_flag = false;
}

void hy_network_update(hy_member *target, hy_update *updates, int count) {
  batch b = {{end_operation}, target, 0};
  if (!target->win->card_has_atomics) {
    update_under_mutex(&b, updates, count);
    return;
  }
  for (hy_update *u = updates; u < updates + count; u++)
    add(&b, target->win->network->atomic(u->key, u->address, &u->atomic, &b.done));
  await(&b);
}

void hy_network_read(hy_member *target, size_t offset, void *to, int64_t bytes) {
  batch b = {{end_operation}, target, 0};
  hy_table_reach(target);
  get(&b, target->table_key, target->table_address + offset, to, bytes);
  await(&b);
}

void hy_network_pause(int64_t ns) {
  for (int64_t end = hy_clock_ns() + ns; hy_clock_ns() < end; hy_lock_yield()) hy_progress_test(NULL);
}
