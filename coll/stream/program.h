/* coll/stream/program.h: what a request puts into a CUDA stream each time that it runs, and the memory for
 * that. A program is a list of phases. In each, the stream makes some copies, starts messages, waits for
 * them, and makes more copies. A message either goes directly between two GPUs, or is relayed by the engine,
 * which then touches only memory that needs no GPU work. So the stream never waits for work in another stream
 * of its process. Ownership: its request owns it, and retires it. It lasts until no stream or graph can use
 * it. Threads:   the caller holds the process lock. */
#pragma once
#include "coll/stream/area.h"
#include "coll/stream/object.h"
#include "runtime/job/bytes.h"
#include "runtime/memory/buffer.h"
#include "runtime/memory/stream_work.h"
#include "runtime/p2p/request.h"

/* Arrays that grow. */
#define HY_APPEND(array, item) hy_bytes_append(&(array), &(item), sizeof(item))
#define HY_ITEMS(type, array) ((type *)(void *)hy_bytes_front(&(array)))
#define HY_COUNT(type, array) ((int)(hy_bytes_size(&(array)) / sizeof(type)))

/* A persistent request that the engine runs when the stream gets there. */
typedef struct hy_relayed {
  hy_request *request;
  MPI_Status *status;
} hy_relayed;

typedef struct hy_phase {
  hy_bytes before, after; /* hy_stream_copy */
  hy_bytes ends;          /* hy_stream_copy, of words that tell kernels that the copies `after` have ended */
  hy_bytes sides;         /* hy_round_side, of the direct messages */
  hy_bytes partners;      /* for each, the other side's flags if that is in the same stream, or else NULL */
  hy_bytes relayed;       /* hy_relayed */
  hy_stream_reduction reduction; /* it comes last, unless it is empty */
} hy_phase;

/* Adds all but the reduction. */
void hy_phase_merge(hy_phase *to, const hy_phase *from);
void hy_phase_deinit(hy_phase *phase);

typedef struct hy_program {
  hy_stream *stream; /* a reference; NULL if only the engine and the program's kernels use it */
  int device;
  hy_bytes phases;
  hy_bytes setup; /* hy_stream_copy, to be made once before anything else */
  hy_stream_use use;
  int busy;         /* operations of the engine, and batches, that use it */
  bool has_mailbox; /* so its stream, or a kernel, may wait for another GPU without a trigger */

  /* The rest belongs to program.c. */
  bool transient, started, holds_frees;
  hy_link areas, staging, link, holding_link;
  hy_bytes layouts, owned;
  hy_completion copied;
  int err;
  hy_cause cause;
} hy_program;

/* It has one empty phase. A `once` program runs once, in the order of the present call, unless that is
 * captured. `device` counts only without a stream. */
hy_program *hy_program_create(hy_stream *stream, int device, bool once);
void hy_program_retire(hy_program *program);
/* Ends the retired programs that nothing uses any more. */
bool hy_programs_sweep(void);
bool hy_program_is_unused(const hy_program *program);

/* Bracket the queueing of a start or a wait. A program with a mailbox counts in hy_device_remote_waits from
 * its start until the stream has passed its wait, and for as long as a graph holds either. */
void hy_program_begin_queueing(hy_program *program);
void hy_program_end_queueing(hy_program *program, bool waited);

void hy_program_own(hy_program *program, void (*release)(void *thing), void *thing);
void hy_program_hold(hy_program *program, hy_object *object);

/* The pointer lasts until the next phase is added. */
static inline hy_phase *hy_program_last_phase(const hy_program *program) {
  return HY_ITEMS(hy_phase, program->phases) + HY_COUNT(hy_phase, program->phases) - 1;
}
void hy_program_add_phase(hy_program *program);

/* Whether its copies can use the memory. */
bool hy_program_reaches(const hy_program *program, hy_memory memory);
/* Memory that is the program's alone. */
int hy_program_reserve(hy_program *program, hy_area_kind kind, int64_t bytes, hy_span *out);
/* Memory that is used only between the stream's start and the end of its wait. */
int hy_program_reserve_staging(hy_program *program, hy_area_kind kind, int64_t bytes, hy_span *out);
/* For a program whose wait has been queued, not captured: later work of the stream may reuse its staging. */
void hy_program_pass_on_staging(hy_program *program);
/* Device memory that holds these bytes once the set-up has run. */
int hy_program_upload(hy_program *program, const void *data, int64_t bytes, void **out);
/* Prepares a span for its copies. The layout must outlive the program. */
int hy_program_span(hy_program *program, hy_span span, hy_stream_span *out);
int hy_program_add_copy(hy_program *program, hy_bytes *copies, hy_span to, hy_span from, int64_t bytes,
                        const int64_t *limit);

/* Gives the buffer that the engine uses in place of `data`, and adds the copy to the last phase. That is in
 * pinned memory, or `on_gpu` for GPUDirect, where contiguous data needs no copy. `limit` may be NULL. */
int hy_program_stage(hy_program *program, const hy_buffer *data, bool sending, bool on_gpu,
                     const int64_t *limit, hy_buffer *out);

/* Queues the set-up, if it is still due. In a capture it stays due. */
int hy_program_set_up(hy_program *program);

/* For a call on the host that takes the stream's place: the engine makes the copies. The second waits for
 * them. */
void hy_program_begin_copies(hy_program *program, const hy_bytes *copies);
int hy_program_copy_now(hy_program *program, const hy_bytes *copies);
