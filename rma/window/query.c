/* A window's group and mapped memory. */
#include "rma/window/remote.h"
#include "runtime/object/check.h"

int hy_win_get_group(const hy_win *win, hy_group **out) { return hy_comm_group(win->comm, out); }

/* The lowest rank with memory that this process can map, or else this process. A process that is alone on
 * its node answers for rank 0, even if that gives no memory: mpi4py takes whatever it gets to be rank 0's.
 */
static int first_with_memory(const hy_win *win) {
  if (win->on_node_count == 1) return 0;
  for (int i = 0; i < win->on_node_count; i++) {
    const hy_member *member = win->on_node[i];
    if (member->info.bytes > 0 && (member == win->self || member->control->memory.key != 0))
      return member->rank;
  }
  return win->self->rank;
}

int hy_win_shared_query(hy_win *win, int rank, int64_t *size, int64_t *disp_unit, void *baseptr) {
  if (win->flavor == MPI_WIN_FLAVOR_DYNAMIC)
    return hy_fail(MPI_ERR_RMA_FLAVOR, "win is dynamic, and so has no memory to query");
  if (rank == MPI_PROC_NULL) rank = first_with_memory(win);
  int err = hy_check_below("rank", rank, win->size, MPI_ERR_RANK);
  if (err == MPI_SUCCESS) err = hy_remote_map_window(hy_member_of(win, rank));
  if (err != MPI_SUCCESS) return err;
  hy_member *member = hy_member_of(win, rank);
  member->was_queried = true;
  const hy_win_region *region = hy_ranges_find(&member->regions, 0);
  bool mapped = region != NULL && region->mapped;
  *size = mapped ? member->info.bytes : 0;
  *disp_unit = member->info.disp_unit;
  *(void **)baseptr = mapped ? (void *)region->shift : NULL;
  return MPI_SUCCESS;
}
