#include "rma/sync/lock.h"

#include "rma/network/network.h"
#include "runtime/base/system/clock.h"

/* The word's fields, from the low end:
 *   readers   that are inside, or will enter when the writer leaves
 *   writer    one bit
 *   admitted  the ticket of the next writer to enter
 *   tickets   the next ticket to give out; it is on top so that it can wrap
 * The last writer in line clears the last two, so a free lock is zero. */
enum { FIELD_BITS = 21, ADMITTED_SHIFT = FIELD_BITS + 1, TICKETS_SHIFT = 2 * FIELD_BITS + 1 };
enum { READER = 1, WRITER = 1 << FIELD_BITS, FIELD_MASK = WRITER - 1, HOLDERS = WRITER | FIELD_MASK };
enum { LONGEST_YIELD_NS = 10 * 1000 * 1000 };

static uint64_t admitted(uint64_t word) { return word >> ADMITTED_SHIFT & FIELD_MASK; }
static uint64_t tickets(uint64_t word) { return word >> TICKETS_SHIFT; }

static bool on_network(const hy_member *member) { return HY_UNLIKELY(member->win->network != NULL); }

/* These three return the word's old value. They are sequentially consistent, as is the count of waiters: so
 * either a release sees a new waiter, or that waiter's next try sees the release. */
static uint64_t add(hy_member *member, uint64_t value) {
  if (on_network(member)) return hy_network_update_lock(member, HY_ATOMIC_ADD, value, 0);
  return __atomic_fetch_add(&member->control->lock, value, __ATOMIC_SEQ_CST);
}

static uint64_t load(hy_member *member) {
  return on_network(member) ? hy_network_read_lock(member)
                            : __atomic_load_n(&member->control->lock, __ATOMIC_SEQ_CST);
}

static uint64_t compare_swap(hy_member *member, uint64_t expected, uint64_t desired) {
  if (on_network(member)) return hy_network_update_lock(member, HY_ATOMIC_COMPARE_SWAP, desired, expected);
  __atomic_compare_exchange_n(&member->control->lock, &expected, desired, false, __ATOMIC_SEQ_CST,
                              __ATOMIC_SEQ_CST);
  return expected;
}

static bool enter_as_writer(const hy_lock_attempt *attempt) {
  uint64_t next = (attempt->ticket + 1) & FIELD_MASK;
  for (uint64_t word = load(attempt->member); admitted(word) == attempt->ticket && (word & HOLDERS) == 0;) {
    uint64_t queue = tickets(word) == next ? 0 : tickets(word) << TICKETS_SHIFT | next << ADMITTED_SHIFT;
    uint64_t found = compare_swap(attempt->member, word, queue | WRITER);
    if (found == word) return true;
    word = found;
  }
  return false;
}

/* A reader that joins while a writer is inside has its turn next, and so need not yield. */
static bool yields_to_writers(hy_lock_attempt *attempt, uint64_t word) {
  if (tickets(word) == admitted(word) || (word & WRITER) != 0) return false;
  int64_t now = hy_clock_ns();
  if (attempt->yields_until_ns == 0) attempt->yields_until_ns = now + LONGEST_YIELD_NS;
  return now < attempt->yields_until_ns;
}

static bool enter_as_reader(hy_lock_attempt *attempt) {
  uint64_t word = load(attempt->member);
  if (!attempt->joined) {
    if (yields_to_writers(attempt, word)) return false;
    word = add(attempt->member, READER);
    attempt->joined = true;
  }
  return (word & WRITER) == 0;
}

/* Over the network a look at the word costs a round trip, so the reader joins first and leaves if it must. */
static bool enter_as_reader_at_once(hy_lock_attempt *attempt) {
  uint64_t word = add(attempt->member, READER);
  attempt->joined = !yields_to_writers(attempt, word);
  if (!attempt->joined) add(attempt->member, -(uint64_t)READER);
  return attempt->joined && (word & WRITER) == 0;
}

bool hy_epoch_lock_try(hy_member *member, bool exclusive, hy_lock_attempt *attempt) {
  *attempt = (hy_lock_attempt){.member = member, .exclusive = exclusive};
  bool held = exclusive            ? compare_swap(member, 0, WRITER) == 0
              : on_network(member) ? enter_as_reader_at_once(attempt)
                                   : enter_as_reader(attempt);
  if (HY_LIKELY(held)) return true;
  if (exclusive) attempt->ticket = tickets(add(member, (uint64_t)1 << TICKETS_SHIFT));
  if (!on_network(member)) __atomic_fetch_add(&member->control->lock_waiters, 1, __ATOMIC_SEQ_CST);
  return hy_epoch_lock_retry(attempt);
}

bool hy_epoch_lock_retry(hy_lock_attempt *attempt) {
  if (!(attempt->exclusive ? enter_as_writer(attempt) : enter_as_reader(attempt))) return false;
  if (!on_network(attempt->member))
    __atomic_fetch_sub(&attempt->member->control->lock_waiters, 1, __ATOMIC_RELAXED);
  return true;
}

HY_NOINLINE static void wake_node(const hy_win *win) {
  for (int i = 0; i < win->on_node_count; i++) hy_member_wake(win->on_node[i]);
}

void hy_epoch_lock_release(hy_member *member, bool exclusive) {
  add(member, -(uint64_t)(exclusive ? WRITER : READER));
  if (!on_network(member) && __atomic_load_n(&member->control->lock_waiters, __ATOMIC_SEQ_CST) != 0)
    wake_node(member->win);
}
