/* Passive target synchronisation: locks and flushes. */
#include "rma/sync/passive.h"

#include "rma/channel/channel.h"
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

int hy_lock_acquire_for(hy_lock_waiter *waiter, const hy_member *member, bool exclusive,
                        hy_completion *done) {
  if (hy_epoch_lock_try(&member->control->lock, exclusive, &waiter->attempt)) return MPI_SUCCESS;
  return enqueue(waiter, member->win, done);
}

HY_NOINLINE static void wake_node(const hy_win *win) {
  for (int i = 0; i < win->on_node_count; i++) hy_member_wake(win->on_node[i]);
}

void hy_lock_release_for(const hy_member *member, bool exclusive) {
  if (hy_epoch_lock_release(&member->control->lock, exclusive)) wake_node(member->win);
}

HY_NOINLINE static void await_lock(const hy_win *win, hy_lock_attempt attempt) {
  hy_lock_waiter waiter = {.attempt = attempt};
  hy_blocker blocker;
  hy_block(&blocker, enqueue(&waiter, win, hy_blocker_init(&blocker)));
}

HY_NOINLINE static void await_remote_lock(hy_member *member, hy_epoch epoch) {
  hy_channel_lock(member, epoch);
  hy_channel_await(member->channel, member->channel->locked_at);
}

static void open_epoch(hy_member *member, hy_epoch epoch) {
  member->epoch = epoch;
  if (epoch < HY_EPOCH_SHARED) return;
  hy_lock_attempt attempt;
  if (member->control == NULL)
    await_remote_lock(member, epoch);
  else if (!hy_epoch_lock_try(&member->control->lock, epoch == HY_EPOCH_EXCLUSIVE, &attempt))
    await_lock(member->win, attempt);
}

/* Call after a direct flush. Another node's lock is released behind the requests that are still under way. */
static void request_unlock(hy_member *member) {
  if (member->control == NULL && member->epoch >= HY_EPOCH_SHARED)
    hy_channel_request(member->channel, HY_RECORD_UNLOCK, member->epoch);
}

/* Call after a remote flush. */
static void close_epoch(hy_member *member) {
  if (member == member->win->self) hy_win_note_error(member->win, hy_directory_await_gpu(member->win));
  if (member->control != NULL && member->epoch >= HY_EPOCH_SHARED)
    hy_lock_release_for(member, member->epoch == HY_EPOCH_EXCLUSIVE);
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
  hy_member *member = &win->members[rank];
  if (member->epoch != HY_EPOCH_CLOSED) return hy_fail(MPI_ERR_RMA_SYNC, "rank %d is already locked", rank);
  win->locks++;
  win->fenced = false;
  hy_epoch epoch = lock_type == MPI_LOCK_SHARED ? HY_EPOCH_SHARED : HY_EPOCH_EXCLUSIVE;
  open_epoch(member, assertions != 0 ? HY_EPOCH_UNCHECKED : epoch);
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  return MPI_SUCCESS;
}

static int check_locked(const hy_win *win, int rank) {
  int err = hy_check_below("rank", rank, win->size, MPI_ERR_RANK);
  if (err != MPI_SUCCESS || win->members[rank].epoch >= HY_EPOCH_UNCHECKED) return err;
  return hy_fail(MPI_ERR_RMA_SYNC, "rank %d is not locked", rank);
}

int hy_win_unlock(int rank, hy_win *win) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = check_locked(win, rank);
  if (err != MPI_SUCCESS) return err;
  if (win->locked_all) return hy_fail(MPI_ERR_RMA_SYNC, "rank %d was locked by MPI_Win_lock_all", rank);
  hy_member *member = &win->members[rank];
  hy_flush_channel(member->channel, HY_FLUSH_DIRECT);
  request_unlock(member);
  hy_flush_channel(member->channel, HY_FLUSH_REMOTE);
  close_epoch(member);
  win->locks--;
  return hy_win_end_sync(win);
}

/* Members on other nodes are locked on first use, so that the call sends nothing. Those on this node are
 * locked now, because loads and stores may follow. */
int hy_win_lock_all(int assertions, hy_win *win) {
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK);
  if (err == MPI_SUCCESS) err = hy_win_check_no_access(win);
  if (err != MPI_SUCCESS) return err;
  win->locked_all = true;
  win->fenced = false;
  for (hy_member *member = win->members; member < win->members + win->size; member++) {
    hy_epoch epoch = member->control != NULL ? HY_EPOCH_SHARED : HY_EPOCH_DEFERRED;
    open_epoch(member, assertions != 0 ? HY_EPOCH_UNCHECKED : epoch);
  }
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  return MPI_SUCCESS;
}

int hy_win_unlock_all(hy_win *win) {
  if (!win->locked_all) return hy_fail(MPI_ERR_RMA_SYNC, "no epoch of MPI_Win_lock_all is open");
  hy_flush_window(win, HY_FLUSH_DIRECT);
  for (int rank = 0; rank < win->size; rank++) request_unlock(&win->members[rank]);
  hy_flush_window(win, HY_FLUSH_REMOTE);
  for (int rank = 0; rank < win->size; rank++) close_epoch(&win->members[rank]);
  win->locked_all = false;
  return hy_win_end_sync(win);
}

static inline int flush_one(int rank, hy_win *win, hy_flush_depth depth) {
  if (rank == MPI_PROC_NULL) return MPI_SUCCESS;
  int err = check_locked(win, rank);
  if (err != MPI_SUCCESS) return err;
  hy_flush_channel(win->members[rank].channel, depth);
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
