/* What every entry point does first: lock, count, check the caller's state, and fail on request. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/cuda/driver.h"

typedef struct tally {
  char name[48];
  long count, failing_count;
  int failure;
} tally;

pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
__thread bool in_host_function;

void *zeroed(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (memory == NULL) report("out of host memory");
  return memory;
}

/* A name ends before its version, such as _v2. */
static tally *tally_of(const char *name) {
  static tally tallies[512];
  size_t length = hy_min(strcspn(name, "_:"), sizeof tallies->name - 1), slot = 0;
  for (size_t i = 0; i < length; i++) slot = slot * 31 + name[i];
  for (size_t tries = 0; tries < HY_LENGTH(tallies); tries++) {
    tally *row = &tallies[(slot + tries) % HY_LENGTH(tallies)];
    if (row->name[0] == '\0') memcpy(row->name, name, length);
    if (strncmp(row->name, name, length) == 0 && row->name[length] == '\0') return row;
  }
  report("too many counters");
}

long *counter(const char *name) { return &tally_of(name)->count; }

static int note(const char *name) {
  tally *row = tally_of(name);
  return ++row->count == row->failing_count ? row->failure : 0;
}

static void plan_failure(const char *call, long nth, int result) {
  tally *row = tally_of(call);
  row->failing_count = row->count + nth;
  row->failure = result;
}

void plan_failure_from_environment(void) {
  const char *plan = getenv("STANDIN_FAIL");
  long nth;
  int result;
  if (plan == NULL) return;
  if (sscanf(plan, "%*[^:]:%ld:%d", &nth, &result) != 2)
    report("STANDIN_FAIL is '%s', not call:n:result", plan);
  plan_failure(plan, nth, result);
}

CUresult call_enter(const char *name, int needs) {
  if (in_host_function) report("a host function called %s", name);
  pthread_mutex_lock(&driver_lock);
  if ((needs & NEEDS_CONTEXT) == NEEDS_CONTEXT) queue_await_calls();
  CUresult planned = note(name);
  if (planned != CUDA_SUCCESS) return planned;
  if ((needs & NEEDS_INIT) && device_count == 0) return CUDA_ERROR_NOT_INITIALIZED;
  if ((needs & NEEDS_CONTEXT) == NEEDS_CONTEXT) {
    if (current_context() == NULL) return CUDA_ERROR_INVALID_CONTEXT;
    if (current_context()->id == 0) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  }
  return needs & UNSAFE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

void call_leave(const CUresult *unused) {
  (void)unused;
  pthread_mutex_unlock(&driver_lock);
}

int standin_note(const char *call) {
  pthread_mutex_lock(&driver_lock);
  int planned = note(call);
  pthread_mutex_unlock(&driver_lock);
  return planned;
}

long standin_counter(const char *name) {
  pthread_mutex_lock(&driver_lock);
  long count = *counter(name);
  pthread_mutex_unlock(&driver_lock);
  return count;
}

void standin_adjust(const char *name, long change) {
  pthread_mutex_lock(&driver_lock);
  *counter(name) += change;
  pthread_mutex_unlock(&driver_lock);
}

void standin_plan_failure(const char *call, long nth, int result) {
  pthread_mutex_lock(&driver_lock);
  plan_failure(call, nth, result);
  pthread_mutex_unlock(&driver_lock);
}

#define ERROR(name) \
  { CUDA_ERROR_##name, "CUDA_ERROR_" #name }
static const struct {
  CUresult result;
  const char *name;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS"},
    ERROR(INVALID_VALUE),
    ERROR(OUT_OF_MEMORY),
    ERROR(NOT_INITIALIZED),
    ERROR(NO_DEVICE),
    ERROR(INVALID_DEVICE),
    ERROR(INVALID_CONTEXT),
    ERROR(ALREADY_MAPPED),
    ERROR(NO_BINARY_FOR_GPU),
    ERROR(PEER_ACCESS_UNSUPPORTED),
    ERROR(INVALID_HANDLE),
    ERROR(ILLEGAL_STATE),
    ERROR(NOT_FOUND),
    ERROR(NOT_READY),
    ERROR(ILLEGAL_ADDRESS),
    ERROR(CONTEXT_IS_DESTROYED),
    ERROR(HOST_MEMORY_ALREADY_REGISTERED),
    ERROR(LAUNCH_FAILED),
    ERROR(NOT_PERMITTED),
    ERROR(NOT_SUPPORTED),
    ERROR(STREAM_CAPTURE_UNSUPPORTED),
    ERROR(STREAM_CAPTURE_INVALIDATED),
    ERROR(STREAM_CAPTURE_MERGE),
    ERROR(STREAM_CAPTURE_UNMATCHED),
    ERROR(STREAM_CAPTURE_ISOLATION),
    ERROR(STREAM_CAPTURE_IMPLICIT),
    ERROR(CAPTURED_EVENT),
    ERROR(UNKNOWN),
};

CUresult cuGetErrorName(CUresult result, const char **name) {
  *name = NULL;
  for (size_t i = 0; i < HY_LENGTH(errors); i++)
    if (errors[i].result == result) *name = errors[i].name;
  return *name != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
