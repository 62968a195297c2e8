/* Making and freeing windows. */
#include "rma/window/window.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "gpu/gpu.h"
#include "rma/channel/channel.h"
#include "rma/memory/heap.h"
#include "rma/sync/epoch.h"
#include "rma/sync/flush.h"
#include "rma/window/directory.h"
#include "rma/window/grant.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/object/attribute.h"
#include "runtime/object/check.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/scope.h"

/* A constructor's arguments, and what follows from them. */
typedef struct plan {
  int flavor;
  void *base;
  int64_t bytes, disp_unit;
  const hy_info *info;
  hy_heap_options options;
  hy_card *cards;
} plan;

static struct {
  hy_win **windows;
  uint32_t count, lowest_free;
} slots;

hy_win *hy_win_in_slot(uint32_t slot) { return slot < slots.count ? slots.windows[slot] : NULL; }

static int take_slot(hy_win *win) {
  uint32_t slot = slots.lowest_free;
  while (hy_win_in_slot(slot) != NULL) slot++;
  if (slot == slots.count) {
    uint32_t count = 2 * slot + 8;
    hy_win **windows = realloc(slots.windows, count * sizeof *windows);
    if (windows == NULL) return hy_fail_memory("the table of windows");
    memset(windows + slot, 0, (count - slot) * sizeof *windows);
    slots.windows = windows;
    slots.count = count;
  }
  slots.windows[slot] = win;
  slots.lowest_free = slot + 1;
  win->self->card.slot = slot;
  return MPI_SUCCESS;
}

static void leave_slot(const hy_win *win) {
  uint32_t slot = win->self->card.slot;
  if (hy_win_in_slot(slot) != win) return;
  slots.windows[slot] = NULL;
  slots.lowest_free = hy_min(slots.lowest_free, slot);
}

int hy_win_hold_helper(hy_win *win) {
  int err = win->holds_helper ? MPI_SUCCESS : hy_helper_acquire();
  win->holds_helper = err == MPI_SUCCESS;
  return err;
}

static void dismiss_members(hy_win *win) {
  leave_slot(win);
  for (hy_member *member = win->members; member < win->members + win->size; member++) {
    hy_channel_destroy(member);
    if (member == win->self) continue;
    hy_grants_clear(member);
    if (member->control != NULL) hy_mapping_release(member->card.control);
  }
  hy_directory_clear(win);
  hy_free_mem(win->self->control);
}

/* Also takes a window that is only partly made. Requests may keep the object itself alive for longer. */
static void dismantle(hy_win *win) {
  if (win->self != NULL) dismiss_members(win);
  if (win->holds_helper) hy_helper_release();
  if (win->borrowed.key != 0) hy_mapping_release(win->borrowed);
  hy_free_mem(win->allocation);
  if (win->maps_devices) hy_gpu_close_kept_mappings();
  hy_info_release(win->hints);
  free(win->neighbours);
  free(win->members);
  hy_object_release(&win->comm->scope.object);
  hy_object_release(&win->scope.object);
}

static void destroy(hy_object *object) {
  hy_scope_deinit((hy_scope *)object);
  free(object);
}

static int seat_members(hy_win *win, plan *p) {
  win->members = calloc(win->size, sizeof *win->members);
  win->neighbours = calloc(hy_min(win->size, hy_peers.local_count), sizeof *win->neighbours);
  p->cards = calloc(win->size, sizeof *p->cards);
  if (win->members == NULL || win->neighbours == NULL || p->cards == NULL) return hy_fail_memory("a window");
  for (int rank = 0; rank < win->size; rank++) {
    hy_member *member = &win->members[rank];
    member->rank = rank;
    member->win = win;
    member->peer = win->comm->peers[rank];
    hy_list_init(&member->jobs);
    if (hy_peer_is_local(member->peer)) win->neighbours[win->neighbour_count++] = member;
  }
  win->self = &win->members[win->comm->rank];
  return take_slot(win);
}

static bool allocates(const plan *p) {
  return p->flavor == MPI_WIN_FLAVOR_ALLOCATE || p->flavor == MPI_WIN_FLAVOR_SHARED;
}

static int check_plan(const hy_win *win, plan *p) {
  if (p->disp_unit <= 0 || p->disp_unit > INT_MAX)
    return hy_fail(MPI_ERR_DISP, "disp_unit is %" PRId64 ", and must be from 1 to %d", p->disp_unit, INT_MAX);
  int err = hy_check_not_negative("size", p->bytes, MPI_ERR_SIZE);
  if (err == MPI_SUCCESS && allocates(p)) err = hy_heap_read_options(p->info, &p->options);
  if (err != MPI_SUCCESS || p->flavor != MPI_WIN_FLAVOR_SHARED) return err;
  if (p->options.kind == HY_BACKING_DEVICE)
    return hy_fail(MPI_ERR_INFO_VALUE,
                   HY_KEY_MEMORY_KIND " asks for device memory, which a shared window cannot have");
  if (win->neighbour_count < win->size)
    return hy_fail(MPI_ERR_RMA_SHARED, "only %d of the %d ranks of comm can share memory with this one",
                   win->neighbour_count, win->size);
  p->options.kind = HY_BACKING_SHARED;
  return MPI_SUCCESS;
}

/* The local part. */
static int prepare(hy_win *win, plan *p) {
  void *control = NULL;
  int64_t control_bytes = sizeof(hy_control) + hy_peers.local_count * sizeof(uint32_t);
  int err = seat_members(win, p);
  if (err == MPI_SUCCESS) err = check_plan(win, p);
  if (err == MPI_SUCCESS) err = hy_win_adopt_hints(win, p->info);
  if (err == MPI_SUCCESS)
    err = hy_heap_allocate(control_bytes, (hy_heap_options){HY_CACHE_LINE, HY_BACKING_SHARED}, &control);
  if (err != MPI_SUCCESS) return err;
  win->self->control = memset(control, 0, control_bytes);
  hy_card *card = &win->self->card;
  card->bytes = p->bytes;
  card->disp_unit = p->disp_unit;
  card->control = hy_heap_place(control, control_bytes);
  card->maps_little = win->flavor != MPI_WIN_FLAVOR_SHARED && hy_mappings_are_limited();
  card->padded = p->flavor != MPI_WIN_FLAVOR_SHARED || hy_info_flag(p->info, "alloc_shared_noncontig", false);
  return MPI_SUCCESS;
}

static int exchange_cards(hy_win *win, const plan *p) {
  return hy_coll_allgather(win->comm, &win->self->card, sizeof(hy_card), p->cards);
}

static int provide_own_memory(hy_win *win, plan *p) {
  if (allocates(p)) {
    int err = hy_heap_allocate(p->bytes, p->options, &win->allocation);
    if (err != MPI_SUCCESS) return err;
    p->base = win->allocation;
  }
  win->self->card.memory = hy_heap_place(p->base, p->bytes);
  return MPI_SUCCESS;
}

/* Rank 0 allocates for all. */
static int provide_contiguous_memory(hy_win *win, plan *p) {
  int64_t total = 0, before = 0;
  for (int rank = 0; rank < win->size; rank++) {
    if (rank == win->self->rank) before = total;
    if (__builtin_add_overflow(total, p->cards[rank].bytes, &total)) total = INT64_MAX;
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
  if (err == MPI_SUCCESS) win->borrowed = win->self->card.memory = place;
  return err;
}

static int provide_memory(hy_win *win, plan *p) {
  if (p->flavor != MPI_WIN_FLAVOR_SHARED) return provide_own_memory(win, p);
  int err = exchange_cards(win, p);
  if (err != MPI_SUCCESS) return err;
  for (int rank = 0; rank < win->size; rank++)
    if (!p->cards[rank].padded) return provide_contiguous_memory(win, p);
  return provide_own_memory(win, p);
}

/* Whether an origin can need this process to act for it. */
static bool serves_others(const hy_win *win) {
  const hy_card *card = &win->self->card;
  return win->size > 1 && (win->flavor == MPI_WIN_FLAVOR_DYNAMIC || win->neighbour_count < win->size ||
                           (card->bytes > 0 && card->memory.key == 0));
}

static int open_window(hy_win *win, plan *p) {
  int err = provide_memory(win, p);
  if (err == MPI_SUCCESS && p->bytes > 0) err = hy_directory_add(win, 0, p->base, p->bytes);
  if (err == MPI_SUCCESS && serves_others(win)) err = hy_win_hold_helper(win);
  if (err != MPI_SUCCESS) return err;
  return hy_attributes_describe_window(&win->scope, p->base, p->bytes, p->disp_unit, p->flavor,
                                       MPI_WIN_UNIFIED);
}

static int meet_members(hy_win *win, const plan *p) {
  for (int rank = 0; rank < win->size; rank++) win->members[rank].card = p->cards[rank];
  for (int i = 0; i < win->neighbour_count; i++) {
    hy_member *member = win->neighbours[i];
    if (member == win->self) continue;
    void *control = NULL;
    int err = member->card.maps_little ? hy_win_hold_helper(win) : MPI_SUCCESS;
    if (err == MPI_SUCCESS) err = hy_mapping_acquire(member->card.control, false, &control);
    if (err != MPI_SUCCESS) return err;
    member->control = control;
  }
  return MPI_SUCCESS;
}

/* The last agreement also keeps every access back until its target is ready. */
static int assemble(hy_win *win, plan *p) {
  int err = hy_coll_agree(win->comm, prepare(win, p));
  if (err != MPI_SUCCESS) return err;
  err = open_window(win, p);
  int exchanged = exchange_cards(win, p);
  if (err == MPI_SUCCESS) err = exchanged;
  if (err == MPI_SUCCESS) err = meet_members(win, p);
  return hy_coll_agree(win->comm, err);
}

static int create(plan p, hy_comm *comm, void **base, hy_win **out) {
  hy_comm *clone = NULL;
  int err = hy_check_intracomm("comm", comm);
  if (err == MPI_SUCCESS) err = hy_comm_clone(comm, &clone);
  if (err != MPI_SUCCESS) return err;
  hy_win *win = hy_allocate_or_abort(sizeof *win);
  win->under_memcheck = hy_memcheck_running();
  hy_scope_init(&win->scope, HY_KIND_WIN, destroy, &hy_errors_are_fatal, comm->scope.session);
  win->comm = clone;
  win->size = comm->size;
  win->flavor = p.flavor;

  hy_list_init(&win->busy);
  hy_list_init(&win->awaiting_admission);
  hy_packet_handlers[HY_PACKET_RMA] = hy_channel_receive;
  err = assemble(win, &p);
  free(p.cards);
  if (err != MPI_SUCCESS) {
    dismantle(win);
    return err;
  }
  if (base != NULL) *base = p.base;
  *out = win;
  return MPI_SUCCESS;
}

int hy_win_create(void *base, int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm,
                  hy_win **out) {
  plan p = {
      .flavor = MPI_WIN_FLAVOR_CREATE, .base = base, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, NULL, out);
}

int hy_win_allocate(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                    hy_win **out) {
  plan p = {.flavor = MPI_WIN_FLAVOR_ALLOCATE, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, baseptr, out);
}

int hy_win_allocate_shared(int64_t size, int64_t disp_unit, const hy_info *info, hy_comm *comm, void *baseptr,
                           hy_win **out) {
  plan p = {.flavor = MPI_WIN_FLAVOR_SHARED, .bytes = size, .disp_unit = disp_unit, .info = info};
  return create(p, comm, baseptr, out);
}

int hy_win_create_dynamic(const hy_info *info, hy_comm *comm, hy_win **out) {
  return create((plan){.flavor = MPI_WIN_FLAVOR_DYNAMIC, .disp_unit = 1, .info = info}, comm, NULL, out);
}

int hy_win_free(hy_win **handle) {
  hy_win *win = *handle;
  int err = hy_win_check_closed(win);
  if (err == MPI_SUCCESS) err = hy_attributes_clear(&win->scope.object);
  if (err != MPI_SUCCESS) return err;
  hy_flush_window(win, HY_FLUSH_REMOTE);
  err = hy_coll_barrier(win->comm);
  if (err != MPI_SUCCESS) return err;
  dismantle(win);
  *handle = NULL;
  return MPI_SUCCESS;
}
