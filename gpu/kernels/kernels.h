/* gpu/kernels/kernels.h: the kernels' bodies. A body is a plain function of (parameters, thread, threads)
 * that compiles for the GPU and, as C++, for the CPU. Threads never cooperate, and the grid has one
 * dimension. A kernel takes its parameter block as its one argument. Neighbouring threads take neighbouring
 * packed bytes, so their accesses merge wherever a run is long enough. */
#pragma once
#include "gpu/kernels/parameters.h"
#include "runtime/datatype/arithmetic.h"

/* Every access to global memory goes through it, so that a stand-in for the GPU can check the address. */
#ifndef HY_REACH
#define HY_REACH(address, bytes) (address)
#endif

typedef hy_U128 hy_word;

HY_SHARED char *hy_kernel_address(const hy_kernel_span *span, int64_t position) {
  position += span->offset;
  if (span->layout == NULL) return span->base + position;
  const hy_layout *layout = (const hy_layout *)HY_REACH(span->layout, sizeof(int64_t));
  return (char *)((uintptr_t)span->base + hy_layout_locate(layout, position).displacement);
}

HY_SHARED hy_word hy_unit_load(const char *address, int unit) {
  const void *at = HY_REACH(address, unit);
  if (unit == 16) return *(const hy_U128 *)at;
  if (unit == 8) return *(const uint64_t *)at;
  if (unit == 4) return *(const uint32_t *)at;
  return unit == 2 ? *(const uint16_t *)at : *(const uint8_t *)at;
}

HY_SHARED void hy_unit_store(char *address, int unit, hy_word value) {
  void *at = HY_REACH(address, unit);
  if (unit == 16) *(hy_U128 *)at = value;
  if (unit == 8) *(uint64_t *)at = (uint64_t)value;
  if (unit == 4) *(uint32_t *)at = (uint32_t)value;
  if (unit == 2) *(uint16_t *)at = (uint16_t)value;
  if (unit == 1) *(uint8_t *)at = (uint8_t)value;
}

HY_SHARED void hy_copy_body(const hy_copy_batch *batch, int64_t thread, int64_t threads) {
  (void)threads;
  int64_t first_thread = 0;
  const hy_copy_job *job = batch->jobs;
  for (; thread >= job->end_thread; job++) {
    if (job == &batch->jobs[batch->count - 1]) return;
    first_thread = job->end_thread;
  }
  int unit = job->unit;
  int64_t stride = (job->end_thread - first_thread) * unit;
  for (int64_t at = (thread - first_thread) * unit; at < job->bytes; at += stride)
    hy_unit_store(hy_kernel_address(&job->to, at), unit,
                  hy_unit_load(hy_kernel_address(&job->from, at), unit));
}

template <typename Number, Number (*op)(Number, Number)>
HY_SHARED hy_word hy_combine_numbers(hy_word left, hy_word right) {
  hy_word result = 0;
  for (unsigned shift = 0; shift + 8 * sizeof(Number) <= 8 * sizeof(hy_word); shift += 8 * sizeof(Number)) {
    hy_word left_bits = left >> shift, right_bits = right >> shift, bits = 0;
    Number a, b;
    memcpy(&a, &left_bits, sizeof a);
    memcpy(&b, &right_bits, sizeof b);
    a = op(a, b);
    memcpy(&bits, &a, sizeof a);
    result |= bits << shift;
  }
  return result;
}

/* All threads take the same case, and memory bounds the speed, so one kernel serves every op and type. */
HY_SHARED hy_word hy_combine(int arithmetic, hy_word left, hy_word right) {
#define HY_COMBINE_CASE(OP, NUMBER, expression) \
  case HY_##OP##_##NUMBER:                      \
    return hy_combine_numbers<hy_##NUMBER, hy_##OP##_##NUMBER>(left, right);
  switch (arithmetic) {
    HY_DEVICE_ROWS(HY_COMBINE_CASE)
    default:
      return left;
  }
}

HY_SHARED hy_word hy_word_load(const hy_kernel_span *span, int64_t at, int bytes, int unit) {
  hy_word word = 0;
  for (int i = 0; i < bytes; i += unit)
    word |= hy_unit_load(hy_kernel_address(span, at + i), unit) << (8 * i);
  return word;
}

HY_SHARED void hy_word_store(const hy_kernel_span *span, int64_t at, int bytes, int unit, hy_word word) {
  for (int i = 0; i < bytes; i += unit) hy_unit_store(hy_kernel_address(span, at + i), unit, word >> (8 * i));
}

/* The stack moves whole, so that every index is a constant and it can live in registers. */
HY_SHARED hy_word hy_fold_sources(const hy_reduce_job *job, int64_t at, int bytes) {
  hy_word stack[HY_REDUCE_DEPTH] = {0};
  for (int source = 0; source < job->source_count; source++) {
    hy_word value = hy_word_load(&job->sources[source], at, bytes, job->unit);
    for (int merges = job->merges[source]; merges > 0; merges--) {
      value = hy_combine(job->arithmetic, stack[0], value);
      for (int i = 1; i < HY_REDUCE_DEPTH; i++) stack[i - 1] = stack[i];
    }
    for (int i = HY_REDUCE_DEPTH - 1; i > 0; i--) stack[i] = stack[i - 1];
    stack[0] = value;
  }
  return stack[0];
}

HY_SHARED void hy_reduce_body(const hy_reduce_job *job, int64_t thread, int64_t threads) {
  for (int64_t at = thread * job->step; at < job->bytes; at += threads * job->step) {
    int bytes = job->bytes - at < job->step ? (int)(job->bytes - at) : job->step;
    hy_word value = hy_fold_sources(job, at, bytes);
    for (int i = 0; i < job->target_count; i++) hy_word_store(&job->targets[i], at, bytes, job->unit, value);
  }
}
