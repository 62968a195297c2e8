/* tools/mpirun/plan/dealer.h: deals ranks to hosts. A round fills every host's slots, and then the next
 * begins. Ownership: a dealer lives in its arena. Start from a zeroed one, and set `turn`. */
#pragma once
#include "tools/mpirun/plan/hosts.h"

typedef struct hy_dealt_host {
  const char *name;
  int slots;
  int room;       /* for ranks in all rounds to come */
  int left, next; /* its slots in this round; the hosts that have any form a ring */
} hy_dealt_host;

typedef struct hy_dealer {
  int turn; /* the ranks that a host takes before the next one's turn, or 0 for all that it can */
  hy_dealt_host *hosts;
  int count;
  int slots; /* of all hosts */
  int left;  /* in this round */
  bool begun;
  int before, taken; /* the host whose `next` has its turn, and the ranks taken in that turn */
} hy_dealer;

/* Adds slots to the host at `index`, or to a new one if that is dealer->count. `most` is as in hy_host. */
void hy_dealer_add(hy_arena *arena, hy_dealer *dealer, int index, const char *name, int slots, int most);
/* The next rank's host, or NULL if all have reached their limits. */
const char *hy_dealer_next(hy_dealer *dealer);
/* The slots that no rank has taken in this round. */
static inline int hy_dealer_free_slots(const hy_dealer *dealer) {
  return dealer->begun ? dealer->left : dealer->slots;
}
