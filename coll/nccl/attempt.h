/* coll/nccl/attempt.h: one collective's way from its ballot to the end of NCCL's kernel. The first attempt of
 * a clique also starts NCCL, in stages after each of which the ranks count their failures. Ownership: an
 * attempt lies in the collective's schedule. Threads:   the caller holds the process lock. */
#pragma once
#include "coll/device/provider.h"
#include "coll/nccl/clique.h"

/* Sets vote->nccl. `forced` stands for HALYARD_NCCL=always. `least_bytes` is what some rank must move. */
void hy_attempt_prepare(hy_vote *vote, hy_clique *clique, bool forced, int64_t least_bytes);
/* As in hy_provider. */
void hy_attempt_cast(hy_vote *vote);
void hy_attempt_withdraw(hy_vote *vote);
void hy_attempt_plan(hy_vote *vote);
/* Whether one is between its ballot and its end. */
bool hy_attempt_in_flight(void);
