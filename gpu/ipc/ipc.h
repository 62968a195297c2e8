/* gpu/ipc/ipc.h: maps device memory of other processes on this node through CUDA IPC. Opening is slow, so
 * a mapping stays until its owner announces that the memory has been freed.
 * Threads: the caller holds the process lock. */
#pragma once
#include "gpu/gpu.h"
#include "runtime/engine/endpoint.h"

/* These are the ipc_ entries of hy_device. */
const char *hy_ipc_export(const void *address, int64_t bytes, hy_ipc_key *out);
const char *hy_ipc_acquire(const hy_ipc_key *key, int device, hy_ipc_map **out);
char *hy_ipc_address(const hy_ipc_map *map, uint64_t owner_address);
void hy_ipc_release(hy_ipc_map *map);
bool hy_ipc_unreachable(const hy_ipc_key *key, int device);
bool hy_ipc_is_far(const hy_gpu_uuid *peer, int device);
int hy_ipc_local_device(const hy_gpu_uuid *gpu);

/* If the local address lies in a mapping, returns the GPU that holds the memory. Otherwise NULL. */
const hy_gpu_uuid *hy_ipc_gpu_at(const void *address);

/* This bit of a buffer id marks memory from gpu/memory/fabric.h, whose key holds a fabric handle. */
#define HY_IPC_FABRIC_ID ((uint64_t)1 << 63)

/* This process's name in keys. */
uint64_t hy_ipc_process(void);

/* The owner's and the peers' side of HY_PACKET_DEVICE_FREED. */
void hy_ipc_announce_freed(const hy_ipc_key *key);
hy_packet_handler hy_ipc_on_freed;

/* Hands the mappings that nobody has acquired to gpu/memory/release.h. */
void hy_ipc_close_unused(bool keeps_scratch);
