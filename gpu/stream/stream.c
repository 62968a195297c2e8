#include "gpu/stream/stream.h"

#include <stdlib.h>

#include "runtime/base/error.h"

/* A point in a stream, and the completion that runs when the stream has passed it. */
typedef struct mark {
  hy_link link;
  CUevent event; /* made once, and kept while the mark is spare */
  bool recorded; /* its event has been recorded */
  bool follows;  /* it was set together with the mark before it, and shares that one's outcome */
  int err, device;
  hy_completion *done;
} mark;

static hy_link watched = HY_LIST_INIT(watched);
static hy_link *spare_marks[HY_GPU_DEVICES];

static bool poll_streams(hy_poller *self);
static hy_poller poller = {.poll = poll_streams, .arm = hy_poller_stay_awake};

static mark *mark_acquire(int device) {
  if (spare_marks[device] == NULL) return hy_allocate_or_abort(sizeof(mark));
  mark *m = HY_CONTAINER(spare_marks[device], mark, link);
  spare_marks[device] = m->link.next;
  return m;
}

static void mark_release(mark *m) {
  m->link.next = spare_marks[m->device];
  spare_marks[m->device] = &m->link;
}

static int record(const hy_gpu_stream *stream, mark *m) {
  int err = hy_gpu_push(stream->device);
  if (err != MPI_SUCCESS) return err;
  if (m->event == NULL) err = HY_CUDA(cuEventCreate, &m->event, CU_EVENT_DISABLE_TIMING);
  if (err == MPI_SUCCESS) err = HY_CUDA(cuEventRecord, m->event, stream->handle);
  hy_gpu_pop();
  return err;
}

void hy_gpu_stream_notify(hy_gpu_stream *stream, hy_completion *const *completions, int count, int err) {
  if (count > 0 && hy_gpu_stream_idle(stream)) {
    hy_list_append(&watched, &stream->link);
    hy_poller_add(&poller);
    if (HY_UNLIKELY(hy_timeline_is_kept)) hy_timeline_begin_gpu_work(&stream->track);
  }
  for (int i = 0; i < count; i++) {
    mark *m = mark_acquire(stream->device);
    /* Even after a failure, what was queued before it must end before its memory is given back. */
    int record_err = i == 0 ? record(stream, m) : MPI_SUCCESS;
    m->recorded = i == 0 && record_err == MPI_SUCCESS;
    m->follows = i > 0;
    m->err = err != MPI_SUCCESS ? err : record_err;
    m->device = stream->device;
    m->done = completions[i];
    hy_list_append(&stream->marks, &m->link);
  }
}

int hy_gpu_stream_wait(hy_gpu_stream *stream, hy_completion *done) {
  hy_gpu_stream_notify(stream, &done, 1, MPI_SUCCESS);
  return HY_PENDING;
}

static int query(const mark *m) {
  int err = hy_gpu_push(m->device);
  if (err != MPI_SUCCESS) return err;
  CUresult result = hy_cuda.cuEventQuery(m->event);
  hy_gpu_pop();
  return result == CUDA_ERROR_NOT_READY ? HY_PENDING : hy_cuda_check("cuEventQuery", result);
}

static void collect_passed(hy_gpu_stream *stream, hy_link *passed) {
  int outcome = MPI_SUCCESS;
  HY_LIST_EACH (link, &stream->marks) {
    mark *m = HY_CONTAINER(link, mark, link);
    if (!m->follows) outcome = m->recorded ? query(m) : m->err;
    if (outcome == HY_PENDING) return;
    if (HY_UNLIKELY(hy_timeline_is_kept) && !m->follows) hy_timeline_end_gpu_work(&stream->track);
    if (m->err == MPI_SUCCESS) m->err = outcome;
    hy_list_remove(link);
    hy_list_append(passed, link);
  }
  hy_list_remove(&stream->link);
}

static bool poll_streams(hy_poller *self) {
  hy_link passed = HY_LIST_INIT(passed);
  HY_LIST_EACH (link, &watched) collect_passed(HY_CONTAINER(link, hy_gpu_stream, link), &passed);
  if (hy_list_empty(&watched)) hy_poller_remove(self);

  bool moved = !hy_list_empty(&passed);
  HY_LIST_EACH (link, &passed) {
    mark *m = HY_CONTAINER(link, mark, link);
    m->done->run(m->done, m->err);
    mark_release(m);
  }
  return moved;
}

void hy_gpu_stream_init(hy_gpu_stream *stream, int device, const char *purpose, CUstream handle) {
  stream->track = (hy_gpu_track){.device = device, .purpose = purpose};
  stream->handle = handle;
  stream->device = device;
  hy_list_init(&stream->marks);
}

/* The top priority lets a transfer pass the application's queued blocks. */
static int create_handle(int device, CUstream *out) {
  int least = 0, greatest = 0;
  int err = HY_CUDA_ON(device, cuCtxGetStreamPriorityRange, &least, &greatest);
  if (err != MPI_SUCCESS) return err;
  return HY_CUDA_ON(device, cuStreamCreateWithPriority, out, CU_STREAM_NON_BLOCKING, greatest);
}

int hy_gpu_stream_create(int device, const char *purpose, hy_gpu_stream **out) {
  CUstream handle = NULL;
  int err = create_handle(device, &handle);
  if (err != MPI_SUCCESS) return err;
  *out = hy_allocate_or_abort(sizeof **out);
  hy_gpu_stream_init(*out, device, purpose, handle);
  return MPI_SUCCESS;
}

void hy_gpu_stream_destroy(hy_gpu_stream *stream) {
  HY_ASSERT(hy_gpu_stream_idle(stream));
  HY_CUDA_ON(stream->device, cuStreamDestroy, stream->handle);
  free(stream);
}

struct CUstream_st *hy_gpu_stream_handle(const hy_gpu_stream *stream) {
  return stream->handle;
}
