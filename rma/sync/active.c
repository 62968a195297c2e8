/* Active target synchronisation: fence, and post, start, complete and wait. */
#include "coll/internal.h"
#include "rma/channel/channel.h"
#include "rma/sync/flush.h"
#include "rma/window/directory.h"
#include "runtime/base/error.h"

int hy_win_fence(int assertions, hy_win *win) {
  int err = hy_win_check_assertions(
      assertions, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
  if (err == MPI_SUCCESS) err = hy_win_check_closed(win);
  if (err != MPI_SUCCESS) return err;
  hy_flush_window(win, HY_FLUSH_REMOTE);
  hy_win_note_error(win, hy_directory_settle(win));
  hy_win_note_error(win, hy_coll_barrier(win->comm));
  win->fenced = (assertions & MPI_MODE_NOSUCCEED) == 0;
  return hy_win_conclude(win);
}

static int rank_in_window(const hy_win *win, const hy_group *group, int i) {
  return group == win->comm->group ? i : hy_group_find(win->comm->group, group->peers[i]);
}

static hy_member *member_of(const hy_win *win, const hy_group *group, int i) {
  return &win->members[rank_in_window(win, group, i)];
}

static int check_group(const hy_win *win, const hy_group *group) {
  for (int i = 0; i < group->size; i++)
    if (rank_in_window(win, group, i) == MPI_UNDEFINED)
      return hy_fail(MPI_ERR_GROUP, "rank %d of group is not a member of the window", i);
  return MPI_SUCCESS;
}

int hy_win_post(hy_group *group, int assertions, hy_win *win) {
  int err = hy_win_check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
  if (err == MPI_SUCCESS && win->posted >= 0) err = hy_win_check_closed(win);
  if (err == MPI_SUCCESS) err = check_group(win, group);
  if (err == MPI_SUCCESS) err = hy_directory_settle(win);
  if (err != MPI_SUCCESS) return err;
  win->posted = group->size;
  for (int i = 0; i < group->size && (assertions & MPI_MODE_NOCHECK) == 0; i++) {
    hy_member *origin = member_of(win, group, i);
    if (origin == win->self)
      origin->posts++;
    else
      hy_channel_tell(origin, HY_RECORD_POST, 0);
  }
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
      HY_WAIT_UNTIL(target->posts > 0);
      target->posts--;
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
    if (target == win->self)
      win->completions++;
    else
      hy_channel_tell(target, HY_RECORD_COMPLETE, 0);
  }
  hy_flush_window(win, HY_FLUSH_REMOTE);
  win->started = NULL;
  hy_object_release(&group->object);
  return hy_win_conclude(win);
}

static int check_posted(const hy_win *win) {
  return win->posted >= 0 ? MPI_SUCCESS : hy_fail(MPI_ERR_RMA_SYNC, "no epoch of MPI_Win_post is open");
}

int hy_win_wait(hy_win *win) {
  int err = check_posted(win);
  if (err != MPI_SUCCESS) return err;
  HY_WAIT_UNTIL(win->completions >= win->posted);
  win->completions -= win->posted;
  win->posted = -1;
  return MPI_SUCCESS;
}

int hy_win_test(hy_win *win, int *flag) {
  int err = check_posted(win);
  if (err != MPI_SUCCESS) return err;
  if (win->completions < win->posted) hy_progress_test();
  *flag = win->completions >= win->posted;
  return *flag ? hy_win_wait(win) : MPI_SUCCESS;
}
