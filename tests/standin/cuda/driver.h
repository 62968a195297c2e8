/* tests/standin/cuda/driver.h: what the parts of the stand-in's libcuda.so.1 share.
 * Threads: one lock guards everything. CALL takes it until the function returns, and work runs under it. */
#pragma once
#include <pthread.h>

#include "runtime/base/list.h"
#include "tests/standin/machine.h"
#include "tests/standin/standin.h"

/* call.c */

enum {
  NEEDS_INIT = 1,
  NEEDS_CONTEXT = 2 | NEEDS_INIT,
  UNSAFE = 4, /* refused while a graph is being captured */
};
/* Opens an entry point. It declares `refusal`, which the function returns unless it is CUDA_SUCCESS. */
#define CALL(needs) __attribute__((cleanup(call_leave))) const CUresult refusal = call_enter(__func__, needs)
CUresult call_enter(const char *name, int needs);
void call_leave(const CUresult *unused);

extern pthread_mutex_t driver_lock;
extern __thread bool in_host_function;
long *counter(const char *name);
void plan_failure_from_environment(void);
void *zeroed(size_t bytes);

/* device.c and context.c */

extern machine host;
extern int device_count;       /* 0 before cuInit */
const gpu *gpu_at(int device); /* NULL for a bad ordinal */
/* The refusal, or else whether the ordinal is good. */
CUresult device_check(CUresult refusal, CUdevice device);

struct CUctx_st {
  int device, users;
  uint64_t id; /* 0 while it is destroyed; a primary context comes back with a new one */
  CUstream legacy;
};
CUcontext current_context(void);

/* range.c, memory.c and share.c */

typedef enum range_kind { PLAIN, POOLED, MAPPED, IMPORTED, MANAGED, PINNED, REGISTERED, RESERVED } range_kind;

/* The start of a block of device memory, in the file that holds all blocks of the process. */
typedef struct block {
  uint64_t id; /* 0 once its owner has freed it */
  int holders; /* mappings, in any process */
  int device;
  bool fabric; /* it may be exported as a fabric handle */
  size_t offset, capacity, bytes;
  struct block *next;
} block;
enum { BLOCK_HEADER_BYTES = 512 };
static inline char *block_storage(block *header) { return (char *)header + BLOCK_HEADER_BYTES; }

typedef struct range {
  uintptr_t start;
  size_t bytes;
  char *storage;
  range_kind kind;
  int device;
  uint32_t access; /* a bit for each device that may touch it */
  CUcontext context;
  uint64_t id;
  struct block *block;
  const gpu *home;          /* the GPU that holds another process's memory, or NULL */
  int opens, exporter;      /* IMPORTED only */
  uintptr_t exported_start; /* IMPORTED only */
} range;

/* Sorted and disjoint. A pointer into it lasts until the next change. */
typedef struct range_table {
  range *rows;
  size_t count, capacity;
  uintptr_t zone; /* addresses that fault on the CPU */
} range_table;
extern range_table ranges, reservations;

range *range_find(const range_table *table, uintptr_t address);
bool range_overlaps(const range_table *table, uintptr_t start, size_t bytes);
/* The lowest free addresses, so that they are reused at once. */
uintptr_t range_place(range_table *table, size_t bytes, size_t alignment);
range *range_add(range_table *table, range row);
void range_remove(range_table *table, range *row);
/* Whether the bytes lie in one allocation, in adjoining VMM chunks, or start in pageable host memory. */
bool range_whole(uintptr_t address, size_t bytes);
bool range_pageable(uintptr_t address);
/* As standin_reach, for the copy engine, which reaches any memory. */
char *range_storage(uintptr_t address, size_t *bytes);
/* The range that holds the address, which the running kernel may touch. */
const range *range_for_kernel(uintptr_t address);
/* Whether the memory lies on another GPU than the running work. */
bool range_is_remote(const range *row);

extern int block_file;
block *block_create(int device, size_t bytes); /* NULL if the device is full */
void block_free(block *freed);
size_t device_free_bytes(int device);
void memory_release(range *row);
void import_close(const range *row);

/* queue.c */

/* A point in a stream: after its first `position` operations. */
typedef struct mark {
  CUstream stream;
  uint64_t position;
} mark;

typedef struct operation {
  struct operation *next;
  standin_work *run;
  bool watched; /* the host may be polling memory for its effect */
  size_t bytes;
  max_align_t payload[];
} operation;

struct CUstream_st {
  CUstream next;
  CUcontext context;
  bool blocking, destroyed;
  CUgraph capture;
  operation *head, **tail;
  uint64_t id, submitted, finished;
  uint64_t asked, watched; /* the last positions that were queried, and that the host may poll for */
  int64_t due_ns;          /* when it runs although nobody asks */
};
extern CUstream streams;
extern CUcontext running_context;

int64_t now_ns(void);
CUstream queue_create(CUcontext context, bool blocking);
operation *operation_create(standin_work *run, const void *payload, size_t bytes);
/* Takes the operation. It follows the rules of the legacy default stream, or joins a capture. */
CUresult queue_submit(CUstream stream, operation *work);
CUresult queue_wait(CUstream stream, mark after);
operation *operation_calling(CUhostFn function, void *argument);
mark queue_end(CUstream stream);
/* Work never finishes by the first query. */
CUresult queue_query(mark point);
void queue_finish(mark point);
void queue_finish_context(CUcontext context, bool blocking_only);
/* The same, while other threads' calls wait in queue_await_calls. */
void queue_finish_context_alone(CUcontext context);
void queue_await_calls(void);

/* stream.c and graph.c */

/* Replaces the default streams' handles by streams. */
CUresult stream_resolve(CUstream *stream);
CUresult stream_submit(CUstream stream, standin_work *run, const void *payload, size_t bytes);

CUresult capture_add(CUgraph graph, operation *work);
/* Spoils the capture, and returns `result`. */
CUresult capture_refuse(CUgraph graph, CUresult result);
CUresult capture_check_unsafe_call(void);
CUresult capture_check_legacy(CUstream stream);
/* For calls that take in a whole context: spoils its captures, whatever the modes. */
CUresult capture_check_context(CUcontext context);
uint64_t capture_id(CUgraph graph);
CUgraph capture_find(uint64_t id); /* NULL once it has ended */
