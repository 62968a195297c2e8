/* rma/network/table.h: what the files of this folder share about a member's table, and the updates of words.
 * Threads: the caller holds the lock of the window's worker. The calls block. */
#pragma once
#include "rma/network/network.h"

/* Opens target->table_key, unless it is open. */
void hy_table_reach(hy_member *target);
/* Where a table has a byte for each member: see update.c. */
size_t hy_table_flags_offset(const struct hy_table *table);

typedef struct hy_update {
  hy_remote_key *key;
  uint64_t address;
  hy_atomic atomic;
} hy_update;

/* Applies the updates to different words of the target, each atomically against all others made by this call
 * or by the card's atomic operations. It fills in their old values, and may overwrite their operands. */
void hy_network_update(hy_member *target, hy_update *updates, int count);
/* Copies a part of the target's table. */
void hy_network_read(hy_member *target, size_t offset, void *to, int64_t bytes);
