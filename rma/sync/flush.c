#include "rma/sync/flush.h"

#include "rma/channel/channel.h"
#include "rma/window/directory.h"

/* A poll costs several times as much as a flush that has nothing to wait for. */
enum { CALLS_PER_POLL = 32 };

static void begin(hy_channel *channel, hy_flush_depth depth) {
  if (depth == HY_FLUSH_REMOTE) channel->flushed_at = channel->requested;
  if (depth == HY_FLUSH_REMOTE || !hy_list_empty(&channel->fetches)) hy_channel_push(channel);
  if (depth == HY_FLUSH_LOCAL || !channel->unflushed) return;
  channel->unflushed = false;
  hy_member *target = channel->member;
  hy_operation *operation = hy_operation_create(target, NULL, NULL);
  hy_operation_add(operation, target->win->network->flush(channel->endpoint, &operation->part_done));
  int err = hy_operation_launch(operation);
  if (err != HY_PENDING) hy_win_note_error(channel->member->win, err);
}

/* `horizon` is the serial number of the first operation that the flush does not cover. */
static bool finished(hy_channel *channel, hy_flush_depth depth, uint64_t horizon) {
  if (depth == HY_FLUSH_REMOTE && channel->acknowledged < channel->flushed_at) return false;
  if (!hy_list_empty(&channel->operations))
    return HY_CONTAINER(channel->operations.next, hy_operation, link)->serial >= horizon;
  if (channel->busy && channel->acknowledged == channel->requested && !channel->unflushed) {
    hy_list_remove(&channel->busy_link);
    channel->busy = false;
  }
  return true;
}

HY_NOINLINE static void await_channel(hy_channel *channel, hy_flush_depth depth) {
  begin(channel, depth);
  uint64_t horizon = channel->member->win->operations;
  HY_WAIT_UNTIL(finished(channel, depth, horizon));
}

void hy_flush_channel(hy_channel *channel, hy_flush_depth depth) {
  if (channel != NULL && channel->busy) await_channel(channel, depth);
}

static bool all_finished(hy_win *win, hy_flush_depth depth, uint64_t horizon) {
  HY_LIST_EACH (link, &win->busy) {
    if (!finished(HY_CONTAINER(link, hy_channel, busy_link), depth, horizon)) return false;
  }
  return true;
}

void hy_flush_window(hy_win *win, hy_flush_depth depth) {
  HY_LIST_EACH (link, &win->busy) {
    begin(HY_CONTAINER(link, hy_channel, busy_link), depth);
  }
  uint64_t horizon = win->operations;
  HY_WAIT_UNTIL(all_finished(win, depth, horizon));
}

HY_NOINLINE static void poll(void) { hy_progress_test(NULL); }

int hy_win_end_sync(hy_win *win) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  if (++win->sync_calls % CALLS_PER_POLL == 0) poll();
  int err = hy_error_recall(win->error, &win->cause);
  win->error = MPI_SUCCESS;
  return err;
}
