/* rma/window/window.h: a window, and what this process knows about each of its members, which are the
 * processes of its group.
 * All four flavours are sets of regions at window addresses. A dynamic window's addresses are the target's
 * own, and the others have one region that starts at 0.
 * Threads: the caller holds the lock of the window's worker. */
#pragma once
#include "rma/memory/mapping.h"
#include "rma/rma.h"
#include "rma/window/state.h"
#include "runtime/base/ranges.h"
#include "runtime/engine/rma.h"

/* A member's control block: its locks and counters, in memory that the node's ranks share. The three
 * fields that follow `lock_waiters` are explained in rma/access/atomicity.h. */
typedef struct hy_control {
  hy_shared_place memory; /* where its part of the window lies; the key is 0 if that cannot be mapped */
  bool allows_gaps;       /* it allows a shared window to be noncontiguous */
  bool maps_little; /* its address space is limited, so it may send requests where it could have mapped */
  uint64_t lock HY_CACHE_ALIGNED; /* see rma/sync/lock.h */
  uint32_t lock_waiters;
  uint32_t accumulate_lock HY_CACHE_ALIGNED;
  uint32_t atomicity HY_CACHE_ALIGNED;
  int atomic_target HY_CACHE_ALIGNED;    /* 1 + the rank that this member is applying a CPU atomic to, or 0 */
  uint32_t completions HY_CACHE_ALIGNED; /* MPI_Win_complete calls towards this member */
  uint32_t posts[];                      /* MPI_Win_post calls towards it, by the local rank of the caller */
} hy_control;

typedef struct hy_win_region {
  hy_range_node range;
  bool mapped; /* this process reaches window address a at a + shift */
  hy_memory memory;
  int64_t shift;
} hy_win_region;

/* This process's access epoch towards one member. A fence opens all members and leaves this CLOSED. */
typedef enum hy_epoch {
  HY_EPOCH_CLOSED,
  HY_EPOCH_STARTED,
  HY_EPOCH_UNCHECKED, /* passive, under MPI_MODE_NOCHECK */
  HY_EPOCH_SHARED,
  HY_EPOCH_EXCLUSIVE,
  HY_EPOCH_DEFERRED, /* passive; the first access will take a shared lock */
  HY_EPOCH_LOCKING,  /* a thread is taking that lock */
} hy_epoch;

/* What every member knows of every other. */
typedef struct hy_member_info {
  int64_t bytes;
  int32_t disp_unit;
  uint32_t id; /* of the window in that process; see hy_rma_add_window */
} hy_member_info;

typedef struct hy_member {
  hy_epoch epoch;
  int rank;
  hy_ranges regions;           /* of this process: those attached. Of another: those whose keys we hold. */
  struct hy_channel *channel;  /* NULL until something is pending between the two */
  hy_control *control;         /* NULL on another node */
  hy_link pending_accumulates; /* this process's accumulates on the member's memory that have had to wait */
  hy_member_info info;
  hy_win *win;
  hy_peer *peer;
  uint32_t posts, matched_posts; /* its MPI_Win_post calls towards us; `posts` is for another node's */
  uint32_t own_posts;            /* ours towards it, on this node */
  hy_shared_place control_place;
  hy_remote_key *table_key; /* these two reach its table, once needed: see rma/network/network.h */
  uint64_t table_address;
  bool was_queried;       /* by MPI_Win_shared_query, so the program may load and store there */
  struct hy_member *next; /* of those that have been made */
} hy_member;

struct hy_win {
  hy_scope scope;
  hy_rma_state *state;
  hy_member **members; /* by rank; NULL until needed: see hy_member_of */
  hy_member *self;
  int size;
  int flavor;
  int error; /* of an access that failed after its call returned; the next synchronisation reports it */
  hy_cause cause;

  bool fenced, locked_all, posted;
  int locks;             /* members that MPI_Win_lock has opened */
  hy_epoch unused_epoch; /* towards the members that have not been made */
  hy_group *started;     /* NULL outside that kind of epoch */

  uint32_t awaited_completions; /* what control->completions must reach */
  hy_link busy;                 /* channels with accesses that no flush has yet seen finished */
  uint64_t operations;          /* so far; it gives each its serial number */
  unsigned sync_calls;          /* so far */
  int pieces_admitted;          /* of long accesses, that this process is serving now */
  hy_link awaiting_admission;   /* the origins whose next piece must wait for one of those to end */

  hy_comm *comm;
  const hy_rma_calls *network; /* NULL unless the window uses RDMA */
  struct hy_table *table;
  uint64_t reported_reads; /* of that table, by origins */
  bool has_accumulate_ops; /* the hint was given when the window was made */
  bool network_atomics;    /* so the network applies the accumulates that it can */
  bool card_has_atomics;   /* on all members; see rma/network/update.c */
  hy_member_info *infos;   /* by rank */
  hy_member *first_member;
  hy_member **on_node; /* the members on this node, this process included */
  int on_node_count;
  hy_info *hints;
  void *allocation;            /* what the window frees */
  hy_shared_place shared_part; /* the mapping that holds this member's part of a contiguous shared window */
  hy_ranges empty_regions;
  int64_t revocations; /* of keys, that their holders have yet to confirm */
  uint64_t devices;    /* a bit for each GPU that has held a region */
  bool holds_progress_thread, under_memcheck;
  bool maps_devices; /* this rank has reached another's device memory through a mapping */
};

/* In members.c. hy_members_introduce is collective, and needs this process's info and control block. */
int hy_members_create(hy_win *win);
int hy_members_introduce(hy_win *win);
void hy_members_destroy(hy_win *win);
HY_COLD hy_member *hy_member_create(hy_win *win, int rank);

static inline hy_member *hy_member_of(hy_win *win, int rank) {
  return HY_LIKELY(win->members[rank] != NULL) ? win->members[rank] : hy_member_create(win, rank);
}

/* Keeps the progress thread running for as long as the window lives. */
int hy_win_hold_progress_thread(hy_win *win);
/* Gives a new window the default hints, and then those of `info`. */
int hy_win_adopt_hints(hy_win *win, const hy_info *info);

/* Call after a store that a member on this node may be waiting for. */
static inline void hy_member_wake(const hy_member *member) {
  hy_doorbell_ring(member == member->win->self ? hy_own_doorbell : member->peer->doorbell);
}

static inline void hy_member_count_completion(const hy_member *target) {
  /* Releases the epoch's accesses to the acquire in rma/sync/active.c. */
  __atomic_fetch_add(&target->control->completions, 1, __ATOMIC_RELEASE);
  hy_member_wake(target);
}

static inline bool hy_epoch_holds_lock(hy_epoch epoch) {
  return epoch == HY_EPOCH_SHARED || epoch == HY_EPOCH_EXCLUSIVE;
}

static inline bool hy_epoch_allows(const hy_member *target, bool needs_passive) {
  return needs_passive ? target->epoch >= HY_EPOCH_UNCHECKED
                       : HY_LIKELY(target->epoch != HY_EPOCH_CLOSED) || target->win->fenced;
}

static inline void hy_win_note_error(hy_win *win, int err) { hy_error_note(&win->error, &win->cause, err); }
