#include "runtime/engine/tuning.h"

enum {
  SPIN_NS = 50 * 1000,
  /* Waking a sleeper takes 50 to 100 us, at each level of a collective's tree. A rank with a core of its own
   * therefore sleeps only when that is a negligible share of its wait. */
  AWAKE_NS = 100 * 1000 * 1000,
  /* With n ranks on a core, a round in which they all wake each other takes about this times n squared. Ranks
   * that slept any sooner would never leave that state. */
  SHARED_AWAKE_NS = 40 * 1000,
  LONGEST_SHARED_AWAKE_NS = 20 * 1000 * 1000,
};

hy_tuning_values hy_tuning = {.workers = 1, .ranks_per_core = 1, .spin_ns = SPIN_NS, .awake_ns = AWAKE_NS};

void hy_tuning_compute(int host_ranks, int usable_cores) {
  int64_t share = hy_tuning.ranks_per_core = (host_ranks + usable_cores - 1) / usable_cores;
  if (share == 1) return;
  hy_tuning.oversubscribed = true;
  hy_tuning.spin_ns = 0;
  hy_tuning.awake_ns = hy_min(SHARED_AWAKE_NS * share * share, LONGEST_SHARED_AWAKE_NS);
}
