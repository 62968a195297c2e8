/* Active target synchronisation: fence, and post, start, complete and wait. */
#include "coll/calls/internal.h"
#include "rma/channel/channel.h"
#include "rma/sync/epoch.h"
#include "rma/sync/flush.h"
#include "rma/window/directory.h"
#include "runtime/base/error.h"

int hy_win_fence(int assertions, hy_win *win) {
  int err = hy_win_check_assertions(
      assertions, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
  if (err == MPI_SUCCESS) err = hy_win_check_closed(win);
  if (err != MPI_SUCCESS) return err;
  hy_flush_window(win, HY_FLUSH_REMOTE);
  hy_win_note_error(win, hy_directory_await_gpu(win));
  hy_win_note_error(win, hy_coll_barrier(win->comm));
  win->fenced = (assertions & MPI_MODE_NOSUCCEED) == 0;
  return hy_win_end_sync(win);
}

static int rank_in_window(const hy_win *win, const hy_group *group, int i) {
  return group == win->comm->group ? i : hy_group_find(win->comm->group, group->peers[i]);
}

static hy_member *member_of(hy_win *win, const hy_group *group, int i) {
  return hy_member_of(win, rank_in_window(win, group, i));
}

static int check_group(const hy_win *win, const hy_group *group) {
  for (int i = 0; i < group->size; i++)
    if (rank_in_window(win, group, i) == MPI_UNDEFINED)
      return hy_fail(MPI_ERR_GROUP, "rank %d of group is not a member of the window", i);
  return MPI_SUCCESS;
}

static void notify_posted(hy_member *origin) {
  if (origin->control == NULL) {
    hy_channel_notify(origin, HY_RECORD_POST, 0);
    return;
  }
  /* Releases this process's stores to the acquire in has_posted. */
  __atomic_store_n(&origin->control->posts[hy_peers.self->local_rank], ++origin->own_posts, __ATOMIC_RELEASE);
  hy_member_wake(origin);
}

static bool has_posted(const hy_member *target) {
  const uint32_t *posts =
      target->control == NULL ? &target->posts : &target->win->self->control->posts[target->peer->local_rank];
  return __atomic_load_n(posts, __ATOMIC_ACQUIRE) != target->matched_posts;
}

/* While requests are under way, the news must follow them in the channel: a store would overtake them. */
static void notify_complete(hy_member *target) {
  if (target->control == NULL ||
      (target->channel != NULL && target->channel->acknowledged < target->channel->requested))
    hy_channel_notify(target, HY_RECORD_COMPLETE, 0);
  else
    hy_member_count_completion(target);
}

static bool all_complete(const hy_win *win) {
  return __atomic_load_n(&win->self->control->completions, __ATOMIC_ACQUIRE) == win->awaited_completions;
}

int hy_win_post(hy_group *group, int assertions, hy_win *win) {
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
  if (err == MPI_SUCCESS && win->posted) err = hy_win_check_closed(win);
  if (err == MPI_SUCCESS) err = check_group(win, group);
  if (err == MPI_SUCCESS) err = hy_directory_await_gpu(win);
  if (err != MPI_SUCCESS) return err;
  win->posted = true;
  win->awaited_completions += group->size;
  for (int i = 0; i < group->size && (assertions & MPI_MODE_NOCHECK) == 0; i++)
    notify_posted(member_of(win, group, i));
  return MPI_SUCCESS;
}

/* It waits for the posts, because loads and stores on a shared window may follow. */
int hy_win_start(hy_group *group, int assertions, hy_win *win) {
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK);
  if (err == MPI_SUCCESS) err = hy_win_check_no_access(win);
  if (err == MPI_SUCCESS) err = check_group(win, group);
  if (err != MPI_SUCCESS) return err;
  hy_object_acquire(&group->object);
  win->started = group;
  win->fenced = false;
  for (int i = 0; i < group->size; i++) {
    hy_member *target = member_of(win, group, i);
    if ((assertions & MPI_MODE_NOCHECK) == 0) {
      HY_WAIT_UNTIL(has_posted(target));
      target->matched_posts++;
    }
    target->epoch = HY_EPOCH_STARTED;
  }
  return MPI_SUCCESS;
}

int hy_win_complete(hy_win *win) {
  hy_group *group = win->started;
  if (group == NULL) return hy_fail(MPI_ERR_RMA_SYNC, "no epoch of MPI_Win_start is open");
  hy_flush_window(win, HY_FLUSH_DIRECT);
  for (int i = 0; i < group->size; i++) {
    hy_member *target = member_of(win, group, i);
    target->epoch = HY_EPOCH_CLOSED;
    notify_complete(target);
  }
  hy_flush_window(win, HY_FLUSH_REMOTE);
  win->started = NULL;
  hy_object_release(&group->object);
  return hy_win_end_sync(win);
}

static int check_posted(const hy_win *win) {
  return win->posted ? MPI_SUCCESS : hy_fail(MPI_ERR_RMA_SYNC, "no epoch of MPI_Win_post is open");
}

int hy_win_wait(hy_win *win) {
  int err = check_posted(win);
  if (err != MPI_SUCCESS) return err;
  HY_WAIT_UNTIL(all_complete(win));
  if (HY_UNLIKELY(win->under_memcheck)) hy_directory_define(win);
  win->posted = false;
  return MPI_SUCCESS;
}

int hy_win_test(hy_win *win, int *flag) {
  int err = check_posted(win);
  if (err != MPI_SUCCESS) return err;
  if (!all_complete(win)) hy_progress_test(NULL);
  *flag = all_complete(win);
  return *flag ? hy_win_wait(win) : MPI_SUCCESS;
}
