/* Copies and fills. They return as early, and block as long, as the driver manual allows. */
#include <string.h>

#include "tests/standin/cuda/driver.h"

enum { BOUNCE_BYTES = 64 << 10 }; /* what the driver takes from pageable memory without waiting */

typedef struct copy {
  uintptr_t to, from; /* from is 0 when the bytes follow */
  size_t bytes;
} copy;

static void move(uintptr_t to, uintptr_t from, size_t bytes) {
  for (size_t done = 0, part; done < bytes; done += part) {
    part = bytes - done;
    const char *source = range_storage(from + done, &part);
    char *target = range_storage(to + done, &part);
    memmove(target, source, part);
  }
}

static bool in_device(uintptr_t address) {
  const range *row = range_find(&ranges, address);
  return row != NULL && row->kind != PINNED && row->kind != REGISTERED;
}

static bool run_copy(void *payload) {
  copy *work = payload;
  if (in_device(work->to) != in_device(work->from)) *counter("host bytes") += work->bytes;
  if (range_is_remote(range_find(&ranges, work->from))) *counter("peer bytes read") += work->bytes;
  if (range_is_remote(range_find(&ranges, work->to))) *counter("peer bytes written") += work->bytes;
  move(work->to, work->from != 0 ? work->from : (uintptr_t)(work + 1), work->bytes);
  return true;
}

static CUresult submit_and_finish(CUstream stream, copy work) {
  CUresult result = stream_submit(stream, run_copy, &work, sizeof work);
  if (!result) queue_finish(queue_end(stream));
  return result;
}

/* The source is free on return, but the last piece has not landed. */
static CUresult submit_from_pageable(CUstream stream, copy work, bool synchronous) {
  size_t last = hy_min(work.bytes, BOUNCE_BYTES), first = work.bytes - last;
  CUresult result =
      first > 0 || synchronous ? submit_and_finish(stream, (copy){work.to, work.from, first}) : CUDA_SUCCESS;
  if (result) return result;
  operation *late = operation_create(run_copy, NULL, sizeof(copy) + last);
  copy *piece = (copy *)late->payload;
  *piece = (copy){work.to + first, 0, last};
  memcpy(piece + 1, (char *)work.from + first, last);
  return queue_submit(stream, late);
}

static CUresult submit_copy(CUstream stream, copy work, bool synchronous) {
  CUresult result = stream_resolve(&stream);
  if (result || work.bytes == 0) return result;
  if (!range_whole(work.to, work.bytes) || !range_whole(work.from, work.bytes))
    return CUDA_ERROR_INVALID_VALUE;
  if (work.to != work.from && work.to < work.from + work.bytes && work.from < work.to + work.bytes)
    report("a copy of %zu bytes overlaps itself", work.bytes);
  ++*counter("copies");
  if (stream->capture != NULL) return stream_submit(stream, run_copy, &work, sizeof work);
  if (range_pageable(work.from) && in_device(work.to)) return submit_from_pageable(stream, work, synchronous);
  bool between_devices = in_device(work.from) && in_device(work.to);
  bool on_host = !in_device(work.from) && !in_device(work.to);
  if (range_pageable(work.to) || on_host || (synchronous && !between_devices))
    return submit_and_finish(stream, work);
  return stream_submit(stream, run_copy, &work, sizeof work);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  return refusal ? refusal : submit_copy(stream, (copy){to, from, bytes}, false);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  CALL(NEEDS_CONTEXT);
  return refusal ? refusal : submit_copy(NULL, (copy){to, from, bytes}, true);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return cuMemcpy(to, (uintptr_t)from, bytes);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return cuMemcpy((uintptr_t)to, from, bytes);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyAsync((uintptr_t)to, from, bytes, stream);
}

typedef struct fill {
  uintptr_t to;
  size_t bytes;
  uint32_t pattern;
} fill;

static bool run_fill(void *payload) {
  const fill *work = payload;
  for (size_t done = 0, part; done < work->bytes; done += part) {
    part = work->bytes - done;
    char *target = range_storage(work->to + done, &part);
    memcpy(target, &work->pattern, hy_min(part, sizeof work->pattern));
    for (size_t set = sizeof work->pattern; set < part; set *= 2)
      memcpy(target + set, target, hy_min(set, part - set));
  }
  return true;
}

static CUresult submit_fill(CUstream stream, fill work) {
  if (work.bytes > 0 && (range_pageable(work.to) || !range_whole(work.to, work.bytes)))
    return CUDA_ERROR_INVALID_VALUE;
  return stream_submit(stream, run_fill, &work, sizeof work);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  return refusal ? refusal : submit_fill(stream, (fill){to, count, value * 0x01010101U});
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  CALL(NEEDS_CONTEXT);
  if (refusal) return refusal;
  return to % 4 != 0 ? CUDA_ERROR_INVALID_VALUE : submit_fill(stream, (fill){to, 4 * count, value});
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return cuMemsetD8Async(to, value, count, NULL);
}
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return cuMemsetD32Async(to, value, count, NULL);
}
