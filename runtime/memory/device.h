/* runtime/memory/device.h: the device interface. All that the rest of Halyard asks of a GPU is an entry of
 * one table, which gpu/ fills for CUDA. A `device` is a GPU's ordinal in this process.
 * Ownership: memory and layouts must stay valid until an entry's completion runs.
 * Threads:   the caller has called hy_lock_merge, except for `classify`; an entry without a completion
 * needs only the process lock. Only the entries that say so wait. */
#pragma once
#include "runtime/base/list.h"
#include "runtime/engine/progress.h"
#include "runtime/memory/span.h"

enum { HY_GPU_DEVICES = 64, HY_GPU_REDUCE_WAYS = 16 };

typedef struct hy_gpu_uuid {
  uint8_t bytes[16];
} hy_gpu_uuid;

typedef struct hy_gpu_identity {
  hy_gpu_uuid uuid;
  char bus_id[32];
  char name[96];
} hy_gpu_identity;

static inline bool hy_gpu_same(const hy_gpu_uuid *a, const hy_gpu_uuid *b) {
  return __builtin_memcmp(a, b, sizeof *a) == 0;
}

static inline hy_memory hy_gpu_memory(int device) {
  hy_memory memory = {HY_MEMORY_DEVICE, (uint8_t)device};
  return memory;
}

/* What an exported allocation is for. A process whose kernels wait for other ranks maps no HY_IPC_BUFFER. */
typedef enum hy_ipc_use {
  HY_IPC_BUFFER,  /* the program may free it at any time */
  HY_IPC_SCRATCH, /* Halyard's own, which stays until MPI ends */
  HY_IPC_WINDOW,  /* set by callers, for a window or a persistent request, whose end calls
                     close_window_mappings */
} hy_ipc_use;

/* Names one allocation for good, among all processes of a node. */
typedef struct hy_ipc_name {
  uint64_t process, buffer_id;
} hy_ipc_name;

/* What a peer needs to map an allocation. Plain bytes. */
typedef struct hy_ipc_key {
  hy_ipc_name name;
  uint64_t base, bytes; /* the whole allocation, at the owner's addresses */
  uint32_t use;         /* a hy_ipc_use */
  uint32_t cpu_reaches; /* whether the owner can expect that of short spans in it */
  hy_gpu_uuid gpu;
  uint8_t handle[64];
} hy_ipc_key;

typedef struct hy_ipc_map hy_ipc_map;

/* The refusal of a mapping while that of freed memory at the same addresses is being closed. The engine ends
 * that soon, so the caller may ask again after a poll. */
extern const char hy_ipc_closing[];

/* One of the program's streams, into which it queues MPI calls. */
typedef struct hy_user_stream hy_user_stream;

/* A point in such a stream at which the engine acts, and at which the stream may wait for it. One that is
 * captured in a graph fires at every replay, and lives as long as the graph. */
typedef struct hy_trigger {
  /* The caller sets these three, which run inside the engine. */
  /* The stream's earlier work has ended. Operations that start here do not wait for the default stream. */
  void (*fire)(struct hy_trigger *self);
  /* If set, the stream waits until it returns true. */
  bool (*may_continue)(struct hy_trigger *self);
  void (*destroy)(struct hy_trigger *self);

  /* The rest belongs to the device. */
  hy_user_stream *stream;
  struct hy_trigger_flag *flag;
  hy_link link, waiting_link;
  bool waits, captured, seen;
  bool orphaned; /* its graph is gone; a thread of the driver sets it */
} hy_trigger;

typedef struct hy_device_interface {
  /* The GPUs. */

  /* Whether the process has a GPU. Unless asked to be `sure`, it does not start the driver to find out. */
  bool (*present)(bool sure);
  /* These two start the driver, which is slow the first time, and make no context. A failure counts as 0. */
  int (*count)(void);
  int (*identify)(int device, hy_gpu_identity *out);
  /* For a device that is in use. It is cheap after the first time. */
  const hy_gpu_uuid *(*uuid_of)(int device);
  /* The CUDA version that the driver supports, such as 13000. */
  int (*driver_version)(void);
  /* The device of this thread's context, or else the only one that has a context, or -1. Starts nothing. */
  int (*current)(void);
  /* Bracket a call into a library that needs the device's context. Entering returns whether it had to make
   * that current, and only then is it left. Any thread may use them for a device that has been entered
   * before. */
  bool (*enter_context)(int device);
  void (*leave_context)(void);

  /* Memory. */

  /* Any thread may ask at any time. It writes nothing that threads share. */
  hy_memory (*classify)(const void *address);
  /* Makes host memory reachable by every GPU, for good. `near` is the device memory that it will serve. */
  int (*pin)(void *address, size_t bytes, hy_memory near);
  /* Working space, aligned to 256 bytes and uninitialised. A shortage is MPI_ERR_NO_MEM. Peers can map it,
   * unless it is beyond HALYARD_GPU_SCRATCH_LIMIT. */
  int (*scratch_acquire)(int device, int64_t bytes, hy_span *out);
  /* The same for a pipeline's buffer. Peers can always map it, so the caller bounds how much it takes. */
  int (*staging_acquire)(int device, int64_t bytes, hy_span *out);
  /* For both, once no GPU work uses the memory. */
  void (*scratch_release)(const hy_span *scratch);
  /* Memory that the program asks for, such as a window's. Peers can map it. */
  int (*allocate)(int device, int64_t bytes, void **out);
  /* These three are for calls that free device memory, that free a window or a persistent request, and that
   * end MPI. They may wait for the whole GPU, as cudaFree does, and make progress meanwhile. */
  void (*deallocate)(int device, void *address);
  void (*close_window_mappings)(void);
  void (*trim)(void);

  /* Work. Only `order` looks at the program's streams. */

  /* Completes when the work that the program has queued so far allows `memory` to be used. */
  int (*order)(hy_memory memory, hy_completion *done);
  /* hy_copy, for two spans of which at least one is on a device. */
  int (*copy)(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done);
  /* `copy` between the host and a short span by the CPU's own loads and stores. It ends at once, or returns
   * false if the GPU would have to make it. `copy` tries this first. */
  bool (*copy_by_cpu)(const hy_span *to, const hy_span *from, int64_t bytes);
  /* Whether that is to be expected for the span in both directions. */
  bool (*cpu_reaches)(const hy_span *span, int64_t bytes);
  /* A copy within one GPU, or with memory mapped for it, after which the GPU itself stores `value` in pinned
   * memory. So another process sees it end even while this one is busy. */
  int (*copy_and_signal)(const hy_span *to, const hy_span *from, int64_t bytes, uint32_t *flag,
                         uint32_t value, hy_completion *done);
  /* While a GPU is busy, copies gather until the engine next runs, to share a launch. This submits them now.
   */
  void (*flush)(void);
  /* One launch that combines the sources, for a device row of datatype/arithmetic.h, and gives every target
   * the result. The order is that of the collectives: a full binary tree whose first leaves are pairs. All
   * spans are on one GPU or mapped for it, in any layout. A target may be a source. Ask `lacks_kernels`
   * first. */
  int (*reduce)(int arithmetic, const hy_span *sources, int source_count, const hy_span *targets,
                int target_count, int64_t bytes, hy_completion *done);
  /* Loads the kernels if that is still to do. The driver may first wait for the whole GPU. The outcome is
   * always success, and `lacks_kernels` then says whether they are missing all the same. */
  int (*load_kernels)(int device, hy_completion *done);
  bool (*lacks_kernels)(int device);
  /* For calls that make a communicator: loads them on each GPU that has a context by now, and waits. */
  void (*preload_kernels)(void);

  /* Memory of other processes on this node. Either side may be refused at any time, so every caller needs
   * another route. An entry that returns text gives NULL, or the reason for the refusal. */

  /* Describes the allocation that holds all of the range. It is cheap after the first time. */
  const char *(*ipc_export)(const void *address, int64_t bytes, hy_ipc_key *out);
  /* Maps the allocation for work on the local `device`; a key of this process gives the memory itself. The
   * owner must keep the memory until the call returns. */
  const char *(*ipc_acquire)(const hy_ipc_key *key, int device, hy_ipc_map **out);
  /* False once it is known that this process refuses every HY_IPC_BUFFER. */
  bool (*ipc_maps_buffers)(void);
  /* Turns an address of the owner into one of hy_gpu_memory(device), valid until the release. */
  char *(*ipc_address)(const hy_ipc_map *map, uint64_t owner_address);
  /* Once for each acquire, after the last GPU work through the mapping has completed. */
  void (*ipc_release)(hy_ipc_map *map);
  /* After a refusal: whether it holds for all memory of that GPU, and is thus due to the set-up. */
  bool (*ipc_unreachable)(const hy_ipc_key *key, int device);
  /* Whether the way to that GPU leads through a PCIe host bridge, where loads and scattered stores are slow.
   */
  bool (*ipc_is_far)(const hy_gpu_uuid *gpu, int device);
  /* The local device that has this UUID, or -1 if it is hidden or this process has no context on it. */
  int (*ipc_local_device)(const hy_gpu_uuid *gpu);

  /* Stream-ordered calls. */

  /* `handle` is a cudaStream_t. This loads the kernels, so it may wait for the GPU. */
  int (*user_stream_create)(void *handle, hy_user_stream **out);
  /* It lasts until its triggers are gone. */
  void (*user_stream_release)(hy_user_stream *stream);
  bool (*has_user_streams)(void);
  /* Takes the trigger over, also on failure. One thread at a time adds to a stream, and other threads may run
   * inside the library meanwhile. */
  int (*trigger_add)(hy_user_stream *stream, hy_trigger *trigger);
  /* For finalizing: waits for the triggers that are queued, and stops watching those in graphs. */
  void (*triggers_stop)(void);
  /* Copies, reductions and flags in the program's streams: see runtime/memory/stream_work.h. */
  const struct hy_stream_work *stream_work;
} hy_device_interface;

/* NULL when this process can have no device memory: the build has no GPU support, or there is no driver. */
extern const hy_device_interface *hy_device;

/* How many pieces of Halyard's own GPU work are waiting for other ranks. Meanwhile nothing may wait for the
 * whole GPU, as a library may when it first uses one. */
extern int hy_device_remote_waits;

/* Reports that the set-up forces device data through the host, as HALYARD_GPU_FALLBACK says. */
extern void (*hy_note_fallback)(const char *cause, const char *remedy);
/* Reports that calls have waited for the default stream for this share of the run. */
extern void (*hy_note_lost_overlap)(int percent);
