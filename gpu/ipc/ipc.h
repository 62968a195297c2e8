/* gpu/ipc/ipc.h: maps device memory of other processes on this host, and keeps it mapped, because opening is
 * slow. A key names one allocation for good, so a mapping is never stale. Either side may be refused at any
 * time, for the kind of allocator or because the owner's GPU is hidden, so every caller needs another route.
 * Ownership: the cache owns every mapping. Each acquire needs one release. Only a mapping that nobody holds
 *            can be evicted.
 * Threads:   the caller holds the engine lock. */
#pragma once
#include "gpu/gpu.h"

/* Each use has its own room in the cache, so that a full one does not shut out the route through scratch
 * memory. */
typedef enum hy_ipc_use {
  HY_IPC_BUFFER,
  HY_IPC_SCRATCH,
  HY_IPC_INBOX,  /* one allocation that is never freed, so no limit holds for it */
  HY_IPC_WINDOW, /* set by the exporter's caller, for memory that stays until hy_gpu_close_kept_mappings */
} hy_ipc_use;

/* Plain bytes, to send to a peer. */
typedef struct hy_ipc_key {
  uint64_t process;     /* differs between the processes of a host */
  uint64_t buffer_id;   /* never reused by that process */
  uint64_t base, bytes; /* the whole allocation, at the owner's addresses */
  uint64_t use;         /* a hy_ipc_use */
  hy_gpu_uuid gpu;
  uint8_t handle[64];
} hy_ipc_key;

typedef struct hy_ipc_map hy_ipc_map;

/* This process's name in keys. */
uint64_t hy_ipc_process(void);

/* Describes the allocation that holds all of [address, address + bytes). Returns NULL, or the reason why that
 * memory cannot be shared. It is cheap after the first time. */
const char *hy_ipc_export(const void *address, int64_t bytes, hy_ipc_key *out);

/* Maps the allocation for work on the local `device`; a key of this process gives the memory itself. Returns
 * NULL, or the reason for a refusal. The owner must keep the memory until the call returns. */
const char *hy_ipc_acquire(const hy_ipc_key *key, int device, hy_ipc_map **out);
/* Turns an address of the owner into one of hy_gpu_memory(device), valid until the release. */
char *hy_ipc_address(const hy_ipc_map *map, uint64_t owner_address);
/* Call only after the last GPU work through this mapping has completed. */
void hy_ipc_release(hy_ipc_map *map);

/* These hand mappings that nobody holds to the reaper: those that are in the way or over the limits, or all.
 */
void hy_ipc_shrink(void);
void hy_ipc_close_all(void);

/* After a refusal: whether it holds for all memory of that GPU, and is thus due to the set-up. */
bool hy_ipc_unreachable(const hy_ipc_key *key, int device);

/* The local device that has this UUID, or -1 if it is hidden or this process has no context on it. */
int hy_ipc_local_device(const hy_gpu_uuid *gpu);
