/* Passive target synchronisation: locks and flushes. */
#include "rma/sync/passive.h"

#include "rma/channel/channel.h"
#include "rma/network/network.h"
#include "rma/sync/epoch.h"
#include "rma/sync/flush.h"
#include "rma/window/directory.h"
#include "runtime/object/check.h"

static bool retry(hy_rma_waiter *waiter) {
  hy_lock_attempt *attempt = &HY_CONTAINER(waiter, hy_lock_waiter, waiter)->attempt;
  bool held = hy_epoch_lock_retry(attempt);
  /* A reader that yields to writers stops doing so after a time, and nobody wakes it for that. */
  waiter->is_woken = attempt->exclusive || attempt->joined;
  return held;
}

static int enqueue(hy_lock_waiter *waiter, const hy_win *win, hy_completion *done) {
  waiter->waiter = (hy_rma_waiter){.try_lock = retry, .done = done};
  return hy_rma_await_lock(win->state, &waiter->waiter);
}

int hy_lock_acquire_for(hy_lock_waiter *waiter, hy_member *member, bool exclusive, hy_completion *done) {
  if (hy_epoch_lock_try(member, exclusive, &waiter->attempt)) return MPI_SUCCESS;
  return enqueue(waiter, member->win, done);
}

/* Nobody announces a release over the network, so the waiter tries again after ever longer pauses. */
static void poll_lock(hy_lock_attempt *attempt) {
  enum { FIRST_PAUSE_NS = 1000, LONGEST_PAUSE_NS = 256 * 1000 };
  int64_t pause_ns = FIRST_PAUSE_NS;
  do {
    hy_network_pause(pause_ns);
    pause_ns = hy_min(2 * pause_ns, LONGEST_PAUSE_NS);
  } while (!hy_epoch_lock_retry(attempt));
}

HY_NOINLINE static void await_lock(const hy_win *win, hy_lock_attempt attempt) {
  hy_lock_waiter waiter = {.attempt = attempt};
  hy_blocker blocker;
  if (win->network != NULL)
    poll_lock(&waiter.attempt);
  else
    hy_block(&blocker, enqueue(&waiter, win, hy_blocker_init(&blocker)));
}

/* Whether the member takes and releases its lock for us, when we ask. */
static bool locks_by_request(const hy_member *member) {
  return member->control == NULL && member->win->network == NULL;
}

static void take_lock(hy_member *member, hy_epoch epoch) {
  hy_lock_attempt attempt;
  if (locks_by_request(member)) {
    hy_channel *channel = hy_channel_of(member);
    hy_channel_await(channel, hy_channel_request(channel, HY_RECORD_LOCK, epoch));
  } else if (!hy_epoch_lock_try(member, epoch == HY_EPOCH_EXCLUSIVE, &attempt)) {
    await_lock(member->win, attempt);
  }
}

static void open_epoch(hy_member *member, hy_epoch epoch) {
  member->epoch = epoch;
  if (hy_epoch_holds_lock(epoch)) take_lock(member, epoch);
}

void hy_lock_before_access(hy_member *member) {
  if (member->epoch == HY_EPOCH_LOCKING) {
    HY_WAIT_UNTIL(member->epoch != HY_EPOCH_LOCKING);
    return;
  }
  member->epoch = HY_EPOCH_LOCKING;
  if (locks_by_request(member))
    hy_channel_request(hy_channel_of(member), HY_RECORD_LOCK,
                       HY_EPOCH_SHARED); /* later requests wait behind it */
  else
    take_lock(member, HY_EPOCH_SHARED);
  member->epoch = HY_EPOCH_SHARED;
}

/* Call after a direct flush. The target releases the lock behind the requests that are still under way. */
static void request_unlock(hy_member *member) {
  if (locks_by_request(member) && hy_epoch_holds_lock(member->epoch))
    hy_channel_request(member->channel, HY_RECORD_UNLOCK, member->epoch);
}

/* Call after a remote flush. */
static void close_epoch(hy_member *member) {
  if (member == member->win->self) hy_win_note_error(member->win, hy_directory_await_gpu(member->win));
  if (!locks_by_request(member) && hy_epoch_holds_lock(member->epoch))
    hy_epoch_lock_release(member, member->epoch == HY_EPOCH_EXCLUSIVE);
  member->epoch = HY_EPOCH_CLOSED;
}

int hy_win_lock(int lock_type, int rank, int assertions, hy_win *win) {
  if (lock_type != MPI_LOCK_SHARED && lock_type != MPI_LOCK_EXCLUSIVE)
    return hy_fail(MPI_ERR_LOCKTYPE, "lock_type is %d, and must be MPI_LOCK_SHARED or MPI_LOCK_EXCLUSIVE",
                   lock_type);
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK);
  if (err != MPI_SUCCESS || rank == MPI_PROC_NULL) return err;
  err = hy_check_below("rank", rank, win->size, MPI_ERR_RANK);
  if (err == MPI_SUCCESS && win->locks == 0) err = hy_win_check_no_access(win);
  if (err != MPI_SUCCESS) return err;
  hy_member *member = hy_member_of(win, rank);
  if (member->epoch != HY_EPOCH_CLOSED) return hy_fail(MPI_ERR_RMA_SYNC, "rank %d is already locked", rank);
  win->locks++;
  win->fenced = false;
  hy_epoch epoch = lock_type == MPI_LOCK_SHARED ? HY_EPOCH_SHARED : HY_EPOCH_EXCLUSIVE;
  open_epoch(member, assertions != 0 ? HY_EPOCH_UNCHECKED : epoch);
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  return MPI_SUCCESS;
}

static int check_locked(hy_win *win, int rank) {
  int err = hy_check_below("rank", rank, win->size, MPI_ERR_RANK);
  if (err != MPI_SUCCESS || hy_member_of(win, rank)->epoch >= HY_EPOCH_UNCHECKED) return err;
  return hy_fail(MPI_ERR_RMA_SYNC, "rank %d is not locked", rank);
}

int hy_win_unlock(int rank, hy_win *win) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = check_locked(win, rank);
  if (err != MPI_SUCCESS) return err;
  if (win->locked_all) return hy_fail(MPI_ERR_RMA_SYNC, "rank %d was locked by MPI_Win_lock_all", rank);
  hy_member *member = hy_member_of(win, rank);
  hy_flush_channel(member->channel, HY_FLUSH_DIRECT);
  request_unlock(member);
  hy_flush_channel(member->channel, HY_FLUSH_REMOTE);
  close_epoch(member);
  win->locks--;
  return hy_win_end_sync(win);
}

/* A member is locked now if loads and stores may follow, or if that takes only a CPU atomic. The others are
 * locked on first use, so the call sends them nothing. */
int hy_win_lock_all(int assertions, hy_win *win) {
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK);
  if (err == MPI_SUCCESS) err = hy_win_check_no_access(win);
  if (err != MPI_SUCCESS) return err;
  win->locked_all = true;
  win->fenced = false;
  win->unused_epoch = assertions != 0 ? HY_EPOCH_UNCHECKED : HY_EPOCH_DEFERRED;
  for (hy_member *member = win->first_member; member != NULL; member = member->next)
    member->epoch = win->unused_epoch;
  for (int i = 0; i < win->on_node_count && assertions == 0; i++) {
    hy_member *member = win->on_node[i];
    if (win->network == NULL || member == win->self || member->was_queried)
      open_epoch(member, HY_EPOCH_SHARED);
  }
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  return MPI_SUCCESS;
}

int hy_win_unlock_all(hy_win *win) {
  if (!win->locked_all) return hy_fail(MPI_ERR_RMA_SYNC, "no epoch of MPI_Win_lock_all is open");
  hy_flush_window(win, HY_FLUSH_DIRECT);
  for (hy_member *member = win->first_member; member != NULL; member = member->next) request_unlock(member);
  hy_flush_window(win, HY_FLUSH_REMOTE);
  win->unused_epoch = HY_EPOCH_CLOSED;
  for (hy_member *member = win->first_member; member != NULL; member = member->next) close_epoch(member);
  win->locked_all = false;
  return hy_win_end_sync(win);
}

static inline int flush_one(int rank, hy_win *win, hy_flush_depth depth) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = check_locked(win, rank);
  if (err != MPI_SUCCESS) return err;
  hy_flush_channel(win->members[rank]->channel, depth);
  return hy_win_end_sync(win);
}

static int flush_all(hy_win *win, hy_flush_depth depth) {
  if (!win->locked_all && win->locks == 0) return hy_fail(MPI_ERR_RMA_SYNC, "no rank is locked");
  hy_flush_window(win, depth);
  return hy_win_end_sync(win);
}

int hy_win_flush(int rank, hy_win *win) { return flush_one(rank, win, HY_FLUSH_REMOTE); }
int hy_win_flush_local(int rank, hy_win *win) { return flush_one(rank, win, HY_FLUSH_LOCAL); }
int hy_win_flush_all(hy_win *win) { return flush_all(win, HY_FLUSH_REMOTE); }
int hy_win_flush_local_all(hy_win *win) { return flush_all(win, HY_FLUSH_LOCAL); }

int hy_win_sync(hy_win *win) {
  hy_win_note_error(win, hy_directory_await_gpu(win));
  return hy_win_end_sync(win);
}
