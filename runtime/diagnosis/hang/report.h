/* runtime/diagnosis/hang/report.h: says what a job is waiting for, from the records of stall.h that its ranks
 * have sent. mpirun makes the report, and under other launchers rank 0 does. Ownership: start from a hy_hang
 * that is zeroed but for `size`, and end with hy_hang_clear. */
#pragma once
#include "runtime/job/bytes.h"

typedef struct hy_hang {
  int size;                      /* of the job */
  struct hy_waiting *waits;      /* for each rank, once any has waited long */
  const char *const *host_names; /* by host, or NULL for the names that the ranks give */
  const int *host_of;            /* by rank, if there are names */
} hy_hang;

/* Takes the record over, and returns false if it is damaged. A rank counts as waiting for 2 s after that. */
bool hy_hang_hear(hy_hang *hang, int rank, hy_bytes *record);
void hy_hang_clear(hy_hang *hang);
/* As of the latest hy_hang_all_have_waited or hy_hang_put_waits, as are the causes. */
bool hy_hang_is_waiting(const hy_hang *hang, int rank);
bool hy_hang_all_have_waited(hy_hang *hang, int64_t seconds);

/* The parts of the report, in order: the ranks that wait, and what may explain it. `job` follows "ranks". */
void hy_hang_put_waits(hy_bytes *out, hy_hang *hang, const char *headline, const char *job);
void hy_hang_put_causes(hy_bytes *out, const hy_hang *hang);
/* One of those causes, alone: ranks that passed different sizes to a collective. Returns whether it is so. */
bool hy_hang_put_mismatch(hy_bytes *out, const hy_hang *hang);

#define HY_HANG_HEADLINE "the job seems to hang, and goes on. "
