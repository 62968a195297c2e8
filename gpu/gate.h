/* gpu/gate.h: points in an application's CUDA stream at which the engine acts, and may hold the stream.
 * The GPU stores to a word in pinned memory when it arrives, and waits on that word. The helper thread
 * watches. A gate that is captured in a graph acts at every replay, and lives as long as the graph. Every
 * build provides it. Threads: the caller holds the engine lock. One thread at a time adds to a stream. */
#pragma once
#include "gpu/gpu.h"
#include "runtime/base/list.h"

typedef struct hy_gated_stream hy_gated_stream;

/* The caller sets the three functions, which run inside the engine. */
typedef struct hy_gate {
  /* The stream's earlier work has ended. Operations that start here do not wait for the default stream. */
  void (*reached)(struct hy_gate *self);
  /* If set, the stream is held until it returns true. */
  bool (*may_pass)(struct hy_gate *self);
  void (*destroy)(struct hy_gate *self);

  hy_gated_stream *stream;
  struct hy_gate_word *word;
  hy_link link, held_link;
  bool holds, captured, seen;
  bool orphaned; /* its graph is gone; a thread of the driver sets it */
} hy_gate;

/* `handle` is a cudaStream_t. This loads our kernels, so it may wait for the GPU. */
int hy_gated_stream_create(void *handle, hy_gated_stream **out);
/* It lasts until its gates are gone. */
void hy_gated_stream_release(hy_gated_stream *stream);

/* Only GPU builds provide it. */
bool hy_gated_streams_exist(void);

/* Takes the gate over, also on failure. Other threads may run inside the library meanwhile. */
int hy_gate_add(hy_gated_stream *stream, hy_gate *gate);

/* For finalizing: waits for the gates that are queued, and stops watching those in graphs. */
void hy_gates_stop(void);
