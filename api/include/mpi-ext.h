/* mpi-ext.h: where programs written for Open MPI look for extensions. Halyard declares those of the host in
 * mpi.h. For CUDA code, this adds the partitioned calls that a kernel makes, on a handle from
 * MPIX_Prequest_create:
 *
 * MPIX_Pready(partition, prequest) sends a partition that this thread has written, or synchronised with.
 *
 * MPIX_Parrived(prequest, partition, &flag) sets the flag once the partition is in the receive buffer.
 *
 * MPIX_Pready_block and MPIX_Parrived_block do the same for all threads of a block, which share the copy.
 *
 * Each returns MPI_SUCCESS or an error class, and the next host call on the request reports the error too.
 * Names that start with halyard_ or HALYARD_, and the fields of the handle, are not for programs. */
#ifndef HALYARD_MPI_EXT_H
#define HALYARD_MPI_EXT_H

#include <mpi.h>

enum { HALYARD_FAULT_RANGE = 1, HALYARD_FAULT_INACTIVE, HALYARD_FAULT_REPEATED, HALYARD_FAULT_DIRECTION };

/* What kernels tell the host, in pinned memory. Each start of the request begins a round, and the first is 1.
 */
struct halyard_prequest_news {
  uint64_t fault;    /* a HALYARD_FAULT in the upper half and the partition in the lower, or 0 */
  uint32_t polled;   /* the latest round in which a partition was asked for in vain */
  uint32_t complete; /* the latest round whose partitions kernels have all moved */
};

/* In device memory. Offsets count packed bytes, and a part is one of the sender's partitions. */
struct MPIX_ABI_Prequest {
  int32_t sending, partitions;
  int64_t partition_bytes, parts, part_bytes;

  char *buffer;
  int64_t unit; /* the width of each access */
  /* Unless the data is contiguous: for each run of an element, its offset and its displacement. */
  int64_t run_count, element_bytes, extent;
  const int64_t *runs;

  char *staging; /* the packed data that travels, or null if the buffer itself does */
  int64_t slot_bytes;

  const uint32_t *rounds; /* how many have been started, and how many completed */
  uint32_t *marks;        /* for each part, the latest round in which it was ready, or had arrived */
  uint8_t *signal;        /* if set, the receiving stream's flags, for when all parts are ready */
  uint32_t *sent;         /* if set, the sending stream's flag, for the same moment or for a fault */
  struct halyard_prequest_news *news;
  uint32_t *claimed,
      *moved; /* for each partition, the latest round in which a thread began, and ended, its copy */
  unsigned long long
      tally; /* the round in the upper half, and the partitions that it has moved in the lower */
};

#ifdef __CUDACC__
#define HALYARD_DEVICE static __device__ inline
#define HALYARD_BLOCKS
#define HALYARD_REACH(address) (address)
#define HALYARD_LOAD(address) (*(const volatile __typeof__(*(address)) *)(address))
#define HALYARD_STORE(address, value) (*(volatile __typeof__(*(address)) *)(address) = (value))
#endif

/* A stand-in for the GPU defines these macros, and CUDA's fence and atomic functions. */
#ifdef HALYARD_DEVICE

HALYARD_DEVICE int halyard_fault(const MPIX_ABI_Prequest *p, int fault, int partition) {
  if (HALYARD_LOAD(&p->news->fault) == 0)
    HALYARD_STORE(&p->news->fault, (uint64_t)fault << 32 | (uint32_t)partition);
  __threadfence_system();
  if (p->sent) HALYARD_STORE(p->sent, 1U);
  return fault == HALYARD_FAULT_RANGE || fault == HALYARD_FAULT_REPEATED ? MPI_ERR_ARG : MPI_ERR_REQUEST;
}

HALYARD_DEVICE int halyard_check(const MPIX_ABI_Prequest *p, int sending, int partition) {
  if (p->sending != sending) return halyard_fault(p, HALYARD_FAULT_DIRECTION, partition);
  if (partition < 0 || partition >= p->partitions) return halyard_fault(p, HALYARD_FAULT_RANGE, partition);
  return MPI_SUCCESS;
}

HALYARD_DEVICE char *halyard_locate(const MPIX_ABI_Prequest *p, int64_t offset) {
  if (p->run_count == 0) return p->buffer + offset;
  const int64_t *runs = HALYARD_REACH(p->runs);
  int64_t element = offset / p->element_bytes, within = offset - element * p->element_bytes, run = 0;
  for (int64_t end = p->run_count; end - run > 1;) {
    int64_t middle = (run + end) / 2;
    (runs[2 * middle] <= within ? run : end) = middle;
  }
  return (char *)((uintptr_t)p->buffer + element * p->extent + runs[2 * run + 1] + within - runs[2 * run]);
}

struct alignas(16) halyard_wide {
  uint64_t halves[2];
};

/* Several loads are under way at once, since a single thread would otherwise wait for each. */
template <typename Unit>
HALYARD_DEVICE void halyard_move_units(const MPIX_ABI_Prequest *p, char *staging, int64_t first, int64_t end,
                                       int64_t step) {
  const int depth = 4;
  for (; first < end; first += depth * step) {
    Unit values[depth] = {};
    for (int i = 0; i < depth; i++) {
      int64_t at = first + i * step;
      if (at < end) values[i] = *HALYARD_REACH((Unit *)(p->sending ? halyard_locate(p, at) : staging + at));
    }
    for (int i = 0; i < depth; i++) {
      int64_t at = first + i * step;
      if (at < end) *HALYARD_REACH((Unit *)(p->sending ? staging + at : halyard_locate(p, at))) = values[i];
    }
  }
}

/* One thread's share of a partition's copy. */
HALYARD_DEVICE void halyard_move(const MPIX_ABI_Prequest *p, int partition, uint32_t round, int lane,
                                 int lanes) {
  __threadfence_system();
  if (!p->staging) return;
  char *staging = p->staging + (~round & 1) * p->slot_bytes;
  int64_t first = partition * p->partition_bytes, end = first + p->partition_bytes, step = lanes * p->unit;
  if (end > p->parts * p->part_bytes) end = p->parts * p->part_bytes;
  first += lane * p->unit;
  if (p->unit == 16) halyard_move_units<halyard_wide>(p, staging, first, end, step);
  if (p->unit == 8) halyard_move_units<uint64_t>(p, staging, first, end, step);
  if (p->unit == 4) halyard_move_units<uint32_t>(p, staging, first, end, step);
  if (p->unit < 4) halyard_move_units<uint8_t>(p, staging, first, end, step);
  __threadfence_system();
}

HALYARD_DEVICE bool halyard_claim(const MPIX_ABI_Prequest *p, int partition, uint32_t round) {
  return atomicExch(HALYARD_REACH(&p->claimed[partition]), round) != round;
}

/* Announces a partition whose copy has ended. */
HALYARD_DEVICE void halyard_announce(MPIX_ABI_Prequest *p, int partition, uint32_t round) {
  __threadfence_system();
  HALYARD_STORE(p->sending ? &p->marks[partition] : &p->moved[partition], round);
  __threadfence_system();
  atomicMax(&p->tally, (unsigned long long)round << 32);
  if ((uint32_t)atomicAdd(&p->tally, 1ULL) + 1 != (uint32_t)p->partitions) return;
  __threadfence_system();
  HALYARD_STORE(&p->news->complete, round);
  if (!p->signal) return;
  HALYARD_STORE(&p->signal[round & 1], (uint8_t)1);
  __threadfence_system();
  HALYARD_STORE(p->sent, 1U);
}

/* What one thread finds out for all that call together. They copy the partition if `round` is not 0. */
struct halyard_step {
  int err, flag;
  uint32_t round;
};

HALYARD_DEVICE halyard_step halyard_begin_ready(const MPIX_ABI_Prequest *p, int partition) {
  halyard_step step = {halyard_check(p, 1, partition), 0, 0};
  if (step.err != MPI_SUCCESS) return step;
  uint32_t round = HALYARD_LOAD(&p->rounds[0]);
  if (round == HALYARD_LOAD(&p->rounds[1]))
    step.err = halyard_fault(p, HALYARD_FAULT_INACTIVE, partition);
  else if (!halyard_claim(p, partition, round))
    step.err = halyard_fault(p, HALYARD_FAULT_REPEATED, partition);
  else
    step.round = round;
  return step;
}

/* A partition that no part overlaps waits for all parts. */
HALYARD_DEVICE bool halyard_has_landed(const MPIX_ABI_Prequest *p, int partition, uint32_t round) {
  int64_t offset = partition * p->partition_bytes, first = 0, end = p->parts;
  if (p->partition_bytes > 0 && offset < p->parts * p->part_bytes) {
    int64_t last = (offset + p->partition_bytes - 1) / p->part_bytes;
    first = offset / p->part_bytes;
    end = last < end ? last + 1 : end;
  }
  /* A sender in another stream may be a round ahead. */
  while (first < end && (int32_t)(HALYARD_LOAD(&p->marks[first]) - round) >= 0) first++;
  return first == end;
}

/* The flag is set after an error too, so that a loop on it ends. */
HALYARD_DEVICE halyard_step halyard_begin_arrived(const MPIX_ABI_Prequest *p, int partition) {
  halyard_step step = {halyard_check(p, 0, partition), 1, 0};
  if (step.err != MPI_SUCCESS) return step;
  uint32_t round = HALYARD_LOAD(&p->rounds[0]);
  if (round == 0) step.err = halyard_fault(p, HALYARD_FAULT_INACTIVE, partition);
  if (round == 0 || HALYARD_LOAD(&p->moved[partition]) == round) return step;
  if (!halyard_has_landed(p, partition, round)) {
    step.flag = round == HALYARD_LOAD(&p->rounds[1]);
    HALYARD_STORE(&p->news->polled, round);
  } else if (round != HALYARD_LOAD(&p->rounds[1])) {
    step.flag = halyard_claim(p, partition, round);
    step.round = step.flag ? round : 0;
  }
  return step;
}

HALYARD_DEVICE int halyard_run(MPIX_Prequest prequest, int sending, int partition, int *flag) {
  if (!prequest) return *flag = 1, sending ? MPI_ERR_REQUEST : MPI_SUCCESS;
  MPIX_ABI_Prequest *p = HALYARD_REACH(prequest);
  halyard_step step = sending ? halyard_begin_ready(p, partition) : halyard_begin_arrived(p, partition);
  if (step.round != 0) {
    halyard_move(p, partition, step.round, 0, 1);
    halyard_announce(p, partition, step.round);
  }
  if (step.flag) __threadfence_system();
  *flag = step.flag;
  return step.err;
}

HALYARD_DEVICE int MPIX_Pready(int partition, MPIX_Prequest prequest) {
  int unused;
  return halyard_run(prequest, 1, partition, &unused);
}

HALYARD_DEVICE int MPIX_Parrived(MPIX_Prequest prequest, int partition, int *flag) {
  return halyard_run(prequest, 0, partition, flag);
}

#ifdef HALYARD_BLOCKS
HALYARD_DEVICE int halyard_run_in_block(MPIX_Prequest prequest, int sending, int partition, int *flag) {
  __shared__ halyard_step shared;
  if (!prequest) return halyard_run(prequest, sending, partition, flag);
  MPIX_ABI_Prequest *p = HALYARD_REACH(prequest);
  int lane = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  if (lane == 0) shared = sending ? halyard_begin_ready(p, partition) : halyard_begin_arrived(p, partition);
  __syncthreads();
  halyard_step step = shared;
  if (step.round != 0) halyard_move(p, partition, step.round, lane, blockDim.x * blockDim.y * blockDim.z);
  __syncthreads();
  if (step.round != 0 && lane == 0) halyard_announce(p, partition, step.round);
  if (step.flag) __threadfence_system();
  *flag = step.flag;
  return step.err;
}

HALYARD_DEVICE int MPIX_Pready_block(int partition, MPIX_Prequest prequest) {
  int unused;
  return halyard_run_in_block(prequest, 1, partition, &unused);
}

HALYARD_DEVICE int MPIX_Parrived_block(MPIX_Prequest prequest, int partition, int *flag) {
  return halyard_run_in_block(prequest, 0, partition, flag);
}
#endif

#endif
#endif
