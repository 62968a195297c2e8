/* Each member's table: the memory through which origins find its lock and its regions by RDMA.
 *
 * An origin must not keep the key to a region that has been detached, yet the target does not see it read the
 * table. So on a dynamic window the origin first counts itself in the table's `reads`, and afterwards reports
 * which key it took. A detach withdraws the entry, waits until it has a report for every read, and then
 * revokes the key from those that hold it. */
#include "rma/network/table.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "rma/channel/channel.h"
#include "runtime/base/settings.h"

enum {
  /* Regions of a dynamic window beyond these are registered, and their keys sent, when an origin asks. */
  DYNAMIC_ENTRIES = 64,
  ENTRY_KEY_BYTES = 480,
  /* Every member learns the keys to all tables at once if they take at most this much for each member, or
   * this much in all. Otherwise an origin asks for one when it first needs it. */
  GATHERED_BYTES_PER_MEMBER = 39,
  GATHERED_BYTES = 64 << 10,
};

_Static_assert(sizeof(hy_member *) + sizeof(hy_member_info) + GATHERED_BYTES_PER_MEMBER + 1 <= 64,
               "a large window keeps at most 64 bytes for each member");

typedef struct entry {
  uint64_t checksum; /* of the rest, since an origin may read an entry while it is written */
  hy_range range;    /* empty while the entry is free */
  int64_t owner_shift;
  uint64_t on_device;
  char key[ENTRY_KEY_BYTES];
} entry;

typedef struct table_memory {
  uint64_t lock;                    /* see rma/sync/lock.h */
  uint64_t reads;                   /* by origins, so far. Only the network changes these two words. */
  HY_CACHE_ALIGNED entry entries[]; /* and after them the flags */
} table_memory;

/* How to reach a table. */
typedef struct table_key {
  uint64_t address;
  char packed[];
} table_key;

typedef struct hy_table {
  table_memory *memory;
  int capacity, used;
  hy_registration registration;
  char *keys; /* every member's table_key, `key_stride` apart; or NULL */
  int64_t key_stride;
} hy_table;

static size_t entries_bytes(const hy_table *table) { return table->capacity * sizeof(entry); }

size_t hy_table_flags_offset(const hy_table *table) { return sizeof(table_memory) + entries_bytes(table); }

static uint64_t checksum_of(const entry *e) {
  uint64_t sum = 0, word = 0;
  for (size_t at = sizeof e->checksum; at < sizeof *e; at += sizeof word) {
    memcpy(&word, (const char *)e + at, sizeof word);
    sum = hy_hash(sum, word);
  }
  return sum;
}

bool hy_network_register(const hy_win *win, hy_local_region *region) {
  const hy_win_region *r = &region->region;
  return region->registration.pin.handle != NULL ||
         win->network->register_memory((void *)(r->range.start + r->shift), r->range.end - r->range.start,
                                       r->memory, &region->registration);
}

static entry *entry_at(const hy_table *table, int64_t start) {
  for (entry *e = table->memory->entries; e < table->memory->entries + table->capacity; e++)
    if (e->range.start == start && e->range.end > start) return e;
  return NULL;
}

void hy_network_publish(hy_win *win, hy_local_region *region) {
  hy_table *table = win->table;
  if (table->used == table->capacity || !hy_network_register(win, region) ||
      region->registration.key_bytes > ENTRY_KEY_BYTES)
    return;
  entry *e = table->memory->entries;
  while (e->range.end > e->range.start) e++;
  const hy_win_region *r = &region->region;
  *e = (entry){0, {r->range.start, r->range.end}, r->shift, hy_memory_on_device(r->memory), {0}};
  memcpy(e->key, region->registration.packed_key, region->registration.key_bytes);
  e->checksum = checksum_of(e);
  table->used++;
  region->is_published = true;
  /* The card must see the entry before any message that tells an origin of the region. */
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void hy_network_withdraw(hy_win *win, const hy_local_region *region) {
  memset(entry_at(win->table, region->region.range.start), 0, sizeof(entry));
  win->table->used--;
  /* An origin that hy_network_await_readers does not count will find the entry gone. */
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void hy_network_await_readers(const hy_win *win) {
  HY_WAIT_UNTIL(win->reported_reads == __atomic_load_n(&win->table->memory->reads, __ATOMIC_ACQUIRE));
}

static void describe_table(const hy_table *table, table_key *key) {
  HY_ASSERT(table->registration.packed_key != NULL);
  key->address = (uintptr_t)table->memory;
  memcpy(key->packed, table->registration.packed_key, table->registration.key_bytes);
}

static bool create_table(hy_win *win) {
  hy_table *table = win->table = calloc(1, sizeof *table);
  if (table == NULL) return false;
  table->capacity = win->flavor == MPI_WIN_FLAVOR_DYNAMIC ? DYNAMIC_ENTRIES : 1;
  int64_t bytes = hy_round_up((int64_t)hy_table_flags_offset(table) + win->size, HY_CACHE_LINE);
  table->memory = aligned_alloc(HY_CACHE_LINE, bytes);
  if (table->memory == NULL) return false;
  memset(table->memory, 0, bytes);
  return win->network->register_memory(table->memory, bytes, (hy_memory){HY_MEMORY_HOST, 0},
                                       &table->registration) &&
         table->registration.key_bytes <= HY_RECORD_PAYLOAD - sizeof(table_key);
}

void hy_network_stop(hy_win *win) {
  hy_table *table = win->table;
  if (win->network != NULL && table != NULL) {
    if (table->registration.pin.handle != NULL) win->network->deregister(&table->registration);
    free(table->memory);
    free(table->keys);
    free(table);
  }
  win->table = NULL;
  win->network = NULL;
}

static const hy_rma_calls *choose_network(const hy_win *win) {
  int rank = 0;
  while (hy_peer_is_local(win->comm->peers[rank])) rank++;
  const hy_rma_calls *network = win->comm->peers[rank]->transport->rma;
  if (network == NULL || hy_settings.rdma_windows == HY_RDMA_WINDOWS_NEVER) return NULL;
  return hy_settings.rdma_windows == HY_RDMA_WINDOWS_ALWAYS || !network->is_emulated() ? network : NULL;
}

static int gather_keys(hy_win *win, int64_t longest_key_bytes) {
  hy_table *table = win->table;
  int64_t stride = hy_round_up((int64_t)sizeof(table_key) + longest_key_bytes, sizeof(uint64_t));
  if (stride > GATHERED_BYTES_PER_MEMBER && stride * win->size > GATHERED_BYTES) return MPI_SUCCESS;
  table->keys = hy_allocate_or_abort(stride * win->size);
  table->key_stride = stride;
  describe_table(table, (table_key *)(table->keys + stride * win->self->rank));
  return hy_coll_allgather(win->comm, MPI_IN_PLACE, stride, table->keys);
}

int hy_network_start(hy_win *win) {
  if (win->on_node_count == win->size) return MPI_SUCCESS;
  win->network = choose_network(win);
  bool ready = win->network != NULL && create_table(win);
  hy_local_region *own = hy_ranges_find(&win->self->regions, 0);
  if (ready && own != NULL) hy_network_publish(win, own);
  bool atomics = win->has_accumulate_ops &&
                 (own == NULL || own->is_published || hy_memory_on_device(own->region.memory));
  enum { UNREADY, NO_HINT, CARD_LACKS_ATOMICS, KEY_BYTES };
  int64_t highest[] = {!ready, !atomics, !ready || !win->network->has_atomics(),
                       ready ? (int64_t)win->table->registration.key_bytes : 0};
  int err = hy_coll_allreduce(win->comm, highest, HY_LENGTH(highest), MPI_MAX);
  if (err != MPI_SUCCESS) return err;
  if (!ready || highest[UNREADY]) {
    if (own != NULL) hy_directory_deregister(win, own);
    hy_network_stop(win);
    return MPI_SUCCESS;
  }
  win->network_atomics = !highest[NO_HINT];
  win->card_has_atomics = !highest[CARD_LACKS_ATOMICS];
  return gather_keys(win, highest[KEY_BYTES]);
}

void hy_network_send_table_key(hy_member *origin) {
  const hy_table *table = origin->win->table;
  hy_record record = {.kind = HY_RECORD_TABLE_KEY,
                      .payload_bytes = sizeof(table_key) + table->registration.key_bytes};
  describe_table(table, hy_channel_append(hy_channel_of(origin), &record));
}

static void open_table(hy_member *target, uint64_t address, const void *packed_key) {
  if (target->table_key != NULL) return;
  target->table_address = address;
  target->table_key = target->win->network->open_key(hy_channel_of(target)->endpoint, packed_key);
  if (target->table_key == NULL) hy_fatal("cannot open the key to rank %d's part of a window", target->rank);
}

void hy_network_take_table_key(hy_member *target, const void *key, size_t bytes) {
  HY_ASSERT(bytes > sizeof(table_key));
  open_table(target, ((const table_key *)key)->address, ((const table_key *)key)->packed);
}

void hy_table_reach(hy_member *target) {
  const hy_table *table = target->win->table;
  if (HY_LIKELY(target->table_key != NULL)) return;
  if (target == target->win->self) {
    open_table(target, (uintptr_t)table->memory, table->registration.packed_key);
  } else if (table->keys != NULL) {
    hy_network_take_table_key(target, table->keys + table->key_stride * target->rank, table->key_stride);
  } else {
    hy_channel *channel = hy_channel_of(target);
    hy_channel_await(channel, hy_channel_request(channel, HY_RECORD_ASK_TABLE_KEY, 0));
  }
}

static uint64_t update_word(hy_member *target, size_t offset, hy_atomic atomic) {
  hy_table_reach(target);
  hy_update update = {target->table_key, target->table_address + offset, atomic};
  hy_network_update(target, &update, 1);
  return update.atomic.old.wide;
}

uint64_t hy_network_update_lock(hy_member *target, hy_atomic_op op, uint64_t operand, uint64_t compare) {
  return update_word(target, offsetof(table_memory, lock),
                     (hy_atomic){op, sizeof(uint64_t), {.wide = operand}, {.wide = compare}, {0}});
}

uint64_t hy_network_read_lock(hy_member *target) {
  uint64_t word = 0;
  hy_network_read(target, offsetof(table_memory, lock), &word, sizeof word);
  return word;
}

/* Returns the entry that holds the address, or NULL. */
static const entry *read_entries(hy_member *target, int64_t address, entry *copy) {
  const hy_win *win = target->win;
  hy_network_read(target, offsetof(table_memory, entries), copy, (int64_t)entries_bytes(win->table));
  const entry *found = NULL;
  int used = 0;
  for (const entry *e = copy; e < copy + win->table->capacity; e++) {
    used += e->range.end > e->range.start;
    if (e->range.start <= address && address < e->range.end && e->checksum == checksum_of(e)) found = e;
  }
  target->channel->table_was_full = used == win->table->capacity;
  return found;
}

void hy_network_look_up(hy_member *target, int64_t address) {
  hy_win *win = target->win;
  hy_channel *channel = hy_channel_of(target);
  bool dynamic = win->flavor == MPI_WIN_FLAVOR_DYNAMIC;
  entry *copy = hy_allocate_or_abort(entries_bytes(win->table));
  if (dynamic)
    update_word(target, offsetof(table_memory, reads),
                (hy_atomic){HY_ATOMIC_ADD, sizeof(uint64_t), .operand.wide = 1});
  const entry *found = read_entries(target, address, copy);
  int64_t taken = 0; /* no region of a dynamic window starts there */
  if (found != NULL) {
    hy_remote_region *remote = hy_ranges_find(&target->regions, address);
    if (remote == NULL) {
      remote = hy_remote_create(target, found->range);
      taken = found->range.start;
    }
    remote->owner_shift = found->owner_shift;
    if (found->on_device) remote->region.memory.kind = HY_MEMORY_DEVICE;
    if (remote->network_key == NULL)
      remote->network_key = win->network->open_key(hy_channel_of(target)->endpoint, found->key);
  }
  free(copy);
  if (dynamic) hy_channel_notify(channel->member, HY_RECORD_TABLE_READ, taken);
}
