/* Making and freeing windows. */
#include "rma/window/window.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "rma/channel/channel.h"
#include "rma/memory/heap.h"
#include "rma/network/network.h"
#include "rma/sync/epoch.h"
#include "rma/sync/flush.h"
#include "rma/window/directory.h"
#include "rma/window/remote.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/memory/device.h"
#include "runtime/object/attribute.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/scope.h"

/* A constructor's arguments, and what follows from them. */
typedef struct arguments {
  int flavor;
  void *base;
  int64_t bytes, disp_unit;
  const hy_info *info;
  hy_heap_options options;
} arguments;

int hy_win_hold_progress_thread(hy_win *win) {
  int err = win->holds_progress_thread ? MPI_SUCCESS : hy_progress_thread_acquire();
  win->holds_progress_thread = err == MPI_SUCCESS;
  return err;
}

/* Also takes a window that is only partly made. Requests may keep the object itself alive for longer. */
static void release_resources(hy_win *win) {
  if (win->self != NULL) {
    if (hy_rma_find_window(win->state, win->self->info.id) == win)
      hy_rma_remove_window(win->state, win->self->info.id);
    hy_directory_clear(win);
    hy_free_mem(win->self->control);
  }
  hy_members_destroy(win);
  hy_network_stop(win);
  if (win->holds_progress_thread) hy_progress_thread_release();
  if (win->shared_part.key != 0) hy_mapping_release(win->shared_part);
  hy_free_mem(win->allocation);
  if (win->maps_devices) hy_device->close_window_mappings();
  hy_info_release(win->hints);
  hy_object_release(&win->comm->scope.object);
  hy_object_release(&win->scope.object);
}

static void destroy(hy_object *object) {
  hy_scope_deinit((hy_scope *)object);
  free(object);
}

static bool allocates(const arguments *p) {
  return p->flavor == MPI_WIN_FLAVOR_ALLOCATE || p->flavor == MPI_WIN_FLAVOR_SHARED;
}

static int check_arguments(const hy_win *win, arguments *p) {
  if (p->disp_unit <= 0 || p->disp_unit > INT_MAX)
    return hy_fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", and must be from 1 to %d", p->disp_unit, INT_MAX);
  int err = hy_check_not_negative("size", p->bytes, MPI_ERR_SIZE);
  if (err == MPI_SUCCESS && allocates(p)) err = hy_heap_read_options(p->info, &p->options);
  if (err != MPI_SUCCESS || p->flavor != MPI_WIN_FLAVOR_SHARED) return err;
  if (p->options.kind == HY_BACKING_DEVICE)
    return hy_fail(MPI_ERR_INFO_VALUE,
                   HY_KEY_MEMORY_KIND " asks for device memory, which a shared window cannot have");
  if (win->on_node_count < win->size)
    return hy_fail(MPI_ERR_RMA_SHARED, "only %d of the %d ranks of comm can share memory with this one",
                   win->on_node_count, win->size);
  p->options.kind = HY_BACKING_SHARED;
  return MPI_SUCCESS;
}

/* Everything that needs no other member. */
static int prepare(hy_win *win, arguments *p) {
  void *control = NULL;
  int64_t control_bytes = sizeof(hy_control) + hy_peers.local_count * sizeof(uint32_t);
  int err = hy_members_create(win);
  if (err == MPI_SUCCESS) err = check_arguments(win, p);
  if (err == MPI_SUCCESS) err = hy_win_adopt_hints(win, p->info);
  if (err == MPI_SUCCESS)
    err = hy_heap_allocate(control_bytes, (hy_heap_options){HY_CACHE_LINE, HY_BACKING_SHARED}, &control);
  if (err != MPI_SUCCESS) return err;
  hy_member *self = win->self;
  self->control = memset(control, 0, control_bytes);
  self->control_place = hy_heap_place(control, control_bytes);
  self->control->maps_little = win->flavor != MPI_WIN_FLAVOR_SHARED && hy_mappings_are_limited();
  self->control->allows_gaps = hy_info_flag(p->info, "alloc_shared_noncontig", false);
  self->info.bytes = p->bytes;
  self->info.disp_unit = (int32_t)p->disp_unit;
  return hy_rma_add_window(win->state, win, &self->info.id);
}

static int provide_own_memory(hy_win *win, arguments *p) {
  if (allocates(p)) {
    int err = hy_heap_allocate(p->bytes, p->options, &win->allocation);
    if (err != MPI_SUCCESS) return err;
    p->base = win->allocation;
  }
  win->self->control->memory = hy_heap_place(p->base, p->bytes);
  return MPI_SUCCESS;
}

/* Rank 0 allocates for all. */
static int provide_contiguous_memory(hy_win *win, arguments *p) {
  int64_t total = 0, before = 0;
  for (int rank = 0; rank < win->size; rank++) {
    if (rank == win->self->rank) before = total;
    if (__builtin_add_overflow(total, win->infos[rank].bytes, &total)) total = INT64_MAX;
  }
  int err = win->self->rank == 0 ? hy_heap_allocate(total, p->options, &win->allocation) : MPI_SUCCESS;
  hy_shared_place place = hy_heap_place(win->allocation, total);
  int sent = hy_coll_bcast(win->comm, &place, sizeof place, 0);
  if (err != MPI_SUCCESS || sent != MPI_SUCCESS) return err != MPI_SUCCESS ? err : sent;
  if (place.key == 0)
    return hy_fail(MPI_ERR_NO_MEM, "rank 0 could not allocate %" PRId64 " bytes of shared memory", total);
  /* Rank 0 maps it like the rest, so that it too sees all the parts side by side. */
  place.offset += before;
  err = hy_mapping_acquire(place, false, &p->base);
  if (err == MPI_SUCCESS) win->shared_part = win->self->control->memory = place;
  return err;
}

static int provide_memory(hy_win *win, arguments *p) {
  for (int i = 0; i < win->on_node_count && p->flavor == MPI_WIN_FLAVOR_SHARED; i++)
    if (!win->on_node[i]->control->allows_gaps) return provide_contiguous_memory(win, p);
  return provide_own_memory(win, p);
}

/* Whether an origin can need this process to act for it. */
static bool serves_others(const hy_win *win) {
  bool serves = win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->on_node_count < win->size ||
                (win->self->info.bytes > 0 && win->self->control->memory.key == 0);
  for (int i = 0; i < win->on_node_count; i++) serves |= win->on_node[i]->control->maps_little;
  return serves && win->size > 1;
}

static int open_window(hy_win *win, arguments *p) {
  int err = provide_memory(win, p);
  if (err == MPI_SUCCESS && p->bytes > 0) err = hy_directory_add(win, 0, p->base, p->bytes);
  if (err == MPI_SUCCESS && serves_others(win)) {
    /* The application is inside MPI now, so waking the thread at once would only take its core. */
    err = hy_progress_thread_hold();
    win->holds_progress_thread = err == MPI_SUCCESS;
  }
  if (err != MPI_SUCCESS) return err;
  return hy_attributes_describe_window(&win->scope, p->base, p->bytes, p->disp_unit, p->flavor,
                                       MPI_WIN_UNIFIED);
}

/* The last agreement also keeps every access back until its target is ready. */
static int set_up(hy_win *win, arguments *p) {
  int err = hy_coll_agree(win->comm, prepare(win, p));
  if (err != MPI_SUCCESS) return err;
  err = hy_members_introduce(win);
  /* Opening a shared window is collective, so all must get that far. */
  if (p->flavor == MPI_WIN_FLAVOR_SHARED) err = hy_coll_agree(win->comm, err);
  if (err == MPI_SUCCESS) err = open_window(win, p);
  int started = hy_network_start(win);
  return hy_coll_agree(win->comm, err != MPI_SUCCESS ? err : started);
}

static int create(arguments p, hy_comm *comm, void **base, hy_win **out) {
  hy_comm *clone = NULL;
  int err = hy_check_intracomm("comm", comm);
  if (err == MPI_SUCCESS) err = hy_comm_clone(comm, &clone);
  if (err != MPI_SUCCESS) return err;
  hy_win *win = hy_allocate_or_abort(sizeof *win);
  win->under_memcheck = hy_memcheck_running();
  hy_scope_init(&win->scope, HY_KIND_WIN, destroy, &hy_errors_are_fatal, comm->scope.session);
  win->comm = clone;
  win->state = hy_rma_state_of(clone->scope.worker);
  win->scope.worker = clone->scope.worker;
  win->size = comm->size;
  win->flavor = p.flavor;

  hy_list_init(&win->busy);
  hy_list_init(&win->awaiting_admission);
  hy_packet_handlers[HY_PACKET_RMA] = hy_channel_receive;
  err = set_up(win, &p);
  if (err != MPI_SUCCESS) {
    release_resources(win);
    return err;
  }
  if (base != NULL) *base = p.base;
  *out = win;
  return MPI_SUCCESS;
}

int hy_win_create(void *base, int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm,
                  hy_win **out) {
  arguments p = {
      .flavor = MPI_WIN_FLAVOR_CREATE, .base = base, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, NULL, out);
}

int hy_win_allocate(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                    hy_win **out) {
  arguments p = {.flavor = MPI_WIN_FLAVOR_ALLOCATE, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, baseptr, out);
}

int hy_win_allocate_shared(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                           hy_win **out) {
  arguments p = {.flavor = MPI_WIN_FLAVOR_SHARED, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, baseptr, out);
}

int hy_win_create_dynamic(const hy_info *info, hy_comm *comm, hy_win **out) {
  return create((arguments){.flavor = MPI_WIN_FLAVOR_DYNAMIC, .disp_unit = 1, .info = info}, comm, NULL, out);
}

int hy_win_free(hy_win **handle) {
  hy_win *win = *handle;
  int err = hy_win_check_closed(win);
  if (err == MPI_SUCCESS) err = hy_attributes_clear(&win->scope.object);
  if (err != MPI_SUCCESS) return err;
  hy_flush_window(win, HY_FLUSH_REMOTE);
  err = hy_coll_barrier(win->comm);
  if (err != MPI_SUCCESS) return err;
  /* An origin may have the result of its get before the send of it has completed here. */
  for (const hy_member *member = win->first_member; member != NULL; member = member->next)
    HY_WAIT_UNTIL(hy_server_is_idle(member->channel));
  /* A report that came later could be taken for one about the next window with this id. */
  if (win->network != NULL) hy_network_await_readers(win);
  release_resources(win);
  *handle = NULL;
  return MPI_SUCCESS;
}
