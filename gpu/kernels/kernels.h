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

/* Copies the first `bytes`, in whole units. `thread` counts from the job's first. */
HY_SHARED void hy_copy_units(const hy_copy_job *job, int64_t bytes, int64_t thread, int64_t threads) {
  int unit = job->unit;
  for (int64_t at = thread * unit; at + unit <= bytes; at += threads * unit)
    hy_unit_store(hy_kernel_address(&job->to, at), unit,
                  hy_unit_load(hy_kernel_address(&job->from, at), unit));
}

HY_SHARED void hy_copy_body(const hy_copy_batch *batch, int64_t thread, int64_t threads) {
  (void)threads;
  int64_t first_thread = 0;
  const hy_copy_job *job = batch->jobs;
  for (; thread >= job->end_thread; job++) {
    if (job == &batch->jobs[batch->count - 1]) return;
    first_thread = job->end_thread;
  }
  hy_copy_units(job, job->bytes, thread - first_thread, job->end_thread - first_thread);
}

/* For the flags that other processes, or the stream's own waits, look at. The fence orders the store after
 * all that the stream has done so far, for the whole system. */
template <typename Word>
HY_SHARED void hy_publish(Word *address, Word value) {
  Word *at = (Word *)HY_REACH(address, sizeof(Word));
#ifdef __CUDA_ARCH__
  __threadfence_system();
  *(volatile Word *)at = value;
#else
  __atomic_store_n(at, value, __ATOMIC_RELEASE);
#endif
}

HY_SHARED void hy_turn_round(const hy_round_side *side, bool starts) {
  hy_round_counts *counts = (hy_round_counts *)HY_REACH(side->counts, sizeof *counts);
  if (starts) {
    if (side->other == NULL) hy_publish(&side->own->sent, (uint32_t)0);
    uint32_t round = ++counts->starts;
    if (side->other != NULL) hy_publish(&side->other->started.bytes[round & 1], (uint8_t)1);
    hy_publish(&side->own->round, round);
  } else {
    hy_publish(&side->own->round, (uint32_t)0);
    hy_publish(&side->own->started.bytes[counts->starts & 1], (uint8_t)0);
  }
}

HY_SHARED void hy_stream_body(const hy_stream_batch *batch, int64_t thread, int64_t threads) {
  (void)threads;
  if (thread < batch->side_count) hy_turn_round(&batch->sides[thread], batch->starts != 0);
  int64_t first_thread = 0;
  int index = 0;
  for (; index < batch->count && thread >= batch->jobs[index].copy.end_thread; index++)
    first_thread = batch->jobs[index].copy.end_thread;
  if (index == batch->count) return;
  const hy_stream_job *job = &batch->jobs[index];
  hy_copy_job copy = job->copy;
  if (job->counts != NULL) {
    uint32_t starts = *(const uint32_t *)HY_REACH(&job->counts->starts, sizeof(uint32_t));
    copy.to.base += (starts & 1) * job->to_slot_bytes;
    copy.from.base += (~starts & 1) * job->from_slot_bytes;
  }
  int64_t limit = job->limit != NULL ? *(const int64_t *)HY_REACH(job->limit, sizeof(int64_t)) : copy.bytes;
  int64_t bytes = limit < copy.bytes ? limit : copy.bytes;
  hy_copy_units(&copy, bytes, thread - first_thread, copy.end_thread - first_thread);
  /* A limit may cut a unit, and a job has more threads than a unit has bytes. */
  int64_t rest = (bytes & -(int64_t)copy.unit) + thread - first_thread;
  if (rest < bytes)
    hy_unit_store(hy_kernel_address(&copy.to, rest), 1, hy_unit_load(hy_kernel_address(&copy.from, rest), 1));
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
