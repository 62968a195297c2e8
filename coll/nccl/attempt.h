/* coll/nccl/attempt.h: one collective's way from the vote to the end of NCCL's kernel. The first attempt of a
 * clique also starts NCCL, in stages that each end with another vote.
 * Ownership: it lies in the collective's schedule. Threads: the caller holds the engine lock. */
#pragma once
#include "coll/nccl/clique.h"
#include "coll/nccl/translation.h"
#include "coll/nccl/vote.h"

typedef struct hy_attempt {
  /* The caller sets these. */
  hy_collective *collective;
  hy_clique *clique;
  bool forced;         /* by HALYARD_NCCL=always */
  bool rehearsal;      /* it ends before the launch */
  int64_t least_bytes; /* that some rank must move, where a rank cannot know by itself */
  /* Runs as the last step, and may add more. With HY_REFUSAL_NONE the collective is done. */
  void (*ended)(struct hy_attempt *self, hy_refusal refusal);

  hy_translation translation;
  hy_schedule *schedule;
  int device; /* -1 if its buffers do not qualify */
  bool has_token, has_helper;
  hy_span scratch;
  hy_ballot *ballot;
  hy_completion nccl_done;
  int nccl_outcome;
} hy_attempt;

void hy_attempt_prepare(hy_attempt *attempt);
/* Lets the collective go on while the application computes, from now until its request is freed. */
void hy_attempt_keep_going(hy_attempt *attempt);
/* The first step, for hy_step_call. An attempt may be run again once it has ended. */
hy_step_callback hy_attempt_run;
/* Whether one is between its vote and its end. */
bool hy_attempt_in_flight(void);
/* For HALYARD_LOG=paths. */
void hy_attempt_trace(const hy_attempt *attempt, hy_refusal refusal);
