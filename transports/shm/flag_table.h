/* transports/shm/flag_table.h: tables of flags in shared memory, one for each process of the node, that the
 * GPUs can reach too. The user of a set of tables decides what the flags mean.
 * Ownership: a table lasts as long as the process.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "runtime/engine/peer.h"
#include "runtime/memory/memory.h"

/* Start with only `bytes` set. */
typedef struct hy_flag_tables {
  size_t bytes;                  /* of each table */
  struct hy_flag_table *by_rank; /* by local rank */
} hy_flag_tables;

/* Makes this process's table if that is still to do, and gives the key by which peers map it. Both functions
 * return the table's address, or NULL on failure. */
void *hy_flag_table_own(hy_flag_tables *tables, uint64_t *key);
void *hy_flag_table_map(hy_flag_tables *tables, const hy_peer *owner, uint64_t key);
/* Lets our GPUs reach a table that has been made or mapped. */
bool hy_flag_table_pin(hy_flag_tables *tables, const hy_peer *owner, hy_memory near);
