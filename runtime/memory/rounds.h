/* runtime/memory/rounds.h: the words by which two GPUs keep in step over a message that they repeat. Each
 * start begins a round, and rounds alternate between two slots of the receiver's mailbox. So a start never
 * waits, and a wait needs only the other side's start. It compiles as C, C++ and CUDA device code. */
#pragma once
#include <stdint.h>

/* In device memory. Only kernels in the owner's stream change them. */
typedef struct hy_round_counts {
  uint32_t starts;
  uint32_t waits; /* kept only for a partitioned message, whose kernels read it */
} hy_round_counts;

/* In pinned memory that both processes map. */
typedef struct hy_round_flags {
  /* The other side sets the byte for the parity of each round that it starts, and this side clears it after
   * its wait. So in every round the stream waits for the same condition, that the word is not 0, as a graph
   * needs. */
  union {
    uint8_t bytes[4];
    uint32_t word;
  } started;
  uint32_t round; /* that this side's stream has started and not ended, or 0; for the report on a hang */
  uint32_t queued_starts; /* by this side's CPU */
  uint32_t sent; /* if kernels send the partitions: a start clears it, and the last of them sets it */
} hy_round_flags;

/* One side of such a message. */
typedef struct hy_round_side {
  hy_round_counts *counts;
  hy_round_flags *own;
  hy_round_flags *other; /* NULL if kernels tell the other side, and then the wait needs `sent` too */
} hy_round_side;
