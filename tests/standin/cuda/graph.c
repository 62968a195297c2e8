/* Stream capture and graphs. A graph is the captured work in the order of capture, which is one of the
 * orders that the real driver may choose. */
#include <stdlib.h>

#include "tests/standin/cuda/driver.h"

struct CUuserObject_st {
  CUhostFn destroy;
  void *argument;
  unsigned references;
};

typedef struct held_object {
  struct held_object *next;
  CUuserObject object;
  unsigned references;
} held_object;

struct CUgraph_st {
  operation *head, **tail;
  held_object *objects;
  /* While it is being captured: */
  CUstream origin;
  uint64_t id;
  pthread_t thread;
  CUstreamCaptureMode mode;
  bool spoiled;
};

struct CUgraphExec_st {
  CUgraph graph;
  mark last_launch;
};

static int capture_count;
static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUgraph graph_create(void) {
  CUgraph graph = zeroed(sizeof *graph);
  graph->tail = &graph->head;
  return graph;
}

CUresult capture_add(CUgraph graph, operation *work) {
  *graph->tail = work;
  graph->tail = &work->next;
  return graph->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult capture_refuse(CUgraph graph, CUresult result) {
  graph->spoiled = true;
  return result;
}

uint64_t capture_id(CUgraph graph) { return graph->id; }

CUgraph capture_find(uint64_t id) {
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->capture != NULL && stream->capture->id == id) return stream->capture;
  return NULL;
}

CUresult capture_check_unsafe_call(void) {
  if (capture_count == 0 || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  for (CUstream stream = streams; stream != NULL; stream = stream->next) {
    CUgraph graph = stream->capture;
    if (graph == NULL || graph->mode == CU_STREAM_CAPTURE_MODE_RELAXED) continue;
    bool global =
        graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
    if (global || pthread_equal(graph->thread, pthread_self()))
      return capture_refuse(graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  return CUDA_SUCCESS;
}

CUresult capture_check_context(CUcontext context) {
  CUresult result = CUDA_SUCCESS;
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->capture != NULL && stream->context == context)
      result = capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return result;
}

/* The capture that forbids the use of this stream, because it is the legacy stream. */
static CUgraph capture_against(CUstream legacy) {
  if (capture_count == 0 || legacy != legacy->context->legacy) return NULL;
  for (CUstream stream = streams; stream != NULL; stream = stream->next)
    if (stream->capture != NULL && stream->blocking && stream->context == legacy->context)
      return stream->capture;
  return NULL;
}

CUresult capture_check_legacy(CUstream stream) {
  CUgraph graph = capture_against(stream);
  return graph != NULL ? capture_refuse(graph, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  CUstreamCaptureMode before = thread_mode;
  thread_mode = *mode;
  *mode = before;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  CALL(NEEDS_CONTEXT);
  static uint64_t last_id;
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (stream == stream->context->legacy) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture != NULL) return CUDA_ERROR_ILLEGAL_STATE;
  CUgraph graph = stream->capture = graph_create();
  graph->origin = stream;
  graph->id = ++last_id;
  graph->thread = pthread_self();
  graph->mode = mode;
  capture_count++;
  return CUDA_SUCCESS;
}

/* A destructor runs on the thread of the host functions, some time after the last reference has gone. */
static void object_release(CUuserObject object, unsigned references) {
  static struct CUctx_st nowhere;
  static CUstream destructors;
  object->references -= references;
  if (object->references > 0) return;
  if (destructors == NULL) destructors = queue_create(&nowhere, false);
  queue_submit(destructors, operation_calling(object->destroy, object->argument));
  free(object);
}

static void graph_hold(CUgraph graph, CUuserObject object, unsigned references) {
  held_object *held = zeroed(sizeof *held);
  *held = (held_object){graph->objects, object, references};
  graph->objects = held;
  object->references += references;
}

static void graph_destroy(CUgraph graph) {
  for (operation *work = graph->head, *next; work != NULL; work = next) {
    next = work->next;
    free(work);
  }
  for (held_object *held = graph->objects, *next; held != NULL; held = next) {
    next = held->next;
    object_release(held->object, held->references);
    free(held);
  }
  free(graph);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  CUgraph graph = stream->capture;
  if (graph == NULL) return CUDA_ERROR_ILLEGAL_STATE;
  if (graph->origin != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  for (CUstream member = streams; member != NULL; member = member->next)
    if (member->capture == graph) member->capture = NULL;
  capture_count--;
  *out = graph->spoiled ? NULL : graph;
  if (*out != NULL) return CUDA_SUCCESS;
  graph_destroy(graph);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static CUresult find_status(CUstream *stream, CUstreamCaptureStatus *status) {
  CUresult result = stream_resolve(stream);
  if (result) return result;
  if (capture_against(*stream) != NULL) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  CUgraph graph = (*stream)->capture;
  *status = graph == NULL    ? CU_STREAM_CAPTURE_STATUS_NONE
            : graph->spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  CALL(NEEDS_INIT);
  return refusal ? refusal : find_status(&stream, status);
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **nodes,
                                   __attribute__((unused)) const CUgraphEdgeData **edges,
                                   size_t *node_count) {
  CALL(NEEDS_INIT);
  if (nodes != NULL || node_count != NULL) report("graph nodes are not modelled");
  CUresult result = refusal ? refusal : find_status(&stream, status);
  if (result || *status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return result;
  if (id != NULL) *id = stream->capture->id;
  if (graph != NULL) *graph = stream->capture;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *object, void *argument, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  if (references == 0 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  *object = zeroed(sizeof **object);
  **object = (struct CUuserObject_st){destroy, argument, references};
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned references) {
  CALL(NEEDS_INIT);
  if (!refusal) object_release(object, references);
  return refusal;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references, unsigned flags) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  graph_hold(graph, object, references);
  if (flags & CU_GRAPH_USER_OBJECT_MOVE) object->references -= references;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  CALL(NEEDS_INIT);
  if (!refusal) graph_destroy(graph);
  return refusal;
}

static operation *operation_copy(const operation *work) {
  operation *copy = operation_create(work->run, work->payload, work->bytes);
  copy->watched = work->watched;
  return copy;
}

/* A graph without work that keeps the other's user objects alive. */
static CUgraph graph_sharing_objects(CUgraph other) {
  CUgraph graph = graph_create();
  for (const held_object *held = other->objects; held != NULL; held = held->next)
    graph_hold(graph, held->object, 1);
  return graph;
}

CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph graph, unsigned long long flags) {
  CALL(NEEDS_CONTEXT);
  (void)flags;
  if (refusal) return refusal;
  *out = zeroed(sizeof **out);
  (*out)->graph = graph_sharing_objects(graph);
  for (const operation *work = graph->head; work != NULL; work = work->next)
    capture_add((*out)->graph, operation_copy(work));
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  CALL(NEEDS_INIT);
  if (refusal) return refusal;
  graph_destroy(executable->graph);
  free(executable);
  return CUDA_SUCCESS;
}

static bool run_graph_end(void *holder) {
  graph_destroy(*(CUgraph *)holder);
  return true;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  CUresult result = refusal ? refusal : stream_resolve(&stream);
  if (result) return result;
  if (stream->capture != NULL) return capture_refuse(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  result = queue_wait(stream,
                      executable->last_launch.stream != NULL ? executable->last_launch : queue_end(stream));
  if (result) return result;
  for (const operation *work = executable->graph->head; work != NULL; work = work->next)
    queue_submit(stream, operation_copy(work));
  CUgraph holder = graph_sharing_objects(executable->graph);
  stream_submit(stream, run_graph_end, &holder, sizeof holder);
  executable->last_launch = queue_end(stream);
  return CUDA_SUCCESS;
}
