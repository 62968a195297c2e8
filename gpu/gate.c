#include "gpu/gate.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "gpu/driver.h"
#include "gpu/memory/kind.h"
#include "gpu/work/work.h"
#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/engine/lock.h"

/* The GPU stores REACHED. At a gate that holds it, it waits for OPEN and then stores IDLE. At any other, the
 * engine stores IDLE. */
enum { IDLE, REACHED, HELD, OPEN };
enum { WORD_PAGE_BYTES = 64 << 10, AWAKE_NS = 5 * 1000 * 1000 };

typedef struct hy_gate_word {
  hy_link link; /* while it is spare */
  uint32_t value;
} word;

struct hy_gated_stream {
  CUstream handle;
  int device;
  bool blocking; /* the default stream waits for it */
  bool released;
  hy_link link;     /* among the streams that have gates */
  hy_link queued;   /* gates that have yet to be reached, in order */
  hy_link captured; /* gates of graphs, in the order of their capture */
  int64_t gates;
  cuuint64_t last_capture;
};

static hy_link spare_words = HY_LIST_INIT(spare_words), watched = HY_LIST_INIT(watched);
static hy_link held = HY_LIST_INIT(held);
/* Gates whose graphs outlived MPI. The driver will still write to them. */
static hy_link abandoned = HY_LIST_INIT(abandoned);
static bool has_spare_core;
static int stream_count;

static bool poll_gates(void);
static hy_poller poller = {.poll = poll_gates, .arm = hy_poller_stay_awake};

/* Both orderings pair with the fences that the GPU puts around its stores and waits. */
static uint32_t read_word(const word *w) { return __atomic_load_n(&w->value, __ATOMIC_ACQUIRE); }
static void write_word(word *w, uint32_t value) { __atomic_store_n(&w->value, value, __ATOMIC_RELEASE); }

static HY_COLD int add_words(int device) {
  word *page = mmap(NULL, WORD_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return hy_fail_memory("stream-ordered operations");
  int err = hy_device->pin(page, WORD_PAGE_BYTES, hy_gpu_memory(device));
  if (err != MPI_SUCCESS) {
    munmap(page, WORD_PAGE_BYTES);
    return err;
  }
  hy_link *oldest = spare_words.next;
  for (size_t i = 0; i < WORD_PAGE_BYTES / sizeof *page; i++) hy_list_append(oldest, &page[i].link);
  return MPI_SUCCESS;
}

/* A word is spare from when its gate opens, and can be used again once the GPU has passed. */
static int acquire_word(int device, word **out) {
  bool usable = !hy_list_empty(&spare_words) && read_word(HY_CONTAINER(spare_words.next, word, link)) == IDLE;
  int err = usable ? MPI_SUCCESS : add_words(device);
  if (err != MPI_SUCCESS) return err;
  *out = HY_CONTAINER(spare_words.next, word, link);
  hy_list_remove(spare_words.next);
  return MPI_SUCCESS;
}

static int find_device(CUstream handle, int *out) {
  CUcontext context = NULL;
  int err = HY_CUDA(cuStreamGetCtx, handle, &context);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuCtxPushCurrent, context);
  if (err != MPI_SUCCESS) return err;
  err = HY_CUDA(cuCtxGetDevice, out);
  hy_cuda.cuCtxPopCurrent(&context);
  return err;
}

int hy_gated_stream_create(void *handle, hy_gated_stream **out) {
  if (hy_gpu_count() == 0) return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "this process has no GPU");
  int device = 0;
  unsigned flags = 0;
  int err = find_device(handle, &device);
  if (err == MPI_SUCCESS) err = HY_CUDA_ON(device, cuStreamGetFlags, handle, &flags);
  /* Loading kernels later, behind a stream that we hold, would never end. */
  for (int other = 0, count = hy_gpu_count(); other < count && err == MPI_SUCCESS; other++)
    if (hy_gpu_has_context(other)) err = hy_gpu_prepare(other);
  if (err != MPI_SUCCESS) return err;

  hy_gated_stream *stream = malloc(sizeof *stream);
  if (stream == NULL) return hy_fail_memory("a stream");
  *stream = (hy_gated_stream){
      .handle = handle, .device = device, .blocking = (flags & CU_STREAM_NON_BLOCKING) == 0};
  hy_list_init(&stream->queued);
  hy_list_init(&stream->captured);
  cpu_set_t cpus;
  has_spare_core =
      !hy_oversubscribed && sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) > 1;
  stream_count++;
  *out = stream;
  return MPI_SUCCESS;
}

bool hy_gated_streams_exist(void) { return stream_count > 0; }

static void destroy_stream(hy_gated_stream *stream) {
  stream_count--;
  free(stream);
}

void hy_gated_stream_release(hy_gated_stream *stream) {
  stream->released = true;
  if (stream->gates == 0) destroy_stream(stream);
}

static int watch(hy_gated_stream *stream) {
  int err = hy_list_empty(&watched) ? hy_helper_acquire() : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  if (stream->gates++ == 0) hy_list_append(&watched, &stream->link);
  hy_poller_add(&poller);
  return MPI_SUCCESS;
}

static void unwatch(hy_gated_stream *stream) {
  if (--stream->gates > 0) return;
  hy_list_remove(&stream->link);
  if (stream->released) destroy_stream(stream);
  if (!hy_list_empty(&watched)) return;
  hy_poller_remove(&poller);
  hy_helper_release();
}

/* Whatever waits for the whole GPU, or for the default stream, would wait for the gate. */
static void begin_hold(const hy_gated_stream *stream) {
  hy_gpu_hold_frees();
  if (stream->blocking) hy_gpu_suspend_ordering(stream->device);
}

static void end_hold(const hy_gated_stream *stream) {
  hy_gpu_allow_frees();
  if (stream->blocking) hy_gpu_resume_ordering(stream->device);
}

static void destroy_gate(hy_gate *gate) {
  hy_gated_stream *stream = gate->stream;
  hy_list_append(&spare_words, &gate->word->link);
  if (gate->captured) hy_gpu_allow_frees();
  gate->destroy(gate);
  unwatch(stream);
}

static void reach(hy_gate *gate) {
  write_word(gate->word, gate->holds ? HELD : IDLE);
  if (!gate->captured) hy_list_remove(&gate->link);
  hy_gpu_suspend_ordering(HY_GPU_ALL);
  gate->reached(gate);
  hy_gpu_resume_ordering(HY_GPU_ALL);
  if (gate->holds && gate->captured) begin_hold(gate->stream);
  if (gate->holds) hy_list_append(&held, &gate->held_link);
  if (!gate->holds && !gate->captured) destroy_gate(gate);
}

static hy_gate *gate_at(const hy_link *link) { return HY_CONTAINER(link, hy_gate, link); }
static bool arrived(const hy_link *link) { return read_word(gate_at(link)->word) == REACHED; }

/* Notes which gates of graphs have been reached, last first, so that none is seen without those before it. */
static bool look(hy_gated_stream *stream, bool holding) {
  bool any = false;
  for (hy_link *link = stream->captured.prev; link != &stream->captured; link = link->prev)
    if (gate_at(link)->holds == holding) any |= gate_at(link)->seen = arrived(link);
  return any;
}

static void reach_seen(hy_gated_stream *stream, bool holding) {
  HY_LIST_EACH (link, &stream->captured) {
    if (gate_at(link)->holds == holding && gate_at(link)->seen) reach(gate_at(link));
  }
}

/* Messages must start in stream order. A graph's first gate always holds, so the gates that a stream has run
 * ahead through are some of one graph, then some queued ones, then at most one of a graph that holds it. */
static bool poll_stream(hy_gated_stream *stream) {
  bool stopped = look(stream, true);
  bool queued = !hy_list_empty(&stream->queued) && arrived(stream->queued.next);
  bool passed = look(stream, false);
  if (passed) reach_seen(stream, false);
  HY_LIST_EACH (link, &stream->queued) {
    if (!queued || !arrived(link)) break;
    reach(gate_at(link));
  }
  if (stopped) reach_seen(stream, true);
  return stopped || queued || passed;
}

static void destroy_orphans(hy_gated_stream *stream) {
  HY_LIST_EACH (link, &stream->captured) {
    /* The acquire pairs with `orphan`. */
    if (!__atomic_load_n(&gate_at(link)->orphaned, __ATOMIC_ACQUIRE) ||
        read_word(gate_at(link)->word) != IDLE)
      continue;
    hy_list_remove(link);
    destroy_gate(gate_at(link));
  }
}

/* The helper naps when nothing moves, which would add a nap to every step of a held stream. So for a while
 * after a gate has moved it is told that something has, if it has a core besides the application's. */
static bool keeps_helper_awake(bool moved) {
  static int64_t awake_until_ns;
  if (hy_thread.call != NULL || !has_spare_core) return false;
  int64_t now_ns = hy_clock_ns();
  if (moved) awake_until_ns = now_ns + AWAKE_NS;
  return now_ns < awake_until_ns;
}

static bool poll_gates(void) {
  bool moved = false;
  HY_LIST_EACH (link, &watched) {
    hy_gated_stream *stream = HY_CONTAINER(link, hy_gated_stream, link);
    stream->gates++;
    moved |= poll_stream(stream);
    destroy_orphans(stream);
    unwatch(stream);
  }
  if (moved) hy_gpu_flush();
  HY_LIST_EACH (link, &held) {
    hy_gate *gate = HY_CONTAINER(link, hy_gate, held_link);
    if (gate->may_pass != NULL && !gate->may_pass(gate)) continue;
    hy_list_remove(link);
    end_hold(gate->stream);
    write_word(gate->word, OPEN);
    if (!gate->captured) destroy_gate(gate);
    moved = true;
  }
  return keeps_helper_awake(moved) || moved;
}

static void orphan(void *gate) { __atomic_store_n(&((hy_gate *)gate)->orphaned, true, __ATOMIC_RELEASE); }

static int give_to_graph(hy_gate *gate, CUgraph graph) {
  CUuserObject owner = NULL;
  int err = HY_CUDA(cuUserObjectCreate, &owner, gate, orphan, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  if (err != MPI_SUCCESS) {
    orphan(gate);
    return err;
  }
  err = HY_CUDA(cuGraphRetainUserObject, graph, owner, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (err != MPI_SUCCESS) hy_cuda.cuUserObjectRelease(owner, 1);
  return err;
}

static int queue_operations(const hy_gate *gate) {
  CUdeviceptr address = (CUdeviceptr)&gate->word->value;
  CUstreamBatchMemOpParams operations[] = {
      {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32, .address = address, .value = REACHED}},
      {.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32,
                     .address = address,
                     .value = OPEN,
                     .flags = CU_STREAM_WAIT_VALUE_EQ}},
      {.writeValue = {.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32, .address = address, .value = IDLE}}};
  CUstream handle = gate->stream->handle;
  unsigned count = gate->holds ? HY_LENGTH(operations) : 1;
  /* When a stream's queue is full the call waits, and then the helper must open the earlier gates. */
  hy_lock_release();
  CUresult result = hy_cuda.cuStreamBatchMemOp(handle, count, operations, 0);
  hy_lock_acquire();
  /* An acquire ends the helper's nap. */
  if (count > 1 && hy_helper_acquire() == MPI_SUCCESS) hy_helper_release();
  return hy_cuda_check("cuStreamBatchMemOp", result);
}

static int add_captured(hy_gate *gate, CUgraph graph, cuuint64_t capture) {
  hy_gated_stream *stream = gate->stream;
  gate->holds |= capture != stream->last_capture;
  stream->last_capture = capture;
  hy_list_append(&stream->captured, &gate->link);
  hy_gpu_hold_frees(); /* a replay may be on its way to the gate at any time */
  int err = give_to_graph(gate, graph);
  return err != MPI_SUCCESS ? err : queue_operations(gate);
}

static int add_queued(hy_gate *gate) {
  hy_list_append(&gate->stream->queued, &gate->link);
  if (gate->holds) begin_hold(gate->stream);
  int err = queue_operations(gate);
  if (err == MPI_SUCCESS) return err;
  if (gate->holds) end_hold(gate->stream);
  hy_list_remove(&gate->link);
  destroy_gate(gate);
  return err;
}

static int add_in_context(hy_gated_stream *stream, hy_gate *gate) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = NULL;
  int err = HY_CUDA(cuStreamGetCaptureInfo_v3, stream->handle, &status, &capture, &graph, NULL, NULL, NULL);
  if (err == MPI_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    err = hy_fail(MPI_ERR_OTHER, "the capture of this CUDA stream has already failed");
  if (err == MPI_SUCCESS) err = acquire_word(stream->device, &gate->word);
  if (err == MPI_SUCCESS && (err = watch(stream)) != MPI_SUCCESS)
    hy_list_append(&spare_words, &gate->word->link);
  if (err != MPI_SUCCESS) {
    gate->destroy(gate);
    return err;
  }
  gate->stream = stream;
  gate->holds = gate->may_pass != NULL;
  gate->captured = status == CU_STREAM_CAPTURE_STATUS_ACTIVE;
  gate->orphaned = false;
  return gate->captured ? add_captured(gate, graph, capture) : add_queued(gate);
}

int hy_gate_add(hy_gated_stream *stream, hy_gate *gate) {
  int err = hy_gpu_push(stream->device);
  if (err != MPI_SUCCESS) {
    gate->destroy(gate);
    return err;
  }
  err = add_in_context(stream, gate);
  hy_gpu_pop();
  return err;
}

static bool any_queued(void) {
  HY_LIST_EACH (link, &watched) {
    if (!hy_list_empty(&HY_CONTAINER(link, hy_gated_stream, link)->queued)) return true;
  }
  return !hy_list_empty(&held);
}

void hy_gates_stop(void) {
  HY_WAIT_UNTIL(!any_queued());
  HY_LIST_EACH (watch_link, &watched) {
    hy_gated_stream *stream = HY_CONTAINER(watch_link, hy_gated_stream, link);
    HY_LIST_EACH (link, &stream->captured) {
      hy_list_append(&abandoned, link);
      hy_gpu_allow_frees();
    }
    hy_list_init(&stream->captured);
    stream->gates = 1; /* they all go at once */
    unwatch(stream);
  }
}
